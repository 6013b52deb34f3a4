package conformance

// A gradient is the derivative with every result of stop_gradient held fixed. So finite differences need a function in which
// they are: each stop_gradient becomes a tape, which records its values in the first run and repeats them in all later ones.
// That also works in a loop, where one node has a value for each turn.
//
// A stop_gradient can itself be the mistake. Those that serve none of the usual purposes are suspects. A second comparison
// lets their values move, and so shows whether they cut a part of some gradient.

import (
	"context"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

const cutFix = "Remove the stop_gradient on that path or, if it is meant, declare surrogate_gradient."

// tape stands for one stop_gradient.
type tape struct {
	id       int
	recorded [][]byte
	// played counts the calls of the current run.
	played int
}

func (t *tape) Key() string { return fmt.Sprint("tape ", t.id) }

func (t *tape) Call(_ context.Context, _ int, inputs, outputs []*tensor.Tensor) error {
	if t.played == len(t.recorded) {
		t.recorded = append(t.recorded, slices.Clone(inputs[0].Data))
	}
	copy(outputs[0].Data, t.recorded[t.played])
	t.played++
	return nil
}

// hold turns nodes into tapes. It changes them in place, since a copy of a trace has no stop_gradient left,
// so the trace must be finished already and of no further use.
func hold(stops []*graph.Node) {
	for _, n := range stops {
		n.Op = graph.Lookup("host_call")
		n.Attrs = graph.Attrs{"func": &tape{id: n.ID}, "results": []tensor.Type{n.Outputs[0].Type}}
	}
}

// stops holds the stop_gradient nodes that a plugin made.
type stops struct {
	usual, suspects []*graph.Node
	// direct names the weights that a suspect is applied to as they are.
	direct map[string]bool
}

func (r *rig) stopsOf(rec *recording) stops {
	found := stops{direct: map[string]bool{}}
	nodes := rec.Nodes()[:rec.objective.Node.ID+1]
	f, readers := r.flowOf(nodes), readersOf(nodes)
	for _, n := range nodes {
		if n.Op.Name != "stop_gradient" || !n.Outputs[0].DType.IsFloat() || readOf(n.Outputs[0]) != nil {
			continue
		}
		m := f[n.Inputs[0]]
		if !m.has(fromData|fromWeight) || m.has(fromState) || isStraightThroughOrTarget(n, readers) {
			found.usual = append(found.usual, n)
			continue
		}
		found.suspects = append(found.suspects, n)
		whole := graph.Underlying(n.Inputs[0])
		for whole.Node.Op.Name == "slice" {
			whole = graph.Underlying(whole.Node.Inputs[0])
		}
		if v := readOf(whole); v != nil {
			found.direct[v.Name] = true
		}
	}
	return found
}

// readOf returns the variable that v is a read of, or nil. A read is a stop_gradient too, at which the variable's gradient is taken.
func readOf(v *graph.Value) *graph.Variable {
	if v.Node.Op.Name != "stop_gradient" {
		return nil
	}
	return v.Node.Inputs[0].Node.Attrs.Variable()
}

// isStraightThroughOrTarget knows x + stop(y - x), stop(y) + (x - stop(x)), and the x - stop(target) of a distance.
func isStraightThroughOrTarget(stop *graph.Node, readers map[*graph.Value][]*graph.Node) bool {
	v := stop.Outputs[0]
	for len(readers[v]) == 1 && readers[v][0].Op.KeepsElements {
		v = readers[v][0].Outputs[0]
	}
	isDifference := func(v *graph.Value) bool { return graph.Underlying(v).Node.Op.Name == "sub" }
	return slices.ContainsFunc(readers[v], func(n *graph.Node) bool {
		switch n.Op.Name {
		case "sub":
			return n.Inputs[0].Shape.Equal(n.Inputs[1].Shape)
		case "add":
			return isDifference(stop.Inputs[0]) || slices.ContainsFunc(n.Inputs, isDifference)
		}
		return false
	})
}

// checkCuts compares the gradients with those of an objective whose suspects are not held.
func (r *rig) checkCuts(free *objective, gradients []derivative, direct map[string]bool) error {
	for _, gradient := range gradients {
		if gradient.extent() == 0 { // The weights and inputs checks report one that is cut whole.
			continue
		}
		_, wrong, err := free.compareGradient(gradient)
		if err != nil {
			return err
		}
		if wrong == "" {
			continue
		}
		cut := &fault{expected: "gradients that follow every path", got: "a stop_gradient cuts a part of the gradient: " + wrong, fix: cutFix}
		switch {
		case gradient.role == inputGradient: // Statistics are often held on purpose.
			r.warn(cut.got, cutFix)
		case direct[gradient.name]:
			return cut
		default:
			return r.doubt(cut)
		}
	}
	return nil
}
