package trace

// The limit on nodes bounds what a step without loops does. A loop multiplies that, so its work has limits of its own.
// Each loop is counted when its node is made, those of gradients too, and as if every turn and every branch ran.

import (
	"fmt"

	"github.com/trainhost/trainhost/internal/graph"
)

// hostCallNodes is what a kernel or a debug_print counts for, as it leaves the device.
const hostCallNodes = 100

// loopWork adds up what the loops of a step do. Its sums are floats, which cannot overflow.
type loopWork struct {
	// nodes counts each run of a node, and arithmetic the multiplications of products and the elements of other ops.
	nodes, arithmetic float64
}

// add counts the body of a node, if it has one.
func (w *loopWork) add(loop *graph.Node) {
	if loop.Body() == nil {
		return
	}
	graph.Walk([]*graph.Node{loop}, func(n *graph.Node, runs float64) {
		switch {
		case n.Body() != nil:
			w.addTurns(n, runs*float64(n.Turns()))
		case n.Op.Name == "host_call":
			w.nodes += runs * hostCallNodes
			w.arithmetic += runs * arithmeticOf(n)
		case n.Op.Primitive():
			w.nodes += runs * float64(n.Weight())
			w.arithmetic += runs * arithmeticOf(n)
		}
	})
}

// addTurns counts what a turn does besides running nodes: it stacks its outputs, and hands on each carry that has changed.
func (w *loopWork) addTurns(loop *graph.Node, turns float64) {
	body, carries := loop.Body(), loop.Attrs.Int("carries")
	w.nodes += turns
	for i, output := range body.Outputs {
		if i >= carries || output != body.Parameters[i] {
			w.nodes += turns
			w.arithmetic += turns * float64(output.Shape.Size())
		}
	}
}

func elementsOf(values []*graph.Value) (elements float64) {
	for _, v := range values {
		elements += float64(v.Shape.Size())
	}
	return elements
}

// arithmeticOf estimates one run of a node.
func arithmeticOf(n *graph.Node) float64 {
	elements := max(elementsOf(n.Inputs), elementsOf(n.Outputs))
	switch {
	case n.Op.Window:
		w := graph.WindowOf(n)
		taps := float64(w.Size[0]) * float64(w.Size[1])
		if n.Op.Contraction {
			taps *= float64(w.InChannels / w.Groups)
		}
		return max(elements, float64(w.OutShape().Size())*taps)
	case n.Op.Contraction:
		return max(elements, elementsOf(n.Outputs)*float64(graph.ProductOf(n).K))
	case n.Op.OnHost: // a decomposition is cubic
		matrix := n.Inputs[0].Shape
		return elements * float64(matrix[len(matrix)-1])
	}
	return elements
}

// admitLoop refuses a loop that would be too deep or too long whatever its body is.
func (t *Tracer) admitLoop(turns int64) error {
	if len(t.loops) == maxLoopDepth {
		return fmt.Errorf("loops nest more than %d deep", maxLoopDepth)
	}
	total := float64(turns)
	for _, outer := range t.loops {
		total *= float64(max(outer.turns, 1))
	}
	switch {
	case turns < 0:
		return fmt.Errorf("a loop cannot have %d turns", turns)
	case total <= t.limits.LoopNodes:
		return nil
	case len(t.loops) > 0:
		return fmt.Errorf("with the loops around it, the loop has %.3g turns, and a step's loops may run %.3g nodes; "+
			"raise --max-loop-nodes if that is intended", total, t.limits.LoopNodes)
	}
	return fmt.Errorf("the loop has %d turns, and a step's loops may run %.3g nodes; raise --max-loop-nodes if that is intended",
		turns, t.limits.LoopNodes)
}

// checkWork counts the loops among the new nodes.
func (t *Tracer) checkWork() error {
	for _, n := range t.Nodes()[t.counted:] {
		t.work.add(n)
	}
	t.counted = t.Len()
	switch {
	case t.work.nodes > t.limits.LoopNodes:
		return fmt.Errorf("the step's loops run %.3g nodes over all their turns, and the limit is %.3g; "+
			"raise --max-loop-nodes if that is intended", t.work.nodes, t.limits.LoopNodes)
	case t.work.arithmetic > t.limits.LoopArithmetic:
		return fmt.Errorf("the step's loops do %.3g arithmetic operations over all their turns, and the limit is %.3g; "+
			"raise --max-loop-arithmetic if that is intended", t.work.arithmetic, t.limits.LoopArithmetic)
	}
	return nil
}
