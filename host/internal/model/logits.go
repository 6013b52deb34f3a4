package model

import (
	"context"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// A model may end in a sigmoid or a softmax while its loss applies that again, as it expects logits. As in
// Keras, the loss then gets the logits from before the model's own. Both facts are read from the graph.

// The ops that turn logits into probabilities.
const (
	sigmoidOp = "sigmoid"
	softmaxOp = "softmax"
)

// adaptToLogits replaces the first of a loss's or a metric's inputs, which is that output, by its logits if it expects those and
// there are any. It reports whether the component will instead take values that are all positive for a sigmoid's logits.
func (m *Model) adaptToLogits(ctx context.Context, t *trace.Tracer, use trace.Use, output job.Ref, inputs []*graph.Value) (allYes bool) {
	if !m.outputs[output].isPositive {
		return false
	}
	predictions := inputs[0]
	expected := m.expectedLogits(ctx, use, t.Rows(), inputs)
	last := graph.Underlying(predictions).Node
	if last.Op.Name == expected && (expected == sigmoidOp || isAlongClasses(last, predictions)) {
		inputs[0] = t.Reshape(last.Inputs[0], predictions.Shape)
		return false
	}
	return expected == sigmoidOp
}

// logitsOf undoes a sigmoid that cannot be taken out of the graph.
func logitsOf(t *trace.Tracer, probabilities *graph.Value) *graph.Value {
	p := t.Cast(probabilities, tensor.Float32)
	p = t.Op("clip", p, t.Like(p, 0x1p-126), t.Like(p, 1-0x1p-24))
	return t.Op("log", t.Div(p, t.Sub(t.Like(p, 1), p)))
}

// isAlongClasses reports whether a softmax runs along the last axis of predictions.
func isAlongClasses(softmax *graph.Node, predictions *graph.Value) bool {
	shape, axis := softmax.Outputs[0].Shape, softmax.Attrs.Int("axis")
	return len(predictions.Shape) > 0 && shape[axis+1:].Size() == 1 && shape[axis] == predictions.Shape[len(predictions.Shape)-1]
}

// expectedLogits traces a loss or a metric on its own, and returns the op whose logits it takes its first input for, or "".
func (m *Model) expectedLogits(ctx context.Context, use trace.Use, rows int, like []*graph.Value) string {
	t := m.session.NewTracer(ctx, rows)
	inputs := make([]*graph.Value, len(like))
	for i, value := range like {
		inputs[i] = t.Input(fmt.Sprint(i), value.Type, true)
	}
	if _, err := t.NewPass(m.mode(strategies.Mode{})).Forward(use, inputs); err != nil {
		return "" // the step's own trace reports it
	}
	// signed holds the input but for its shape, its sign and a factor, and negated those that went through neg or abs.
	signed, negated := map[*graph.Value]bool{inputs[0]: true}, map[*graph.Value]bool{}
	var thresholdsAtZero, takesLogarithm bool
	for _, n := range t.Nodes() {
		at := slices.IndexFunc(n.Inputs, func(v *graph.Value) bool { return signed[v] })
		takesLogarithm = takesLogarithm || n.Op.Name == "log"
		if at < 0 {
			continue
		}
		switch operand := n.Inputs[at]; n.Op.Name {
		case "reshape", "cast", "neg", "abs", "mul", "div":
			if len(n.Inputs) == 1 || !signed[n.Inputs[1-at]] {
				signed[n.Outputs[0]] = true
				negated[n.Outputs[0]] = negated[operand] || n.Op.Name == "neg" || n.Op.Name == "abs"
			}
		case "sigmoid", "softplus":
			return sigmoidOp
		case "exp":
			if negated[operand] {
				return sigmoidOp
			}
		case "softmax", "log_softmax", "softmax_cross_entropy":
			return softmaxOp
		case "less", "less_equal":
			threshold, known := graph.Constant(n.Inputs[1-at])
			thresholdsAtZero = thresholdsAtZero || known && threshold == 0
		}
	}
	// With a logarithm, the comparison only guards that.
	if use.Component.Kind == abi.KindMetric && thresholdsAtZero && !takesLogarithm {
		return sigmoidOp
	}
	return ""
}

// positiveValues marks those that are made of sigmoids, softmaxes or the like in a way that keeps them above 0. A relu alone is not.
func positiveValues(nodes []*graph.Node) map[*graph.Value]bool {
	positive := map[*graph.Value]bool{}
	mayBeNegative := func(v *graph.Value) bool {
		if !v.DType.IsFloat() || positive[v] {
			return false
		}
		constant, known := graph.Constant(v)
		return !known || constant < 0
	}
	isPositive := func(v *graph.Value) bool { return positive[v] }
	for _, n := range nodes {
		switch {
		case n.Op.Positive:
			positive[n.Outputs[0]] = true
		case !n.Op.Primitive():
			for _, output := range n.Outputs {
				positive[output] = positive[graph.Resolve(output)]
			}
		case n.Body() != nil: // its nodes are among those before it
			for i, output := range n.Outputs {
				positive[output] = positive[n.Body().Outputs[i]]
			}
		case n.Op.KeepsSign:
			positive[n.Outputs[0]] = slices.ContainsFunc(n.Inputs, isPositive) && !slices.ContainsFunc(n.Inputs, mayBeNegative)
		}
	}
	return positive
}

// binaryThreshold returns the value above which a traced output predicts a binary label to be 1. It is 0 for logits:
// if the output can be negative, and its loss says that its labels lie from 0 to 1 but not that its predictions do.
func (m *Model) binaryThreshold(output job.Ref) float64 {
	h := m.headOf(output)
	if h == nil || m.outputs[output].isPositive {
		return 0.5
	}
	declared := h.use.Component.Inputs
	if isUnit(declared[1]) && !isUnit(declared[0]) {
		return 0
	}
	return 0.5
}

// CheckOutputs refuses a prepared model with an output that is all positive under a loss that takes it for a sigmoid's logits,
// or that is compared with other classes than its own. The targets' classes must be settled.
func (m *Model) CheckOutputs() error {
	for _, h := range m.heads {
		if h.predictsAllYes {
			return h.Pos.Errorf("%s: %s takes logits, but the model's outputs come from a sigmoid, a softmax or the like "+
				"and are never negative, so it could never predict 0; remove that activation, or make a sigmoid the last layer", h.Owner(), h.Type)
		}
		if err := m.checkClasses(h.Owner(), h.Output, h.Target, h.HostPos); err != nil {
			return err
		}
	}
	for _, metric := range m.config.Job.Metrics {
		if err := m.checkClasses(metric.Owner(), metric.Output, metric.Target, metric.HostPos); err != nil {
			return err
		}
	}
	return nil
}
