package graph

import (
	"errors"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

// ReplicaInput names the per-replica int32 input that holds the replica's number, from 0.
const ReplicaInput = "replica_id"

// There are only two collectives. Strategies express a mean as a scaled sum, and
// the first replica's value as a sum to which the others contribute zeros.
func init() {
	define(Op{
		Name: "all_reduce", Internal: true, Inputs: names("x..."), Traits: Traits{Collective: true},
		Doc: "For each input, its sum over all replicas, added in replica order.",
		infer: func(in []*Value, _ Attrs) ([]tensor.Type, error) {
			for _, input := range in {
				if err := numbers.check(input); err != nil {
					return nil, err
				}
			}
			return typesOf(in), nil
		},
		gradient: func(b *Builder, _ *Node, g []*Value) []*Value { return sumOverReplicas(b, g) },
	})
	define(Op{
		Name: "all_gather", Internal: true, Inputs: names("x..."), Attrs: []Attr{{Name: "replicas", Kind: KindInt}},
		Traits: Traits{Collective: true, Exact: true},
		Doc:    "For each input, those of all replicas joined along axis 0, in replica order.",
		infer: func(in []*Value, a Attrs) ([]tensor.Type, error) {
			types := typesOf(in)
			for i, t := range types {
				if len(t.Shape) == 0 {
					return nil, errors.New("a scalar has no rows")
				}
				types[i].Shape = t.Shape.With(0, t.Shape[0]*a.Int("replicas"))
			}
			return types, nil
		},
		gradient: allGatherGradient,
	})
}

// sumOverReplicas reduces the gradients that are not nil, all in one collective.
func sumOverReplicas(b *Builder, g []*Value) []*Value {
	var present []*Value
	for _, gradient := range g {
		if gradient != nil {
			present = append(present, gradient)
		}
	}
	sums := b.Calls("all_reduce", nil, present...)
	gradients := make([]*Value, len(g))
	for i, gradient := range g {
		if gradient != nil {
			gradients[i], sums = sums[0], sums[1:]
		}
	}
	return gradients
}

// allGatherGradient gives each replica its own rows of the sum of all replicas' gradients.
func allGatherGradient(b *Builder, n *Node, g []*Value) []*Value {
	gradients := sumOverReplicas(b, g)
	replicas := n.Attrs.Int("replicas")
	if replicas == 1 {
		return gradients
	}
	replica := b.Input(ReplicaInput, tensor.Type{DType: tensor.Int32}, true)
	for i, sum := range gradients {
		if sum != nil {
			byReplica := b.Reshape(sum, slices.Concat(tensor.Shape{replicas}, n.Inputs[i].Shape))
			gradients[i] = b.Op("gather", byReplica, replica)
		}
	}
	return gradients
}
