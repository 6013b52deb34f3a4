package kernel

import (
	"math"

	"github.com/trainhost/trainhost/devices/cpu/internal/loop"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// crossEntropy finds each row's largest logit and its sum of exponentials with two loops, whose
// results lie at the start of scratch.
func (t Target) crossEntropy(n *graph.Node) (*Kernel, error) {
	logits := n.Inputs[0]
	classes := logits.Shape[len(logits.Shape)-1]
	labels := indicesOf(n)
	loops, err := t.softmaxLoops(tensor.Type{DType: logits.DType, Shape: tensor.Shape{labels.count, classes}})
	if err != nil {
		return nil, err
	}
	column := wholeLines(4 * labels.count)
	buffers := make([][]byte, 3) // the logits, the maxima and the sums
	reduce := func(c *Call) error {
		buffers[0], buffers[1], buffers[2] = c.In[0], c.Scratch[:column], c.Scratch[column:2*column]
		if err := loops[0].Run(c.Pool, buffers[:1], buffers[1:2], c.Scratch[2*column:]); err != nil {
			return err
		}
		return loops[1].Run(c.Pool, buffers[:2], buffers[2:], c.Scratch[2*column:])
	}
	finish := t.spread(labels.count, 2*typedWork, func(c *Call, p part) {
		x, losses := typed(logits, c.In[0]), typed(n.Outputs[0], c.Out[0])
		maxima, sums := tensor.View[float32](buffers[1]), tensor.View[float32](buffers[2])
		for row := p.begin; row < p.end; row++ {
			loss := 0.0
			if label := labels.at(c, row); label != graph.Padding {
				loss = float64(maxima[row]) - x.At(row*classes+int(label)) + math.Log(float64(sums[row]))
			}
			losses.Set(row, loss)
		}
	})
	return &Kernel{
		Name: "softmax_cross_entropy", loops: loops, Run: inTurn(labels.check, reduce, finish),
		ScratchBytes: 2*column + max(loops[0].ScratchBytes(), loops[1].ScratchBytes()),
	}, nil
}

// softmaxLoops returns the loops for max(x) and for sum(exp(x - max(x))) over the rows of a matrix.
func (t Target) softmaxLoops(x tensor.Type) ([]*loop.Kernel, error) {
	column := tensor.Type{DType: tensor.Float32, Shape: x.Shape.With(1, 1)}
	perRow := func(v expr.Value, reduction loop.Reduction) []loop.Output {
		return []loop.Output{{Value: v, DType: column.DType, Reduction: reduction, Shape: column.Shape}}
	}
	largest := loop.Spec{Shape: x.Shape, Inputs: []tensor.Type{x}}
	largest.Outputs = perRow(largest.Program.Input(0), loop.Max)
	total := loop.Spec{Shape: x.Shape, Inputs: []tensor.Type{x, column}}
	p := &total.Program
	total.Outputs = perRow(p.Apply(expr.Exp, p.Apply(expr.Sub, p.Input(0), p.Input(1))), loop.Sum)

	var loops []*loop.Kernel
	for _, spec := range []loop.Spec{largest, total} {
		l, err := loop.Compile(spec, t.Level, t.Threads)
		if err != nil {
			return nil, err
		}
		loops = append(loops, l)
	}
	return loops, nil
}

func (t Target) argmax(n *graph.Node) (*Kernel, error) {
	x := n.Inputs[0]
	outer, length, inner := split(x.Shape, n.Attrs.Int("axis"))
	return &Kernel{Name: "argmax", Run: t.spread(outer*inner, length*scalarWork, func(c *Call, p part) {
		out := tensor.View[int32](c.Out[0])
		for at := p.begin; at < p.end; at++ {
			first := at/inner*length*inner + at%inner
			line := typed(x, c.In[0][first*x.DType.Size():])
			out[at] = int32(firstLargest(&line, length, inner))
		}
	})}, nil
}

func firstLargest(line *tensor.Tensor, length, stride int) (best int) {
	largest := line.At(0)
	if line.DType == tensor.Float32 {
		values := tensor.View[float32](line.Data)
		for i := range length {
			if x := float64(values[i*stride]); x > largest {
				best, largest = i, x
			}
		}
		return best
	}
	for i := range length {
		if x := line.At(i * stride); x > largest {
			best, largest = i, x
		}
	}
	return best
}
