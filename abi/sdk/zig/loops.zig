//! Loops. Each is a scope, as in scopes.zig, and what stands between its two calls is its body.
//!
//! The body is traced once, and can use any tensor from outside. It cannot write variables, combine
//! replicas, add losses or write summaries. The carries keep their dtypes and shapes.

const raw = @import("raw.zig");
const copy = @import("tensor.zig").copy;
const Tensor = @import("tensor.zig").Tensor;

/// A loop with a gradient. It runs on each slice of the sequences along axis 0, and hands the carries from turn to turn.
///
///     const loop: th.Scan = .begin(&.{h0}, &.{xs}, .{});
///     const h = loop.slices[0].add(loop.carries[0].matmul(kernel)).tanh();
///     const hs = loop.end(&.{h}, &.{h}).outputs[0];
pub const Scan = struct {
    /// This turn's carries.
    carries: []const Tensor,
    /// This turn's slice of each sequence.
    slices: []const Tensor,
    /// The position of those slices, as an int32 scalar.
    index: Tensor,

    pub const Options = struct {
        /// Goes from the last slice to the first. Each output stays at the position of its slice.
        reverse: bool = false,
        /// The number of turns. It is needed only if there is no sequence.
        length: i64 = 0,
    };

    pub const Results = struct {
        /// The carries after the last turn.
        carries: []const Tensor,
        /// Each output of all turns, stacked along a new axis 0.
        outputs: []const Tensor,
    };

    pub fn begin(first_carries: []const Tensor, sequences: []const Tensor, options: Options) Scan {
        const carries = copy(first_carries);
        const slices = copy(sequences);
        const index = raw.scanBegin(@ptrCast(carries), @ptrCast(slices), options.length, @intFromBool(options.reverse));
        return .{ .carries = carries, .slices = slices, .index = .{ .handle = index } };
    }

    pub fn end(_: Scan, next_carries: []const Tensor, outputs: []const Tensor) Results {
        const last = copy(next_carries);
        const stacked = copy(outputs);
        raw.scanEnd(@ptrCast(last), @ptrCast(stacked));
        return .{ .carries = last, .outputs = stacked };
    }
};

/// A loop that runs while a bool scalar is true, and at most max_turns times. No gradient passes through it.
///
///     const loop: th.While = .begin(x.greater(1), &.{x}, 100);
///     const half = loop.carries[0].div(2);
///     const last = loop.end(half.greater(1), &.{half})[0];
pub const While = struct {
    /// This turn's carries.
    carries: []const Tensor,

    pub fn begin(condition: Tensor, first_carries: []const Tensor, max_turns: i64) While {
        const carries = copy(first_carries);
        raw.whileBegin(condition.handle, @ptrCast(carries), max_turns);
        return .{ .carries = carries };
    }

    /// Takes the condition for another turn, and returns the last carries.
    pub fn end(_: While, condition: Tensor, next_carries: []const Tensor) []const Tensor {
        const last = copy(next_carries);
        raw.whileEnd(condition.handle, @ptrCast(last));
        return last;
    }
};
