package model

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// An output's probabilities are those that its loss was computed from. So the loss says whether they are a softmax or a sigmoid
// of the output, unless the model ends in that op itself. logits.go finds both facts.

// Activation is what turns an output into probabilities.
type Activation int

const (
	// NoProbabilities is for a regression, a hidden layer, and scores whose loss gives them no such meaning.
	NoProbabilities Activation = iota
	// Identity is for an output that holds probabilities already.
	Identity
	// Softmax runs along the last axis.
	Softmax
	// Sigmoid gives each value a probability of its own.
	Sigmoid
)

// activationOf takes the value that a head's output has at inference.
func (m *Model) activationOf(ctx context.Context, h *head, value *graph.Value) Activation {
	if h.column.LabelScale != nil {
		return NoProbabilities
	}
	rows := value.Shape[0]
	labels := &graph.Value{Type: batchOf(h.column.Type(), rows)}
	if h.use.Component.Inputs[1].DType == "float" {
		labels.DType = tensor.Float32
	}
	expected := m.expectedLogits(ctx, h.use, rows, []*graph.Value{value, labels})
	last := graph.Underlying(value).Node
	endsInSoftmax := last.Op.Name == softmaxOp && isAlongClasses(last, value)
	declared := h.use.Component.Inputs[0]
	switch {
	case expected == softmaxOp && endsInSoftmax:
		return Identity
	case expected == softmaxOp && len(value.Shape) > 1:
		return Softmax
	case h.column.Labels == data.Values: // a regression's loss may hold exp(-z) too
		return NoProbabilities
	case endsInSoftmax || last.Op.Name == sigmoidOp || isUnit(declared):
		return Identity
	case expected == sigmoidOp:
		return Sigmoid
	case declared.Name != "logits": // all that is left to go by, if the loss spells its formula in a way that we cannot follow
		return NoProbabilities
	case h.column.Labels == data.Binary || len(value.Shape) < 2 || value.Shape[len(value.Shape)-1] == 1:
		return Sigmoid
	case h.column.Labels == data.Probabilities: // they may or may not add up to 1
		return NoProbabilities
	}
	return Softmax
}

// RestoreUnit undoes the standardization of the output's target, in one row and in place.
func (o Output) RestoreUnit(row []float64) {
	if o.Target == nil || o.Target.LabelScale == nil {
		return
	}
	for i, value := range row {
		row[i] = o.Target.LabelScale.Restore(i, value)
	}
}

// HasProbabilities reports whether ToProbabilities gives any.
func (o Output) HasProbabilities() bool { return o.Activation != NoProbabilities }

// ToProbabilities replaces a row, as Predictor.Predict gives it, by its probabilities. It leaves one that has none as it is.
func (o Output) ToProbabilities(row []float64) {
	switch o.Activation {
	case Sigmoid:
		for i, logit := range row {
			row[i] = 1 / (1 + math.Exp(-logit))
		}
	case Softmax:
		for logits := range slices.Chunk(row, o.lastAxis()) {
			softmax(logits)
		}
	}
}

func softmax(values []float64) {
	largest := slices.Max(values)
	total := 0.0
	for i, logit := range values {
		values[i] = math.Exp(logit - largest)
		total += values[i]
	}
	for i := range values {
		values[i] /= total
	}
}

// CheckProbabilities refuses a predictor none of whose outputs has probabilities, or one with classes but no probabilities.
// Other outputs, such as a regression beside a classifier, can stay as they are.
func (p *Predictor) CheckProbabilities() error {
	for _, o := range p.Outputs {
		if o.HasClasses() && !o.HasProbabilities() {
			return fmt.Errorf("the loss of layer %q, %s, takes neither logits nor probabilities, so its outputs are only scores; "+
				"predict those, or train with softmax_cross_entropy or sigmoid_cross_entropy", o.ref, p.model.headOf(o.ref).Type)
		}
	}
	first := p.Outputs[0]
	switch {
	case slices.ContainsFunc(p.Outputs, Output.HasProbabilities):
		return nil
	case first.Target == nil:
		return fmt.Errorf("no loss compares layer %q with labels, so it has no probabilities; "+
			"predict its values, or choose another --output", first.ref)
	}
	return fmt.Errorf("the model is a regression (its loss is %s), so it has no probabilities; predict its values, "+
		"or train on the label as classes by listing it in data.text_columns", p.model.headOf(first.ref).Type)
}
