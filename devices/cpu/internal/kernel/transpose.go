package kernel

import (
	"slices"

	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// transposeTile is how many rows of the result are written together, to use whole lines of the input.
const transposeTile = 16

// transposition is a permutation as planes of a result whose columns are adjacent in the output, and
// whose rows are adjacent in the input.
type transposition struct {
	kernels                       micro.Kernels
	planes, inStrides, outStrides []int // of the axes that are neither
	rows, columns                 int
	inColumn, outRow              int // strides
}

// joinedAxes returns the result's axes with their strides in the input, joined where both agree.
func joinedAxes(n *graph.Node) (shape tensor.Shape, strides []int) {
	in := n.Inputs[0].Shape
	inStrides := in.Strides()
	for _, axis := range n.Attrs.Ints("permutation") {
		switch last := len(shape) - 1; {
		case in[axis] == 1:
		case last >= 0 && strides[last] == in[axis]*inStrides[axis]:
			shape[last], strides[last] = shape[last]*in[axis], inStrides[axis]
		default:
			shape, strides = append(shape, in[axis]), append(strides, inStrides[axis])
		}
	}
	return shape, strides
}

func (t Target) transpose(n *graph.Node) (*Kernel, error) {
	shape, strides := joinedAxes(n)
	size, last, row := n.Outputs[0].DType.Size(), len(shape)-1, slices.Index(strides, 1)
	if row == last {
		runBytes := shape[last] * size
		return &Kernel{Name: "transpose", Run: t.spread(shape[:last].Size(), runBytes+scalarWork, func(c *Call, p part) {
			var from walk
			from.start(shape[:last], strides[:last], p.begin)
			for run := p.begin; run < p.end; run++ {
				copy(c.Out[0][run*runBytes:][:runBytes], c.In[0][from.next()*size:])
			}
		})}, nil
	}
	others := func(values []int) []int { return slices.Concat(values[:row], values[row+1:last]) }
	plan := &transposition{
		kernels: micro.For(t.Level), planes: others(shape), inStrides: others(strides), outStrides: others(shape.Strides()),
		rows: shape[row], columns: shape[last], inColumn: strides[last], outRow: shape.Strides()[row],
	}
	move := map[int]bandMover{1: moveBand[uint8], 2: moveBand[uint16], 4: moveBand[uint32], 8: moveBand[uint64]}[size]
	if n.Outputs[0].DType == tensor.Float32 {
		move = moveFloatBand
	}
	bands := tensor.Shape(plan.planes).Size() * plan.bands()
	return &Kernel{Name: "transpose", Run: t.spread(bands, shape.Size()/bands*scalarWork, func(c *Call, p part) {
		var from, to walk
		for band := p.begin; band < p.end; band++ {
			plane, row := band/plan.bands(), band%plan.bands()*transposeTile
			from.start(plan.planes, plan.inStrides, plane)
			to.start(plan.planes, plan.outStrides, plane)
			move(plan, c.Out[0][(to.offset+row*plan.outRow)*size:], c.In[0][(from.offset+row)*size:], min(transposeTile, plan.rows-row))
		}
	})}, nil
}

// bands returns how many tiles of rows a plane has.
func (t *transposition) bands() int { return (t.rows + transposeTile - 1) / transposeTile }

// bandMover writes a few whole rows of the result.
type bandMover func(t *transposition, out, in []byte, rows int)

func moveFloatBand(t *transposition, out, in []byte, rows int) {
	t.kernels.Transpose(micro.Floats(tensor.View[float32](out), t.outRow), micro.Floats(tensor.View[float32](in), t.inColumn), t.columns, rows)
}

func moveBand[T tensor.Element](t *transposition, out, in []byte, rows int) {
	to, from := tensor.View[T](out), tensor.View[T](in)
	for column := 0; column < t.columns; column += transposeTile {
		for row := range rows {
			line := to[row*t.outRow:][column:min(column+transposeTile, t.columns)]
			for i := range line {
				line[i] = from[row+(column+i)*t.inColumn]
			}
		}
	}
}
