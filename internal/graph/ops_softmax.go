package graph

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/trainhost/trainhost/internal/tensor"
)

func init() {
	defineSoftmax("softmax", "exp(x) / sum(exp(x)) along axis.", Traits{AlongAxis: true, Positive: true}, math.Exp,
		func(b *Builder, y, g *Value, axes []int) *Value {
			return b.Mul(y, b.Sub(g, b.reduceKeeping("sum", b.Mul(g, y), axes)))
		},
		func(b *Builder, _, exps, total *Value) *Value { return b.Div(exps, total) })
	defineSoftmax("log_softmax", "x - log(sum(exp(x))) along axis.", Traits{AlongAxis: true}, func(x float64) float64 { return x },
		func(b *Builder, y, g *Value, axes []int) *Value {
			return b.Sub(g, b.Mul(b.Op("exp", y), b.reduceKeeping("sum", g, axes)))
		},
		func(b *Builder, shifted, _, total *Value) *Value { return b.Sub(shifted, b.Op("log", total)) })
	define(Op{
		Name: "softmax_cross_entropy", Inputs: names("logits indices"),
		Doc:    "logsumexp(logits) - logits[index] along the last axis, which is removed. indices holds integer classes.",
		Traits: Traits{Indices: &Indices{Input: 1, Limit: classCount, AreLabels: true}},
		infer:  inferCrossEntropy, reference: referenceCrossEntropy,
		gradient: func(b *Builder, n *Node, g []*Value) []*Value {
			logits := n.Inputs[0]
			last := len(logits.Shape) - 1
			target := b.Call("one_hot", Attrs{"depth": logits.Shape[last], "dtype": logits.DType}, n.Inputs[1])
			counted := b.Mask(b.Op("not_equal", n.Inputs[1], b.Like(n.Inputs[1], Padding)), g[0])
			return list(b.Mul(b.Sub(b.Op("softmax", logits), target), b.Reshape(counted, logits.Shape.With(last, 1))), nil)
		},
	})
}

// defineSoftmax defines an op whose result is finish of the log-probabilities.
func defineSoftmax(name, doc string, traits Traits, finish func(float64) float64,
	gradient func(b *Builder, y, g *Value, axes []int) *Value, lower func(b *Builder, shifted, exps, total *Value) *Value,
) {
	define(Op{
		Name: name, Doc: doc, Inputs: names("x"), Attrs: []Attr{{Name: "axis", Kind: KindInt, Default: -1}}, Traits: traits,
		infer: func(in []*Value, a Attrs) ([]tensor.Type, error) {
			_, err := bindAxis(a, len(in[0].Shape))
			return typesOf(in), cmp.Or(err, floats.check(in...))
		},
		gradient: func(b *Builder, n *Node, g []*Value) []*Value {
			return list(gradient(b, n.Outputs[0], g[0], []int{n.Attrs.Int("axis")}))
		},
		reference: func(n *Node, in, out [][]float64) error {
			outer, length, inner := split(n.Inputs[0].Shape, n.Attrs.Int("axis"))
			for line := range outer * inner {
				first := line/inner*length*inner + line%inner
				largest, excess := logSumExp(in[0][first:], length, inner)
				for i := range length {
					out[0][first+i*inner] = finish(in[0][first+i*inner] - largest - excess)
				}
			}
			return nil
		},
		Lower: func(b *Builder, in []*Value, a Attrs) []*Value {
			x, axes := b.Cast(in[0], tensor.Float32), []int{a.Int("axis")}
			shifted := b.Sub(x, b.reduceKeeping("max", x, axes))
			exps := b.Op("exp", shifted)
			return list(b.Cast(lower(b, shifted, exps, b.reduceKeeping("sum", exps, axes)), in[0].DType))
		},
	})
}

// logSumExp returns its result as two terms, since a huge first one would swallow the second.
func logSumExp(x []float64, length, stride int) (largest, excess float64) {
	largest, total := math.Inf(-1), 0.0
	for i := range length {
		largest = max(largest, x[i*stride])
	}
	for i := range length {
		total += math.Exp(x[i*stride] - largest)
	}
	return largest, math.Log(total)
}

func inferCrossEntropy(in []*Value, _ Attrs) ([]tensor.Type, error) {
	logits, labels := in[0], in[1]
	if err := cmp.Or(floats.check(logits), integers.check(labels)); err != nil {
		return nil, err
	}
	last := len(logits.Shape) - 1
	if last < 0 || logits.Shape[last] == 0 {
		return nil, errors.New("the logits need a last axis with one entry per class")
	}
	if !labels.Shape.Equal(logits.Shape[:last]) {
		return nil, fmt.Errorf("the labels must have shape %v, one for each row of logits", logits.Shape[:last])
	}
	return one(logits.DType, labels.Shape)
}

func classCount(n *Node) int {
	logits := n.Inputs[0].Shape
	return logits[len(logits)-1]
}

func referenceCrossEntropy(n *Node, in, out [][]float64) error {
	classes := classCount(n)
	return eachIndex(n, in[1], classes, func(row, label int) {
		logits := in[0][row*classes:]
		largest, excess := logSumExp(logits, classes, 1)
		out[0][row] = largest - logits[label] + excess
	})
}
