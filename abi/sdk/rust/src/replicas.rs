use crate::{Tensor, Tensors, Variable, raw};

/// How the values of several replicas become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i32)]
#[non_exhaustive]
pub enum Aggregation {
    /// They do not: they must be equal already.
    None = raw::aggregation::NONE,
    /// Their sum.
    Sum = raw::aggregation::SUM,
    /// Their mean.
    Mean = raw::aggregation::MEAN,
    /// The first replica's.
    OnlyFirstReplica = raw::aggregation::ONLY_FIRST_REPLICA,
}

/// The number of replicas.
pub fn replica_count() -> usize {
    raw::replica_count() as usize
}

/// This replica's number, from 0, as an int32 scalar.
pub fn replica_id() -> Tensor {
    Tensor(raw::replica_id())
}

/// The number of the batch's rows on this replica, as an int32 scalar.
pub fn local_rows() -> Tensor {
    Tensor(raw::local_rows())
}

/// The number of the batch's rows on all replicas, as an int32 scalar.
pub fn global_rows() -> Tensor {
    Tensor(raw::global_rows())
}

/// Whether the code runs inside [`merge_call`].
pub fn in_cross_replica_context() -> bool {
    raw::in_cross_replica_context() != 0
}

/// Runs `merge` in the cross-replica context, where it can reduce the `carried` per-replica values.
/// Of the tensors that it makes, only those it returns stay valid.
pub fn merge_call<R: Tensors>(carried: impl Tensors, merge: impl FnOnce() -> R) -> R {
    raw::merge_call(&carried.handles());
    let results = merge();
    raw::merge_return(&results.handles());
    results
}

/// Combines a value over the replicas. `destination` is the variable that the result is for, if any.
/// It needs the cross-replica context.
pub fn reduce(how: Aggregation, value: Tensor, destination: Option<Variable>) -> Tensor {
    Tensor(raw::reduce(
        how as i32,
        value.0,
        destination.map_or(0, |v| v.0),
    ))
}

/// Reduces several values in one collective. `destinations` is empty, or has a variable for each.
/// It needs the cross-replica context.
pub fn batch_reduce<R: Tensors>(how: Aggregation, values: R, destinations: &[Variable]) -> R {
    let destinations: Vec<_> = destinations.iter().map(|v| v.0).collect();
    values.replaced(|values| raw::batch_reduce(how as i32, values, &destinations))
}

/// Gives every replica the first one's value. It needs the cross-replica context.
pub fn broadcast(value: Tensor, destination: Option<Variable>) -> Tensor {
    Tensor(raw::broadcast(value.0, destination.map_or(0, |v| v.0)))
}

/// Combines one value or several over the replicas, in one collective and with a gradient. It needs
/// the replica context.
pub fn all_reduce<R: Tensors>(how: Aggregation, values: R) -> R {
    values.replaced(|values| raw::all_reduce(how as i32, values))
}
