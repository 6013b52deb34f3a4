package graph

import (
	"context"
	"slices"
)

// runBody evaluates a loop or a conditional.
func (it *Interpreter) runBody(ctx context.Context, n *Node, in [][]float64) ([][]float64, error) {
	switch n.Op.Name {
	case "scan":
		return it.scan(ctx, n, in)
	case "while":
		return it.while(ctx, n, in)
	}
	if in[0][0] == 0 {
		return zerosLike(n.Outputs), nil
	}
	return it.call(ctx, n.Body(), in)
}

// call runs a body once.
func (it *Interpreter) call(ctx context.Context, body *Graph, arguments [][]float64) ([][]float64, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	inner := Interpreter{Replica: it.Replica, Observe: it.Observe}
	inner.Source = func(n *Node) ([]float64, error) { return arguments[n.Attrs.Int("index")], nil }
	inner.Start(body)
	if err := inner.Run(ctx, body.Nodes); err != nil {
		return nil, err
	}
	outputs := make([][]float64, len(body.Outputs))
	for i, output := range body.Outputs {
		outputs[i] = inner.Value(output)
	}
	return outputs, nil
}

func (it *Interpreter) scan(ctx context.Context, n *Node, in [][]float64) ([][]float64, error) {
	body, length := n.Body(), n.Turns()
	carries, sequences := n.Attrs.Int("carries"), n.Attrs.Int("sequences")
	stacks := zerosLike(n.Outputs[carries:])
	arguments := slices.Clone(in)
	for turn := range length {
		position := turn
		if n.Attrs.Bool("reverse") {
			position = length - 1 - turn
		}
		for i := carries; i < carries+sequences; i++ {
			size := body.Parameters[i].Shape.Size()
			arguments[i] = in[i][position*size:][:size]
		}
		outputs, err := it.call(ctx, body, arguments)
		if err != nil {
			return nil, err
		}
		copy(arguments[:carries], outputs)
		for i, output := range outputs[carries:] {
			copy(stacks[i][position*len(output):], output)
		}
	}
	return slices.Concat(arguments[:carries], stacks), nil
}

func (it *Interpreter) while(ctx context.Context, n *Node, in [][]float64) ([][]float64, error) {
	arguments := slices.Clone(in)
	for turn := 0; turn < n.Turns() && arguments[0][0] != 0; turn++ {
		carries, err := it.call(ctx, n.Body(), arguments)
		if err != nil {
			return nil, err
		}
		copy(arguments, carries)
	}
	return arguments[:len(n.Outputs)], nil
}

func zerosLike(values []*Value) [][]float64 {
	zeros := make([][]float64, len(values))
	for i, v := range values {
		zeros[i] = make([]float64, v.Shape.Size())
	}
	return zeros
}
