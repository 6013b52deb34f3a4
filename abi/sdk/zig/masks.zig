//! A mask tells a tensor's real positions from its padding. It holds bools in the shape of the tensor's
//! first axes, such as [batch, time] for [batch, time, width], and is false at padding.
//!
//! A layer that treats each position on its own needs no code for masks: the host follows them through its
//! ops. One that mixes positions calls `split` on its input, and `attach` on an output that still has positions.

const memory = @import("memory.zig");
const ops = @import("ops.zig");
const raw = @import("raw.zig");
const Tensor = @import("tensor.zig").Tensor;

/// x's mask, if it has one.
pub fn of(x: Tensor) ?Tensor {
    const handle = raw.maskOf(x.handle);
    return if (handle == 0) null else .{ .handle = handle };
}

/// x with that mask in place of its own, or with none.
pub fn attach(x: Tensor, mask: ?Tensor) Tensor {
    return .{ .handle = raw.withMask(x.handle, if (mask) |given| given.handle else 0) };
}

pub const Split = struct { values: Tensor, mask: ?Tensor };

/// x without its mask, and the mask. The caller then answers for keeping the padding out of its results.
pub fn split(x: Tensor) Split {
    return .{ .values = attach(x, null), .mask = of(x) };
}

/// x with value wherever there is a mask and it is false. It lines up with x's first axes.
pub fn fill(x: Tensor, mask: ?Tensor, value: f64) Tensor {
    return ops.select(expandTo(mask orelse return x, x.rank()), x, value);
}

/// Appends axes of length 1 until x has that rank, so that it broadcasts from the first axis on.
pub fn expandTo(x: Tensor, rank: usize) Tensor {
    const shape = memory.alloc(i64, @max(rank, x.rank()));
    @memset(shape, 1);
    @memcpy(shape[0..x.rank()], x.shape());
    return x.reshape(shape);
}
