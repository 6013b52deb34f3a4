package kernel

import (
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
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
		from := strided{c.In[0][p.begin*length*step+skipped:], length * step}
		copyRows(strided{c.Out[0][p.begin*kept:], kept}, from, p.end-p.begin, kept, x.DType.Size())
	})}, nil
}

// strided is rows that start stride bytes apart.
type strided struct {
	data   []byte
	stride int
}

// maxNarrowElements is the widest row that is faster to copy element by element than with a call.
const maxNarrowElements = 4

// copyRows copies that many rows of width bytes, whose elements have that size.
func copyRows(to, from strided, rows, width, size int) {
	switch isNarrow := width <= maxNarrowElements*size; {
	case isNarrow && size == 4:
		copyColumns[uint32](to, from, rows, width, size)
	case isNarrow && size == 2:
		copyColumns[uint16](to, from, rows, width, size)
	default:
		for row := range rows {
			copy(to.data[row*to.stride:][:width], from.data[row*from.stride:])
		}
	}
}

func copyColumns[T tensor.Element](to, from strided, rows, width, size int) {
	out, in := tensor.View[T](to.data), tensor.View[T](from.data)
	outStride, inStride := to.stride/size, from.stride/size
	for column := range width / size {
		for i, j, end := column, column, rows*outStride; i < end; i, j = i+outStride, j+inStride {
			out[i] = in[j]
		}
	}
}

// concat shares out the bytes of the result, so that it is parallel along any axis.
func (t Target) concat(n *graph.Node) (*Kernel, error) {
	out, axis := n.Outputs[0], n.Attrs.Int("axis")
	rowBytes := out.Shape[axis:].Size() * out.DType.Size()
	widths := make([]int, len(n.Inputs))
	for i, input := range n.Inputs {
		widths[i] = input.Shape[axis:].Size() * out.DType.Size()
	}
	if rowBytes <= maxShortRowBytes {
		return &Kernel{Name: "concat", Run: t.concatShortRows(out.Type, rowBytes, widths)}, nil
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

// A concatenation with short rows, such as the pairs of a rotary embedding, takes each input in turn through a block of rows.
const maxShortRowBytes, shortRowsAtOnce = 64, 256

func (t Target) concatShortRows(out tensor.Type, rowBytes int, widths []int) func(*Call) error {
	return t.spread(out.Bytes()/rowBytes, rowBytes+scalarWork, func(c *Call, p part) {
		for row := p.begin; row < p.end; row += shortRowsAtOnce {
			rows, at := min(shortRowsAtOnce, p.end-row), row*rowBytes
			for i, width := range widths {
				copyRows(strided{c.Out[0][at:], rowBytes}, strided{c.In[i][row*width:], width}, rows, width, out.DType.Size())
				at += width
			}
		}
	})
}
