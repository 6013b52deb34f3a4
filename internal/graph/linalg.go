package graph

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

// MatrixError says that a matrix did not suit its op at run time.
type MatrixError struct {
	// Op is the op, or the gradient that it is a part of.
	Op string
	// Index is the matrix's place among Count, in row-major order of the leading axes.
	Index, Count int
	Cause        error
}

func (e *MatrixError) Error() string {
	if e.Count == 1 {
		return fmt.Sprintf("%s: the matrix %v", e.Op, e.Cause)
	}
	return fmt.Sprintf("%s: matrix %d of %d %v", e.Op, e.Index+1, e.Count, e.Cause)
}

// Problems is a node of linear algebra, as one problem for each position on its leading axes.
// They are independent, so a device can share them out, and needs float64 memory for only one at a time.
type Problems struct {
	// Count is 0 if the results are empty.
	Count int
	// Work is roughly the number of multiplications in one problem.
	Work int

	node    *Node
	routine routine
	batch   tensor.Shape
	inputs  []stack
	// sizes has one problem's elements in each input, in each result, and in the routine's own memory.
	sizes []int
}

// ProblemsOf returns the problems of an eigh, svd, qr, cholesky or solve node.
func ProblemsOf(n *Node) *Problems {
	p := &Problems{node: n, routine: routines[n.Op.Name]}
	if isIdle(n) {
		return p
	}
	for _, input := range n.Inputs {
		s := stackOf(input.Shape)
		p.batch, _ = tensor.Broadcast(p.batch, s.batch)
		p.inputs = append(p.inputs, s)
		p.sizes = append(p.sizes, s.rows*s.columns)
		p.Work += s.rows * s.columns * min(s.rows, s.columns)
	}
	p.Count = p.batch.Size()
	for _, output := range n.Outputs {
		p.sizes = append(p.sizes, output.Shape.Size()/p.Count)
	}
	p.sizes = append(p.sizes, p.routine.workspace(p.inputs[0].rows, p.inputs[0].columns))
	return p
}

// Memory returns the number of float64s that Solve needs.
func (p *Problems) Memory() int {
	total := 0
	for _, size := range p.sizes {
		total += size
	}
	return total
}

// Operands gives Solve access to a node's inputs and results, however they are stored. Offsets count elements.
type Operands interface {
	Load(input, offset int, to []float64)
	Store(output, offset int, from []float64)
}

// Solve computes the results of problems [begin, end). Calls that have their own memory may run at once.
func (p *Problems) Solve(ctx context.Context, begin, end int, operands Operands, memory []float64) error {
	const mostOperands = 4
	var parts [mostOperands + 1][]float64
	for i, size := range p.sizes {
		parts[i], memory = memory[:size:size], memory[size:]
	}
	inputs := len(p.inputs)
	for index := begin; index < end; index++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		one := problem{rows: p.inputs[0].rows, columns: p.inputs[0].columns, dtype: p.node.Inputs[0].DType, work: parts[len(p.sizes)-1]}
		copy(one.in[:], parts[:inputs])
		copy(one.out[:], parts[inputs:len(p.sizes)-1])
		for i, in := range one.in[:inputs] {
			operands.Load(i, p.source(i, index)*len(in), in)
		}
		if err := p.solve(one); err != nil {
			return p.failure(index, err)
		}
		for i, out := range one.out[:len(p.node.Outputs)] {
			operands.Store(i, index*len(out), out)
		}
	}
	return nil
}

// source returns which of an input's matrices broadcasts to a problem.
func (p *Problems) source(input, index int) int {
	source, stride := 0, 1
	own := p.inputs[input].batch
	for axis, length := range slices.Backward(own) {
		whole := p.batch[len(p.batch)-len(own)+axis]
		source += index % whole % length * stride
		index /= whole
		stride *= length
	}
	return source
}

// solve gives NaN for a matrix that is not finite, so that loss scaling and the diagnosis of a divergence work as for any op.
func (p *Problems) solve(one problem) error {
	isNotFinite := func(x float64) bool { return math.IsNaN(x) || math.IsInf(x, 0) }
	if !slices.ContainsFunc(one.in[0], isNotFinite) {
		return p.routine.run(one)
	}
	for _, out := range one.out {
		for i := range out {
			out[i] = math.NaN()
		}
	}
	return nil
}

func (p *Problems) failure(index int, cause error) error {
	op := p.node.Op.Name
	if p.node.GradientOf != nil {
		op = "the gradient of " + p.node.GradientOf.Name
	}
	return p.node.Failed(&MatrixError{Op: op, Index: index, Count: p.Count, Cause: cause})
}

// interpreted holds a node's operands as the reference kernels get them.
type interpreted struct{ in, out [][]float64 }

func (o interpreted) Load(input, offset int, to []float64)     { copy(to, o.in[input][offset:]) }
func (o interpreted) Store(output, offset int, from []float64) { copy(o.out[output][offset:], from) }

func interpretLinalg(ctx context.Context, n *Node, in, out [][]float64) error {
	p := ProblemsOf(n)
	return p.Solve(ctx, 0, p.Count, interpreted{in, out}, make([]float64, p.Memory()))
}
