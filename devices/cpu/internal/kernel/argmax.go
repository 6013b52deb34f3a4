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
	switch {
	case line.DType == tensor.Float32 && stride == 1:
		return firstLargestFloat(tensor.View[float32](line.Data)[:length])
	case line.DType == tensor.BFloat16 && stride == 1:
		return firstLargestBFloat(tensor.View[uint16](line.Data)[:length])
	}
	values := elements{other: *line}
	if line.DType == tensor.Float32 {
		values.floats = tensor.View[float32](line.Data)
	}
	largest := values.at(0)
	for i := range length {
		if x := values.at(i * stride); x > largest {
			best, largest = i, x
		}
	}
	return best
}

// firstLargestFloat passes over four values at a time, since a new largest one is rare in a long line.
func firstLargestFloat(values []float32) (best int) {
	largest := values[0]
	for i := 0; i < len(values); i++ {
		for ; i+4 < len(values); i += 4 {
			if v := (*[4]float32)(values[i : i+4]); v[0] > largest || v[1] > largest || v[2] > largest || v[3] > largest {
				break
			}
		}
		if values[i] > largest {
			best, largest = i, values[i]
		}
	}
	return best
}

func firstLargestBFloat(values []uint16) (best int) {
	largest := tensor.FromBFloat16(values[0])
	for i, bits := range values {
		if x := tensor.FromBFloat16(bits); x > largest {
			best, largest = i, x
		}
	}
	return best
}
