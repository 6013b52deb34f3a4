package kernel

import (
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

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
