package kernel

import (
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

func (t Target) reverse(n *graph.Node) (*Kernel, error) {
	outer, length, inner := split(n.Inputs[0].Shape, n.Attrs.Int("axis"))
	step := inner * n.Inputs[0].DType.Size()
	return &Kernel{Name: "reverse", Run: t.spread(outer*length, step+scalarWork, func(c *Call, p part) {
		position := p.begin % length
		for at := p.begin; at < p.end; at++ {
			mirrored := at + length - 1 - 2*position
			copy(c.Out[0][at*step:][:step], c.In[0][mirrored*step:])
			position++
			if position == length {
				position = 0
			}
		}
	})}, nil
}

// cumsum runs along several neighbouring lines at once, so that it reads whole cache lines on any axis.
func (t Target) cumsum(n *graph.Node) (*Kernel, error) {
	const bandWidth = 64
	x := n.Inputs[0]
	outer, length, inner := split(x.Shape, n.Attrs.Int("axis"))
	bands := (inner + bandWidth - 1) / bandWidth
	exclusive := n.Attrs.Bool("exclusive")
	first, step := 0, inner
	if n.Attrs.Bool("reverse") {
		first, step = (length-1)*inner, -inner
	}
	run := t.spread(outer*bands, length*min(inner, bandWidth)*scalarWork, func(c *Call, p part) {
		in, out := elementsOf(x, c.In[0]), elementsOf(x, c.Out[0])
		var memory [bandWidth]float64
		for band := p.begin; band < p.end; band++ {
			column := band % bands * bandWidth
			totals := memory[:min(bandWidth, inner-column)]
			clear(totals)
			at := band/bands*length*inner + first + column
			for range length {
				for j, total := range totals {
					totals[j] += in.at(at + j)
					if !exclusive {
						total = totals[j]
					}
					out.set(at+j, total)
				}
				at += step
			}
		}
	})
	return &Kernel{Name: "cumsum", Run: run, InPlace: func(_, _ int) bool { return true }}, nil
}

func (t Target) gatherAlong(n *graph.Node) (*Kernel, error) {
	x := indicesOf(n)
	_, count, inner := split(n.Outputs[0].Shape, n.Attrs.Int("axis"))
	size := n.Outputs[0].DType.Size()
	return &Kernel{Name: "gather_along", Run: inTurn(x.check, t.spread(x.count, 2*scalarWork, func(c *Call, p part) {
		for position := p.begin; position < p.end; position++ {
			element, index := c.Out[0][position*size:][:size], x.at(c, position)
			if index == graph.Padding {
				clear(element)
				continue
			}
			source := (position/(count*inner)*x.limit+int(index))*inner + position%inner
			copy(element, c.In[0][source*size:])
		}
	}))}, nil
}

// scatterAlong adds up one line at a time in scratch memory, so that repeated indices round only once.
func (t Target) scatterAlong(n *graph.Node) (*Kernel, error) {
	x := indicesOf(n)
	outer, count, inner := split(n.Inputs[0].Shape, n.Attrs.Int("axis"))
	length, size := x.limit, n.Outputs[0].DType.Size()
	lines := t.spreader(outer*inner, (count+length)*scalarWork, func(c *Call, p part) {
		in, out := elementsOf(n.Inputs[0], c.In[0]), elementsOf(n.Outputs[0], c.Out[0])
		sums := tensor.View[float64](c.Scratch)[p.task*length:][:length]
		for line := p.begin; line < p.end; line++ {
			from, to := lineStart(line, count, inner), lineStart(line, length, inner)
			if count == 1 && inner == 1 { // as in the gradient of a loss that picks a label's value
				clear(c.Out[0][to*size:][:length*size])
				if index := x.at(c, from); index != graph.Padding {
					out.set(to+int(index), in.at(from))
				}
				continue
			}
			clear(sums)
			for i := range count {
				index := x.at(c, from+i*inner)
				if index != graph.Padding {
					sums[index] += in.at(from + i*inner)
				}
			}
			for i, sum := range sums {
				out.set(to+i*inner, sum)
			}
		}
	})
	return &Kernel{Name: "scatter_along", ScratchBytes: 8 * lines.tasks * length, Run: inTurn(x.check, lines.run)}, nil
}
