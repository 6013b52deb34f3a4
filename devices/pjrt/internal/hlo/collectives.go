package hlo

import (
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

func replicaGroups(replicas int) string {
	return fmt.Sprintf("replica_groups = dense<[%s]> : tensor<1x%dxi64>", list(span(0, replicas)), replicas)
}

// allReduce makes one exchange for each dtype.
func (w *writer) allReduce(in []value, replicas int) []value {
	sums := slices.Clone(in)
	for _, dtype := range []tensor.DType{tensor.Float32, tensor.Int32, tensor.Int64} {
		var places []int
		var operands []value
		var types []tensor.Type
		for i, x := range in {
			if x.Shape.Size() > 0 && (x.DType == dtype || x.DType.IsHalf() && dtype == tensor.Float32) {
				places, operands, types = append(places, i), append(operands, w.widen(x)), append(types, typed(dtype, x.Shape))
			}
		}
		if len(places) == 0 {
			continue
		}
		for i, sum := range w.emitAll("all_reduce", types, replicaGroups(replicas), operands, w.combiner("add", dtype)) {
			sums[places[i]] = sum
		}
	}
	return sums
}

func (w *writer) allGather(in []value, replicas int) []value {
	for i, x := range in {
		if x.Shape.Size() > 0 {
			in[i] = w.emit("all_gather", typed(x.DType, x.Shape.With(0, replicas*x.Shape[0])), "all_gather_dim = 0 : i64, "+replicaGroups(replicas), x)
		}
	}
	return in
}

// reduceScatter takes vectors with a share for each replica.
func (w *writer) reduceScatter(in []value, replicas int) []value {
	attrs := "scatter_dimension = 0 : i64, " + replicaGroups(replicas)
	for i, x := range in {
		share := typed(x.DType, x.Shape.With(0, x.Shape[0]/replicas))
		in[i] = w.emitAll("reduce_scatter", []tensor.Type{share}, attrs, []value{x}, w.combiner("add", x.DType))[0]
	}
	return in
}
