package graph

import (
	"fmt"

	"github.com/trainhost/trainhost/internal/tensor"
)

// defineElementwise completes an op that has Scalar. Its gradient rule may
// return values of the broadcast shape; they are summed to each input's.
func defineElementwise(op Op, resultType func(in []*Value, a Attrs) (tensor.DType, error)) {
	op.infer = func(in []*Value, a Attrs) ([]tensor.Type, error) {
		dtype, err := resultType(in, a)
		if err != nil {
			return nil, err
		}
		shape := in[0].Shape
		for _, input := range in[1:] {
			joint, ok := tensor.Broadcast(shape, input.Shape)
			if !ok {
				return nil, fmt.Errorf("shapes %v and %v do not broadcast", shape, input.Shape)
			}
			shape = joint
		}
		return one(dtype, shape)
	}
	op.Elementwise = true
	op.reference = referenceElementwise
	if rule := op.gradient; rule != nil {
		op.gradient = func(b *Builder, n *Node, g []*Value) []*Value {
			gradients := rule(b, n, g)
			for i, gradient := range gradients {
				if gradient != nil {
					gradients[i] = b.sumTo(gradient, n.Inputs[i].Shape)
				}
			}
			return gradients
		}
	}
	define(op)
}

func referenceElementwise(n *Node, in, out [][]float64) error {
	cursors := make([]*cursor, len(in))
	for i, input := range n.Inputs {
		cursors[i] = broadcastCursor(input.Shape, n.Outputs[0].Shape)
	}
	var operands [3]float64
	for at := range out[0] {
		for i, c := range cursors {
			operands[i] = in[i][c.next()]
		}
		out[0][at] = n.Op.Scalar(operands[0], operands[1], operands[2])
	}
	return nil
}

// same is the result type of an op that stays within its domain.
func (d domain) same(in []*Value, _ Attrs) (tensor.DType, error) { return in[0].DType, d.check(in...) }

// predicate is the result type of an op that asks a question of values in the domain.
func (d domain) predicate(in []*Value, _ Attrs) (tensor.DType, error) {
	return tensor.Bool, d.check(in...)
}

func truth(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

// defineFormula defines an op as an element-wise formula of other ops.
func defineFormula(name, inputs, doc string, d domain, formula func(b *Builder, in []*Value) *Value) {
	define(Op{
		Name: name, Inputs: names(inputs), Doc: doc, Traits: Traits{Elementwise: true},
		expand: func(b *Builder, in []*Value, _ Attrs) ([]*Value, error) {
			if err := d.check(in...); err != nil {
				return nil, err
			}
			return list(formula(b, in)), nil
		},
	})
}
