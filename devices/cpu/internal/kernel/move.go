package kernel

import (
	"github.com/trainhost/trainhost/internal/graph"
)

// Copy returns a kernel that copies its input, unless its output is the same memory.
func (t Target) Copy(bytes int) *Kernel {
	return &Kernel{Name: "copy", Run: t.copyOperand(0, 0, bytes), InPlace: func(_, _ int) bool { return true }}
}

// copyOperand returns a Run that makes an output equal to an input.
func (t Target) copyOperand(output, input, bytes int) func(*Call) error {
	run := t.spread(bytes, 1, func(c *Call, p part) { copy(c.Out[output][p.begin:p.end], c.In[input][p.begin:]) })
	return func(c *Call) error {
		if bytes == 0 || &c.Out[output][0] == &c.In[input][0] {
			return nil
		}
		return run(c)
	}
}

func (t Target) slice(n *graph.Node) (*Kernel, error) {
	x := n.Inputs[0]
	outer, length, inner := split(x.Shape, n.Attrs.Int("axis"))
	step := inner * x.DType.Size()
	skipped, kept := n.Attrs.Int("begin")*step, (n.Attrs.Int("end")-n.Attrs.Int("begin"))*step
	return &Kernel{Name: "slice", Run: t.spread(outer, kept+scalarWork, func(c *Call, p part) {
		for row := p.begin; row < p.end; row++ {
			copy(c.Out[0][row*kept:][:kept], c.In[0][row*length*step+skipped:])
		}
	})}, nil
}

// concat shares out the bytes of the result, so that it is parallel along any axis.
func (t Target) concat(n *graph.Node) (*Kernel, error) {
	out, axis := n.Outputs[0], n.Attrs.Int("axis")
	rowBytes := out.Shape[axis:].Size() * out.DType.Size()
	widths := make([]int, len(n.Inputs))
	for i, input := range n.Inputs {
		widths[i] = input.Shape[axis:].Size() * out.DType.Size()
	}
	return &Kernel{Name: "concat", Run: t.spread(out.Bytes(), 1, func(c *Call, p part) {
		row := p.begin / rowBytes
		for at := row * rowBytes; at < p.end; row++ {
			for i, width := range widths {
				if begin, end := max(at, p.begin), min(at+width, p.end); begin < end {
					copy(c.Out[0][begin:end], c.In[i][row*width+begin-at:])
				}
				at += width
			}
		}
	})}, nil
}
