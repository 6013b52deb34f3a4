package strategies

import (
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

var errNeedsCrossContext = errors.New("it needs the cross-replica context; call it inside merge_call")

// BatchReduce combines each value over the replicas, all in one collective. It needs the cross-replica context.
func (t *Trace) BatchReduce(how Aggregation, values ...*graph.Value) ([]*graph.Value, error) {
	if !t.cross {
		return nil, fmt.Errorf("%w, or use all_reduce", errNeedsCrossContext)
	}
	return t.reduce(how, values...)
}

// AllReduce is BatchReduce for the replica context.
func (t *Trace) AllReduce(how Aggregation, values ...*graph.Value) ([]*graph.Value, error) {
	if t.cross {
		return nil, errors.New("it needs the replica context; inside merge_call, use reduce")
	}
	return t.reduce(how, values...)
}

// Broadcast gives every replica the first one's value. It needs the cross-replica context.
func (t *Trace) Broadcast(value *graph.Value) (*graph.Value, error) {
	if !t.cross {
		return nil, errNeedsCrossContext
	}
	return t.reduceOne(OnlyFirstReplica, value)
}

func (t *Trace) reduceOne(how Aggregation, value *graph.Value) (*graph.Value, error) {
	reduced, err := t.reduce(how, value)
	if err != nil {
		return nil, err
	}
	return reduced[0], nil
}

func (t *Trace) reduce(how Aggregation, values ...*graph.Value) ([]*graph.Value, error) {
	if how == None {
		return nil, errors.New("values cannot be reduced by NONE; use SUM, MEAN or ONLY_FIRST_REPLICA")
	}
	if err := t.checkUniform(); err != nil || len(values) == 0 {
		return nil, err
	}
	terms := make([]*graph.Value, len(values))
	for i, value := range values {
		if err := how.check(value.DType); err != nil {
			return nil, err
		}
		terms[i] = value
		switch {
		case value.DType.IsHalf():
			terms[i] = t.Cast(value, tensor.Float32)
		case value.DType == tensor.Bool:
			terms[i] = t.Cast(value, tensor.Int32)
		}
		if how == OnlyFirstReplica {
			terms[i] = t.onFirstReplica(terms[i])
		}
	}
	sums, err := t.sum(terms)
	if err != nil {
		return nil, err
	}
	reduced := make([]*graph.Value, len(values))
	for i, value := range values {
		if how == Mean {
			sums[i] = t.divideByReplicas(sums[i])
		}
		reduced[i] = t.Cast(sums[i], value.DType)
	}
	return reduced, t.Err()
}

func (t *Trace) sum(terms []*graph.Value) ([]*graph.Value, error) {
	if t.spanning != nil {
		return t.spanning.total(terms)
	}
	return slices.Clone(t.Calls("all_reduce", nil, terms...)), nil
}

// shards counts the parts of a collective.
func (t *Trace) shards() int {
	if t.spanning != nil {
		return t.spanning.Shards()
	}
	return t.strategy.Replicas()
}

func (t *Trace) divideByReplicas(value *graph.Value) *graph.Value {
	if t.shards() == 1 {
		return value
	}
	return t.Div(value, t.Like(value, float64(t.shards())))
}

// onFirstReplica is value on replica 0 and zero on the others.
func (t *Trace) onFirstReplica(value *graph.Value) *graph.Value {
	if t.shards() == 1 {
		return value
	}
	return t.Mask(t.IsFirstShard(), value)
}

// IsFirstShard is a bool scalar that is true for just one of the parts of a collective.
func (t *Trace) IsFirstShard() *graph.Value {
	shard := t.ReplicaID()
	if t.spanning != nil {
		shard = t.spanning.Shard()
	}
	return t.Op("equal", shard, t.Scalar(tensor.Int32, 0))
}

// sparseRows is a vector of indices with a row of values for each.
type sparseRows struct {
	indices, values *graph.Value
}

// padRows brings rows to the length that they have on the largest shard, which is
// traced first, since a collective needs the same shapes on all replicas.
func (t *Trace) padRows(name string, rows sparseRows) (sparseRows, error) {
	count := rows.indices.Shape[0]
	length, known := t.strategy.sparseLengths[name]
	if !known {
		length, t.strategy.sparseLengths[name] = count, count
	}
	if count > length {
		return rows, fmt.Errorf("a shard of %d rows has %d indices, more than the %d of the largest shard", t.rows, count, length)
	}
	return sparseRows{t.Pad(rows.indices, 0, 0, length-count, graph.Padding), t.Pad(rows.values, 0, 0, length-count, 0)}, nil
}

// gatherRows joins each of the padded row sets over the replicas, all in one collective.
func (t *Trace) gatherRows(sets ...sparseRows) []sparseRows {
	var operands []*graph.Value
	for _, rows := range sets {
		operands = append(operands, rows.indices, rows.values)
	}
	if len(operands) == 0 {
		return nil
	}
	results := t.Calls("all_gather", graph.Attrs{"replicas": t.strategy.Replicas()}, operands...)
	joined := make([]sparseRows, len(sets))
	for i := range joined {
		joined[i] = sparseRows{results[2*i], results[2*i+1]}
		if t.spanning != nil {
			joined[i] = t.spanning.joinRows(joined[i])
		}
	}
	return joined
}
