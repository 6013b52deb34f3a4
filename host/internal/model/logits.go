package model

import (
	"context"
	"slices"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// A model may end in a sigmoid or a softmax while its loss applies that again, as it expects logits. As in
// Keras, the loss then gets the logits from before the model's own. Both facts are read from the graph.

// The ops that turn logits into probabilities.
const (
	sigmoidOp = "sigmoid"
	softmaxOp = "softmax"
)

// inputFor returns what a loss or a metric is to take for predictions: their logits if it expects those and there are any.
// It also reports whether the component will take values that are all positive for a sigmoid's logits, and so for "yes".
func (m *Model) inputFor(ctx context.Context, t *trace.Tracer, use trace.Use, predictions, labels *graph.Value) (*graph.Value, bool) {
	if !m.positiveOutputs {
		return predictions, false
	}
	expected := m.expectedLogits(ctx, use, t.Rows(), predictions, labels)
	last := source(predictions).Node
	if last.Op.Name == expected && (expected == sigmoidOp || isAlongClasses(last, predictions)) {
		return t.Reshape(last.Inputs[0], predictions.Shape), false
	}
	return predictions, expected == sigmoidOp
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
func (m *Model) expectedLogits(ctx context.Context, use trace.Use, rows int, predictions, labels *graph.Value) string {
	t := m.session.NewTracer(ctx, rows, false)
	input := t.Input(xInput, predictions.Type, true)
	if _, err := t.Forward(use, []*graph.Value{input, t.Input(yInput, labels.Type, true)}); err != nil {
		return "" // the step's own trace reports it
	}
	// signed holds the input but for its shape, its sign and a factor, and negated those that went through neg or abs.
	signed, negated := map[*graph.Value]bool{input: true}, map[*graph.Value]bool{}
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
			threshold, known := constantOf(n.Inputs[1-at])
			thresholdsAtZero = thresholdsAtZero || known && threshold == 0
		}
	}
	// With a logarithm, the comparison only guards that.
	if use.Component.Kind == abi.KindMetric && thresholdsAtZero && !takesLogarithm {
		return sigmoidOp
	}
	return ""
}

func constantOf(v *graph.Value) (value float64, known bool) {
	literal := source(v).Node.Attrs.Literal()
	if literal == nil || literal.Shape.Size() != 1 {
		return 0, false
	}
	return literal.At(0), true
}

// keepSign lists the ops whose result is not negative if no float operand is.
var keepSign = []string{
	"reshape", "cast", "transpose", "slice", "concat", "broadcast_to", "sum", "max", "min", "max_pool", "avg_pool",
	"add", "mul", "div", "maximum", "minimum", "select", "relu", "sqrt",
}

// isPositive reports whether v is made of sigmoids, softmaxes or the like in a way that keeps it above 0. A relu alone is not.
func isPositive(nodes []*graph.Node, v *graph.Value) bool {
	positive := map[*graph.Value]bool{}
	for _, n := range nodes {
		switch name := n.Op.Name; {
		case name == sigmoidOp, name == softmaxOp, name == "exp", name == "softplus":
			positive[n.Outputs[0]] = true
		case !n.Op.Primitive():
			for _, output := range n.Outputs {
				positive[output] = positive[graph.Resolve(output)]
			}
		case slices.Contains(keepSign, name):
			var some, others bool
			for _, input := range n.Inputs {
				constant, known := constantOf(input)
				some = some || positive[input]
				others = others || input.DType.IsFloat() && !positive[input] && !(known && constant >= 0)
			}
			positive[n.Outputs[0]] = some && !others
		}
	}
	return positive[v]
}

// BinaryThreshold returns the output above which a binary label is predicted to be 1, once the layers are traced. It is 0
// for logits: if the outputs can be negative, and the loss says that its labels lie from 0 to 1 but not that its predictions do.
func (m *Model) BinaryThreshold() float64 {
	j, plugins := m.config.Job, m.config.Plugins
	loss, _ := plugins.Find(j.Loss.Type)
	if !m.positiveOutputs && takesUnitLabels(j, plugins) && !isUnit(loss.Inputs[0]) {
		return 0
	}
	return 0.5
}

// CheckOutputs refuses a prepared model whose outputs are all positive, under a loss that takes them for a sigmoid's logits.
func (m *Model) CheckOutputs() error {
	if !m.predictsAllYes {
		return nil
	}
	loss := m.config.Job.Loss
	return loss.Pos.Errorf("loss: %s takes logits, but the model's outputs come from a sigmoid, a softmax or the like "+
		"and are never negative, so it could never predict 0; remove that activation, or make a sigmoid the last layer", loss.Type)
}
