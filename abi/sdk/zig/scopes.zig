//! Scopes enclose a stretch of a function. They nest, and each must end before the function that the
//! host called returns. A tensor made inside one is valid afterwards only if its end hands it out.

const memory = @import("memory.zig");
const raw = @import("raw.zig");
const copy = @import("tensor.zig").copy;
const Record = @import("Record.zig");
const Tensor = @import("tensor.zig").Tensor;

/// Starts a conditional on a bool scalar. Both branches are traced, and only the one taken runs.
///
///     th.ifBegin(condition);
///     th.ifElse(&.{x.neg()});
///     const y = th.ifEnd(&.{x})[0];
pub fn ifBegin(condition: Tensor) void {
    raw.ifBegin(condition.handle);
}

/// Ends the first branch with its results, and starts the second.
pub fn ifElse(results_if_true: []const Tensor) void {
    raw.ifElse(@ptrCast(results_if_true));
}

/// Ends the second branch with its results, and returns those of the branch taken.
pub fn ifEnd(results_if_false: []const Tensor) []const Tensor {
    const results = copy(results_if_false);
    raw.ifEnd(@ptrCast(results));
    return results;
}

/// Gives outputs another gradient rule.
///
///     const rule: th.CustomGradient = .begin(&.{x}, &.{x.round()});
///     const y = rule.end(&.{rule.upstream[0]})[0];
pub const CustomGradient = struct {
    /// The gradient of each output.
    upstream: []const Tensor,

    /// List every tensor that should learn among the inputs, weights too.
    pub fn begin(inputs: []const Tensor, outputs: []const Tensor) CustomGradient {
        const upstream = copy(outputs);
        raw.gradientBegin(@ptrCast(inputs), @ptrCast(upstream));
        return .{ .upstream = upstream };
    }

    /// Takes the gradient of each input, or null for none, and returns the outputs to use from now on.
    pub fn end(rule: CustomGradient, gradients: []const ?Tensor) []const Tensor {
        const handles = memory.alloc(raw.Handle, gradients.len);
        for (handles, gradients) |*handle, gradient| handle.* = if (gradient) |given| given.handle else 0;
        const outputs = copy(rule.upstream);
        raw.gradientEnd(handles, @ptrCast(outputs));
        return outputs;
    }
};

/// A step that becomes one accelerator program on every core.
pub const TpuContext = struct {
    /// "training" or "inference".
    name: []const u8,
    replicas: usize,
};

/// The TPU context around the caller, however deeply it is nested, if there is one.
pub fn enclosingTpuContext() ?TpuContext {
    const context: Record = .{ .handle = raw.enclosingTpuContext() };
    if (context.handle == 0) return null;
    return .{ .name = context.get([]const u8, "name"), .replicas = context.get(usize, "replicas") };
}

/// Leaves the TPU context: ops until `outsideEnd` run on the host, between device programs.
pub fn outsideBegin() void {
    raw.outsideBegin();
}

pub fn outsideEnd(results: []const Tensor) void {
    raw.outsideEnd(@ptrCast(results));
}
