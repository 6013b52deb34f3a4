//! Tensors and ops.

const memory = @import("memory.zig");
const raw = @import("raw.zig");
const Record = @import("Record.zig");

/// An array that the host will compute. Its shape is known, its values are not. Operands broadcast
/// as in NumPy and must share a dtype. An operand of `anytype` is a tensor or a number.
pub const Tensor = extern struct {
    handle: raw.Handle,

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

    // Elementwise, with a tensor or a number: x.add(y), x.mul(0.5).
    pub const add = binary("add");
    pub const sub = binary("sub");
    pub const mul = binary("mul");
    pub const div = binary("div");
    pub const pow = binary("pow");
    pub const mod = binary("mod");
    pub const maximum = binary("maximum");
    pub const minimum = binary("minimum");
    pub const equal = binary("equal");
    pub const notEqual = binary("not_equal");
    pub const less = binary("less");
    pub const lessEqual = binary("less_equal");
    pub const greater = binary("greater");
    pub const greaterEqual = binary("greater_equal");
    pub const @"and" = binary("and");
    pub const @"or" = binary("or");

    // Elementwise, with no argument: x.sqrt().
    pub const neg = unary("neg");
    pub const abs = unary("abs");
    pub const sign = unary("sign");
    pub const square = unary("square");
    pub const sqrt = unary("sqrt");
    pub const rsqrt = unary("rsqrt");
    pub const exp = unary("exp");
    pub const log = unary("log");
    pub const log1p = unary("log1p");
    pub const sin = unary("sin");
    pub const cos = unary("cos");
    pub const tanh = unary("tanh");
    pub const sigmoid = unary("sigmoid");
    pub const softplus = unary("softplus");
    pub const erf = unary("erf");
    pub const relu = unary("relu");
    pub const floor = unary("floor");
    pub const ceil = unary("ceil");
    pub const round = unary("round");
    pub const isFinite = unary("is_finite");
    pub const not = unary("not");
    pub const stopGradient = unary("stop_gradient");

    /// x + rate (target - x): a step of an exponential moving average.
    pub fn lerp(x: Tensor, target: Tensor, rate: anytype) Tensor {
        return x.add(target.sub(x).mul(rate));
    }

    /// x limited to [low, high].
    pub fn clip(x: Tensor, low: anytype, high: anytype) Tensor {
        return op("clip", &.{ x, operand(low), operand(high) }, .{});
    }

    pub fn cast(x: Tensor, to: raw.DType) Tensor {
        return op("cast", &.{x}, .{ .dtype = @intFromEnum(to) });
    }

    /// One dimension may be -1, for what is left; put it on the batch axis, which may be empty.
    pub fn reshape(x: Tensor, dims: []const i64) Tensor {
        return op("reshape", &.{x}, .{ .shape = dims });
    }

    /// Repeats x to fill a shape.
    pub fn broadcastTo(x: Tensor, dims: []const i64) Tensor {
        return op("broadcast_to", &.{x}, .{ .shape = dims });
    }

    /// Axis i of the result is axis permutation[i] of x.
    pub fn transpose(x: Tensor, permutation: []const i64) Tensor {
        return op("transpose", &.{x}, .{ .permutation = permutation });
    }

    /// Positions [begin, end) of one axis.
    pub fn slice(x: Tensor, axis: i32, begin: i64, end: i64) Tensor {
        return op("slice", &.{x}, .{ .axis = axis, .begin = begin, .end = end });
    }

    /// Surrounds x with zeros. pads holds the count before and the count after, for each axis in turn.
    pub fn pad(x: Tensor, pads: []const i64) Tensor {
        return op("pad", &.{x}, .{ .pads = pads });
    }

    /// The rows of x at indices. If x is a variable's `read`, the gradient is sparse.
    pub fn gather(x: Tensor, indices: Tensor) Tensor {
        return op("gather", &.{ x, indices }, .{});
    }

    /// Adds a float32 axis of length depth that is 1 at each of x's integers.
    pub fn oneHot(x: Tensor, depth: i64) Tensor {
        return op("one_hot", &.{x}, .{ .depth = depth });
    }

    /// The matrix product over the last two axes. Leading axes broadcast.
    pub fn matmul(x: Tensor, y: Tensor) Tensor {
        return op("matmul", &.{ x, y }, .{});
    }

    /// `matmul` with y's last two axes swapped.
    pub fn matmulT(x: Tensor, y: Tensor) Tensor {
        return op("matmul", &.{ x, y }, .{ .transpose_b = true });
    }

    pub fn softmax(x: Tensor, axis: i32) Tensor {
        return op("softmax", &.{x}, .{ .axis = axis });
    }

    pub fn logSoftmax(x: Tensor, axis: i32) Tensor {
        return op("log_softmax", &.{x}, .{ .axis = axis });
    }

    /// The int32 position of the first largest element along an axis, which is removed.
    pub fn argmax(x: Tensor, axis: i32) Tensor {
        return op("argmax", &.{x}, .{ .axis = axis });
    }

    // These reduce over axes, which are removed, or over all of x for `&.{}`: x.sum(&.{ 0, 1 }).
    // A mean of no elements is 0.
    pub const sum = reduction("sum", false);
    pub const mean = reduction("mean", false);
    pub const max = reduction("max", false);
    pub const min = reduction("min", false);

    // These keep the axes with length 1, so that the result broadcasts against x.
    pub const sumKeep = reduction("sum", true);
    pub const meanKeep = reduction("mean", true);

    /// The float32 mean over axes and the variance about it, keeping the axes with length 1.
    pub fn moments(x: Tensor, axes: []const i64) struct { mean: Tensor, variance: Tensor } {
        const first = reduction("moments", true)(x, axes);
        return .{ .mean = first, .variance = first.result(1) };
    }
};

fn unary(comptime name: []const u8) fn (Tensor) Tensor {
    return struct {
        fn apply(x: Tensor) Tensor {
            return op(name, &.{x}, .{});
        }
    }.apply;
}

fn binary(comptime name: []const u8) fn (Tensor, anytype) Tensor {
    return struct {
        fn apply(x: Tensor, y: anytype) Tensor {
            return op(name, &.{ x, operand(y) }, .{});
        }
    }.apply;
}

fn reduction(comptime name: []const u8, comptime keep: bool) fn (Tensor, []const i64) Tensor {
    return struct {
        fn apply(x: Tensor, axes: []const i64) Tensor {
            return op(name, &.{x}, .{ .axes = if (axes.len > 0) axes else null, .keep_dims = keep });
        }
    }.apply;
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

/// Whether the host has an op.
pub fn hasOp(name: []const u8) bool {
    return raw.hasOp(name) != 0;
}

/// A constant that takes the dtype of the operand or variable that it meets.
pub fn scalar(value: f64) Tensor {
    return .{ .handle = raw.scalar(value) };
}

/// A tensor whose elements are all value.
pub fn fill(dtype: raw.DType, value: f64, shape: []const i64) Tensor {
    return op("constant", &.{}, .{ .values = value, .shape = shape, .dtype = @intFromEnum(dtype) });
}

/// The int32 vector 0, 1, ..., length - 1.
pub fn iota(length: i64) Tensor {
    return op("iota", &.{}, .{ .length = length });
}

/// float32 values from [0, 1), anew for each batch and replica.
pub fn randomUniform(shape: []const i64) Tensor {
    return op("random_uniform", &.{}, .{ .shape = shape });
}

/// float32 values with mean 0 and deviation 1, anew for each batch and replica.
pub fn randomNormal(shape: []const i64) Tensor {
    return op("random_normal", &.{}, .{ .shape = shape });
}

/// x where condition is true, else y.
pub fn select(condition: Tensor, x: anytype, y: anytype) Tensor {
    return op("select", &.{ condition, operand(x), operand(y) }, .{});
}

pub fn concat(tensors: []const Tensor, axis: i32) Tensor {
    return op("concat", tensors, .{ .axis = axis });
}

/// The number of elements in a shape.
pub fn product(shape: []const i64) i64 {
    var elements: i64 = 1;
    for (shape) |length| elements *= length;
    return elements;
}
