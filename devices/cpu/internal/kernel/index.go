package kernel

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// indices is a node's input of indices.
type indices struct {
	node                *graph.Node
	input, count, limit int
	wide                bool
}

func indicesOf(n *graph.Node) indices {
	v, trait := n.Indices(), n.Op.Indices
	return indices{node: n, input: trait.Input, count: v.Shape.Size(), limit: trait.Limit(n), wide: v.DType == tensor.Int64}
}

func (x *indices) at(c *Call, position int) int64 {
	if x.wide {
		return tensor.View[int64](c.In[x.input])[position]
	}
	return int64(tensor.View[int32](c.In[x.input])[position])
}

// check must pass before any index is used. Afterwards each is in range or Padding.
func (x *indices) check(c *Call) error {
	for position := range x.count {
		if index := x.at(c, position); index != graph.Padding && (index < 0 || index >= int64(x.limit)) {
			return x.node.IndexError(index, x.limit)
		}
	}
	return nil
}

func (t Target) gather(n *graph.Node) (*Kernel, error) {
	outer, length, inner := split(n.Inputs[0].Shape, n.Attrs.Int("axis"))
	x, rowBytes := indicesOf(n), inner*n.Outputs[0].DType.Size()
	if rowBytes == 0 {
		outer = 0 // there may be 2^40 empty rows
	}
	return &Kernel{Name: "gather", Run: inTurn(x.check, t.spread(outer*x.count, rowBytes+typedWork, func(c *Call, p part) {
		plane, position := p.begin/x.count, p.begin%x.count
		for at := p.begin; at < p.end; at++ {
			if row, index := c.Out[0][at*rowBytes:][:rowBytes], x.at(c, position); index == graph.Padding {
				clear(row)
			} else {
				copy(row, c.In[0][(plane*length+int(index))*rowBytes:])
			}
			if position++; position == x.count {
				plane, position = plane+1, 0
			}
		}
	}))}, nil
}

func (t Target) oneHot(n *graph.Node) (*Kernel, error) {
	depth, dtype := n.Attrs.Int("depth"), n.Outputs[0].DType
	x, rowBytes, one := indicesOf(n), depth*dtype.Size(), tensor.Scalar(dtype, 1).Data
	return &Kernel{Name: "one_hot", Run: inTurn(x.check, t.spread(x.count, rowBytes+scalarWork, func(c *Call, p part) {
		clear(c.Out[0][p.begin*rowBytes : p.end*rowBytes])
		for position := p.begin; position < p.end; position++ {
			if index := x.at(c, position); index != graph.Padding {
				copy(c.Out[0][position*rowBytes+int(index)*len(one):], one)
			}
		}
	}))}, nil
}

// scatter gives each task the rows of one residue, so that repeated indices still combine in order.
func (t Target) scatter(n *graph.Node) (*Kernel, error) {
	table := n.Outputs[0]
	width := table.Shape[1:].Size()
	x, rowBytes := indicesOf(n), width*table.DType.Size()
	combine, tasks := t.rowCombiner(n.Attrs.Text("mode"), table.DType), t.tasks(x.count, width*scalarWork)
	return &Kernel{
		Name: "scatter", InPlace: func(_, input int) bool { return input == 0 },
		Run: inTurn(x.check, t.copyOperand(0, 0, table.Bytes()), t.spread(tasks, workPerTask, func(c *Call, p part) {
			for position := range x.count {
				if index := x.at(c, position); index != graph.Padding && int(index)%tasks == p.task {
					combine(c.Out[0][int(index)*rowBytes:][:rowBytes], c.In[2][position*rowBytes:][:rowBytes])
				}
			}
		})),
	}, nil
}

func (t Target) rowCombiner(mode string, dtype tensor.DType) func(row, update []byte) {
	switch {
	case mode == "update":
		return func(row, update []byte) { copy(row, update) }
	case mode == "add" && dtype == tensor.Float32:
		return t.addRow
	case mode == "add" && dtype.IsHalf():
		return func(row, update []byte) { t.addHalves(dtype, row, update) }
	case mode == "sub" && dtype == tensor.Float32:
		return subtractRow
	}
	combine := graph.ScatterModes[mode]
	return func(row, update []byte) {
		to, from := tensor.Tensor{DType: dtype, Data: row}, tensor.Tensor{DType: dtype, Data: update}
		for i := range len(row) / dtype.Size() {
			to.Set(i, combine(to.At(i), from.At(i)))
		}
	}
}

// addRow adds as many elements as row has.
func (t Target) addRow(row, update []byte) {
	to := tensor.View[float32](row)
	micro.For(t.Level).Add(micro.Floats(to, len(to)), micro.Floats(tensor.View[float32](update), len(to)), 1, len(to))
}

// addHalves is addRow for a 16-bit dtype.
func (t Target) addHalves(dtype tensor.DType, row, update []byte) {
	var floats [512]float32
	kernels, terms := micro.For(t.Level), micro.Floats(floats[:], 0)
	for start := 0; start < len(row); start += 2 * len(floats) {
		count := min(len(floats), (len(row)-start)/2)
		kernels.Copy(terms, micro.Matrix{Data: update[start:], DType: dtype}, 1, count)
		kernels.Finish(micro.Matrix{Data: row[start:], DType: dtype}, terms, 1, count, nil, true)
	}
}

func subtractRow(row, update []byte) {
	to := tensor.View[float32](row)
	for i, x := range tensor.View[float32](update)[:len(to)] {
		to[i] -= x
	}
}
