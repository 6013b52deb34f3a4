package guest

import "github.com/trainhost/trainhost/abi/guest/raw"

// Aggregation says how the values of several replicas become one.
type Aggregation int32

// The aggregations. OnlyFirstTower is TensorFlow 1's name for OnlyFirstReplica.
const (
	None             Aggregation = raw.AggregationNone
	Sum              Aggregation = raw.AggregationSum
	Mean             Aggregation = raw.AggregationMean
	OnlyFirstReplica Aggregation = raw.AggregationOnlyFirstReplica
	OnlyFirstTower               = OnlyFirstReplica
)

// ReplicaCount returns the number of replicas.
func ReplicaCount() int { return int(raw.ReplicaCount()) }

// ReplicaID is this replica's number, from 0, as an int32 scalar.
func ReplicaID() Tensor { return Tensor{raw.ReplicaID()} }

// LocalRows is the number of the batch's rows on this replica, as an int32 scalar.
func LocalRows() Tensor { return Tensor{raw.LocalRows()} }

// GlobalRows is the number of the batch's rows on all replicas, as an int32 scalar.
func GlobalRows() Tensor { return Tensor{raw.GlobalRows()} }

// InCrossReplicaContext reports whether the code runs inside MergeCall.
func InCrossReplicaContext() bool { return raw.InCrossReplicaContext() != 0 }

// MergeCall runs merge in the cross-replica context, where it can reduce the carried
// per-replica values. Of the tensors that it makes, only those it returns stay valid.
func MergeCall(merge func() []Tensor, carried ...Tensor) []Tensor {
	raw.MergeCall(handlesOf(carried))
	results := merge()
	raw.MergeReturn(handlesOf(results))
	return results
}

// Reduce combines a value over the replicas. It needs the cross-replica context.
func Reduce(how Aggregation, value Tensor) Tensor { return ReduceTo(Variable{}, how, value) }

// ReduceTo is Reduce that names the variable which the result is for.
func ReduceTo(destination Variable, how Aggregation, value Tensor) Tensor {
	return Tensor{raw.Reduce(int32(how), value.handle, destination.handle)}
}

// BatchReduce reduces several values in one collective. It needs the cross-replica context.
func BatchReduce(how Aggregation, values ...Tensor) []Tensor {
	handles := handlesOf(values)
	raw.BatchReduce(int32(how), handles, nil)
	return tensorsOf(handles)
}

// Broadcast gives every replica the first one's value. It needs the cross-replica context.
func Broadcast(value Tensor) Tensor { return Tensor{raw.Broadcast(value.handle, 0)} }

// AllReduce combines a value over the replicas, with a gradient. It needs the replica context.
func AllReduce(how Aggregation, value Tensor) Tensor { return BatchAllReduce(how, value)[0] }

// BatchAllReduce is AllReduce for several values, in one collective.
func BatchAllReduce(how Aggregation, values ...Tensor) []Tensor {
	handles := handlesOf(values)
	raw.AllReduce(int32(how), handles)
	return tensorsOf(handles)
}
