package kernel

import "github.com/trainhost/trainhost/internal/graph"

func (t Target) dynamicSlice(n *graph.Node) (*Kernel, error) {
	offset := indicesOf(n)
	read := t.eachRun(n, func(c *Call, whole, part, bytes int) { copy(c.Out[0][part:][:bytes], c.In[0][whole:]) })
	return &Kernel{Name: "dynamic_slice", Run: inTurn(offset.check, func(c *Call) error {
		if offset.at(c, 0) == graph.Padding {
			clear(c.Out[0][:n.Outputs[0].Bytes()])
			return nil
		}
		return read(c)
	})}, nil
}

// dynamicUpdateSlice moves only the update when it works in place, as on a cache that grows by one position.
func (t Target) dynamicUpdateSlice(n *graph.Node) (*Kernel, error) {
	offset := indicesOf(n)
	write := t.eachRun(n, func(c *Call, whole, part, bytes int) { copy(c.Out[0][whole:][:bytes], c.In[1][part:]) })
	return &Kernel{
		Name: "dynamic_update_slice", InPlace: func(_, input int) bool { return input == 0 },
		Run: inTurn(offset.check, t.copyOperand(0, 0, n.Outputs[0].Bytes()), func(c *Call) error {
			if offset.at(c, 0) == graph.Padding {
				return nil
			}
			return write(c)
		}),
	}, nil
}

// eachRun returns a Run that visits each stretch of the part that is contiguous in the whole as well, with its start in both.
func (t Target) eachRun(n *graph.Node, visit func(c *Call, whole, part, bytes int)) func(*Call) error {
	x, axis, offset := n.Inputs[0], n.Attrs.Int("axis"), indicesOf(n)
	outer, length, inner := split(x.Shape, axis)
	step := inner * x.DType.Size()
	bytes := graph.PartOf(n).Shape[axis] * step
	if bytes == 0 {
		outer = 0 // there may be 2^40 empty rows
	}
	return t.spread(outer, bytes+scalarWork, func(c *Call, p part) {
		begin := int(offset.at(c, 0))
		for row := p.begin; row < p.end; row++ {
			visit(c, (row*length+begin)*step, row*bytes, bytes)
		}
	})
}
