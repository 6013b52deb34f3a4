//! The replicas, and the collectives between them.

const raw = @import("raw.zig");
const copy = @import("tensor.zig").copy;
const Tensor = @import("tensor.zig").Tensor;
const Variable = @import("variable.zig").Variable;

pub fn count() usize {
    return @intCast(raw.replicaCount());
}

/// This replica's number, from 0, as an int32 scalar.
pub fn id() Tensor {
    return .{ .handle = raw.replicaId() };
}

/// The number of the batch's rows on this replica, as an int32 scalar.
pub fn localRows() Tensor {
    return .{ .handle = raw.localRows() };
}

/// The number of the batch's rows on all replicas, as an int32 scalar.
pub fn globalRows() Tensor {
    return .{ .handle = raw.globalRows() };
}

/// Combines a value over the replicas, with a gradient. It needs the replica context.
pub fn allReduce(how: raw.Aggregation, value: Tensor) Tensor {
    return batchAllReduce(how, &.{value})[0];
}

/// `allReduce` for several values, in one collective.
pub fn batchAllReduce(how: raw.Aggregation, values: []const Tensor) []const Tensor {
    const results = copy(values);
    raw.allReduce(@intFromEnum(how), @ptrCast(results));
    return results;
}

/// Enters the cross-replica context, which can reduce the carried per-replica values.
pub fn mergeCall(carried: []const Tensor) void {
    raw.mergeCall(@ptrCast(carried));
}

/// Goes back to the replica context. Of the tensors made since `mergeCall`, only results stay valid.
pub fn mergeReturn(results: []const Tensor) void {
    raw.mergeReturn(@ptrCast(results));
}

pub fn inCrossReplicaContext() bool {
    return raw.inCrossReplicaContext() != 0;
}

/// Combines a value over the replicas. It needs the cross-replica context.
pub fn reduce(how: raw.Aggregation, value: Tensor) Tensor {
    return reduceTo(.{ .handle = 0 }, how, value);
}

/// `reduce` that names the variable which the result is for.
pub fn reduceTo(destination: Variable, how: raw.Aggregation, value: Tensor) Tensor {
    return .{ .handle = raw.reduce(@intFromEnum(how), value.handle, destination.handle) };
}

/// `reduce` for several values, in one collective.
pub fn batchReduce(how: raw.Aggregation, values: []const Tensor) []const Tensor {
    const results = copy(values);
    raw.batchReduce(@intFromEnum(how), @ptrCast(results), &.{});
    return results;
}

/// Gives every replica the first one's value. It needs the cross-replica context.
pub fn broadcast(value: Tensor) Tensor {
    return .{ .handle = raw.broadcast(value.handle, 0) };
}
