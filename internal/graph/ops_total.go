package graph

import (
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

// TotalRule returns the gradients of parts, given those of their totals. Both hold nil where there is none.
type TotalRule func(upstream []*Value) ([]*Value, error)

func init() {
	define(Op{
		Name: "total", Internal: true, Doc: "The first half of its inputs, which are totals of the others over several runs of the graph.",
		Inputs: names("x..."), Attrs: []Attr{{Name: "rule", Kind: kindOpaque}}, alias: true, gradient: totalGradient,
		infer: func(in []*Value, _ Attrs) ([]tensor.Type, error) { return typesOf(in[:len(in)/2]), nil },
	})
}

// Totals returns totals, whose gradients reach parts by rule. It is for sums that no op computes, as they span several runs of a graph.
func (b *Builder) Totals(totals, parts []*Value, rule TotalRule) []*Value {
	return slices.Clone(b.Calls("total", Attrs{"rule": rule}, slices.Concat(totals, parts)...)[:len(totals)])
}

func totalGradient(b *Builder, n *Node, upstream []*Value) []*Value {
	gradients, err := get[TotalRule](n.Attrs, "rule")(upstream)
	if err != nil {
		b.err = err
		return nil
	}
	return slices.Concat(make([]*Value, len(upstream)), gradients)
}
