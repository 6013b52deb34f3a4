//! What a tensor knows about itself, and the means to apply any op. ops.zig has a function for each.

const memory = @import("memory.zig");
const raw = @import("raw.zig");
const Record = @import("Record.zig");

pub const Tensor = @import("methods.zig").Tensor;

pub const Type = struct { dtype: raw.DType, shape: []const i64 };

pub fn dtype(x: Tensor) raw.DType {
    return @enumFromInt(raw.dtype(x.handle));
}

pub fn rank(x: Tensor) usize {
    return @intCast(raw.rank(x.handle));
}

/// The length of an axis. A negative axis counts from the end.
pub fn dim(x: Tensor, axis: i32) i64 {
    return raw.dim(x.handle, axis);
}

/// The length of each axis, in a new slice.
pub fn shape(x: Tensor) []i64 {
    const dims = memory.alloc(i64, x.rank());
    for (dims, 0..) |*length, axis| length.* = x.dim(@intCast(axis));
    return dims;
}

/// The number of elements.
pub fn size(x: Tensor) i64 {
    return product(x.shape());
}

pub fn typeOf(x: Tensor) Type {
    return .{ .dtype = x.dtype(), .shape = x.shape() };
}

/// Whether x is known to be the same on all replicas.
pub fn isMirrored(x: Tensor) bool {
    return raw.isMirrored(x.handle) != 0;
}

/// Another result of the op whose first result is x.
pub fn result(x: Tensor, index: usize) Tensor {
    return .{ .handle = raw.opResult(x.handle, @intCast(index)) };
}

/// x + rate (target - x): a step of an exponential moving average.
pub fn lerp(x: Tensor, target: Tensor, rate: anytype) Tensor {
    return x.add(target.sub(x).mul(rate));
}

pub fn operand(value: anytype) Tensor {
    return switch (@typeInfo(@TypeOf(value))) {
        .int, .comptime_int => scalar(@floatFromInt(value)),
        .float, .comptime_float => scalar(value),
        else => value,
    };
}

/// A copy of tensors, for the host to replace its entries.
pub fn copy(tensors: []const Tensor) []Tensor {
    const copied = memory.alloc(Tensor, tensors.len);
    @memcpy(copied, tensors);
    return copied;
}

/// Applies any of the host's ops by name, with a struct of attributes, and returns its first result.
pub fn op(name: []const u8, inputs: []const Tensor, attributes: anytype) Tensor {
    const none = @typeInfo(@TypeOf(attributes)).@"struct".fields.len == 0;
    return .{ .handle = raw.op(name, @ptrCast(inputs), if (none) 0 else Record.init(attributes).handle) };
}

/// The gradient of the sum of y for each source, which is zeros if y does not depend on it. The results
/// are tensors like any other, so they have gradients too.
///
/// The sum runs over all replicas. For a mirrored variable's read, or a cast of that, the gradient is
/// that of the global batch. For any other source it is that of this replica's own copy.
pub fn gradients(y: Tensor, sources: []const Tensor) []const Tensor {
    const results = copy(sources);
    raw.gradients(y.handle, @ptrCast(results));
    return results;
}

/// False for an output that a called layer omits.
pub fn exists(x: Tensor) bool {
    return x.handle != 0;
}

/// Whether the host has an op.
pub fn hasOp(name: []const u8) bool {
    return raw.hasOp(name) != 0;
}

/// A constant that takes the dtype of the operand or variable that it meets.
pub fn scalar(value: f64) Tensor {
    return .{ .handle = raw.scalar(value) };
}

/// The number of elements in a shape.
pub fn product(dims: []const i64) i64 {
    var elements: i64 = 1;
    for (dims) |length| elements *= length;
    return elements;
}
