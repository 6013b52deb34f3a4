package kernel

import (
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// rowMerger keeps in scratch the distinct indices, then for other types than float32 a float64 sum
// for each element of the result.
type rowMerger struct {
	indices
	target       Target
	values       *graph.Value
	width, tasks int
	distinct     []int64 // during a run
}

func (t Target) mergeRows(n *graph.Node) (*Kernel, error) {
	m := &rowMerger{target: t, indices: indicesOf(n), values: n.Inputs[1], width: n.Inputs[1].Shape[1:].Size()}
	work, scratch := typedWork+m.width*scalarWork, 8*m.count
	if m.values.DType != tensor.Float32 {
		scratch += 8 * m.count * m.width
	}
	m.tasks = t.tasks(m.count, work)
	zero := t.spread(m.values.Bytes(), 1, func(c *Call, p part) { clear(c.Out[1][p.begin:p.end]) })
	return &Kernel{Name: "merge_rows", ScratchBytes: scratch, Run: inTurn(m.check, m.sort, zero, t.spread(m.tasks, workPerTask, m.add))}, nil
}

func (m *rowMerger) sort(c *Call) error {
	m.distinct = tensor.View[int64](c.Scratch)[:0]
	for position := range m.count {
		if index := m.at(c, position); index != graph.Padding {
			m.distinct = append(m.distinct, index)
		}
	}
	slices.Sort(m.distinct)
	m.distinct = slices.Compact(m.distinct)
	out := typed(m.node.Outputs[0], c.Out[0])
	for place := range m.count {
		if place < len(m.distinct) {
			out.Set(place, float64(m.distinct[place]))
		} else {
			out.Set(place, graph.Padding)
		}
	}
	return nil
}

// add sums the rows of one task's share of the distinct indices.
func (m *rowMerger) add(c *Call, p part) {
	begin, end := p.task*len(m.distinct)/m.tasks, (p.task+1)*len(m.distinct)/m.tasks
	if begin == end {
		return
	}
	own, in, out := m.distinct[begin:end], typed(m.values, c.In[1]), typed(m.values, c.Out[1])
	var sums []float64
	if m.values.DType != tensor.Float32 {
		sums = tensor.View[float64](c.Scratch)[m.count:][begin*m.width : end*m.width]
		clear(sums)
	}
	for position := range m.count {
		index := m.at(c, position)
		if index < own[0] || index > own[len(own)-1] {
			continue
		}
		place, _ := slices.BinarySearch(own, index)
		if rowBytes := 4 * m.width; m.values.DType == tensor.Float32 {
			m.target.addRow(out.Data[(begin+place)*rowBytes:][:rowBytes], in.Data[position*rowBytes:])
			continue
		}
		for i := range m.width {
			sums[place*m.width+i] += in.At(position*m.width + i)
		}
	}
	for i, sum := range sums {
		out.Set(begin*m.width+i, sum)
	}
}
