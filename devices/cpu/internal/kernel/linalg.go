package kernel

import (
	"cmp"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// linalg shares a node's matrices among the threads. Each has its float64 copies and LAPACK's workspace in scratch memory.
func (t Target) linalg(n *graph.Node) (*Kernel, error) {
	problems := graph.ProblemsOf(n)
	memory := wholeLines(8*problems.Memory()) / 8
	operands := &matrixOperands{node: n}
	failures := make([]error, t.Threads)
	shares := t.spreader(problems.Count, min(problems.Work, workPerTask)*typedWork, func(c *Call, p part) {
		own := tensor.View[float64](c.Scratch)[p.task*memory:]
		failures[p.task] = problems.Solve(c.Context, p.begin, p.end, operands, own)
	})
	return &Kernel{Name: n.Op.Name, ScratchBytes: 8 * memory * shares.tasks, Run: func(c *Call) error {
		operands.call = c
		err := shares.run(c)
		return cmp.Or(err, cmp.Or(failures...))
	}}, nil
}

// matrixOperands implements graph.Operands on the buffers of a call.
type matrixOperands struct {
	node *graph.Node
	call *Call
}

func (o *matrixOperands) Load(input, offset int, to []float64) {
	from := elementsOf(o.node.Inputs[input], o.call.In[input])
	for i := range to {
		to[i] = from.at(offset + i)
	}
}

func (o *matrixOperands) Store(output, offset int, from []float64) {
	to := elementsOf(o.node.Outputs[output], o.call.Out[output])
	for i, x := range from {
		to.set(offset+i, x)
	}
}
