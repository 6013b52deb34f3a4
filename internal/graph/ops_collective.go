package graph

import (
	"errors"

	"github.com/trainhost/trainhost/internal/tensor"
)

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
		gradient: func(b *Builder, n *Node, g []*Value) []*Value {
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
		},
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
	})
}
