// Package kernel turns a group of nodes into code that runs over raw buffers. Start with Target.New, which chooses a group's
// kernel. Element-wise ops and reductions go on to package loop, and matrix products and convolutions to package product.
package kernel

import (
	"context"
	"fmt"

	"github.com/trainhost/trainhost/devices/cpu/internal/fuse"
	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop"
	"github.com/trainhost/trainhost/devices/cpu/internal/parallel"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Kernel is compiled work. It serves one call at a time.
type Kernel struct {
	Name         string
	ScratchBytes int
	// Run allocates nothing unless it fails.
	Run func(*Call) error
	// InPlace, if set, reports whether an output may be the very memory of an input of its size.
	InPlace func(output, input int) bool

	loops   []generated
	release func() // of other code
	stages  stages // of the kernels that can be twins
}

// generated is a loop or a chain, whose code must be released.
type generated interface {
	ScratchBytes() int
	Close()
}

// Call is the memory for one run, in the order of the group's inputs and outputs.
type Call struct {
	Context context.Context
	Pool    *parallel.Pool
	In, Out [][]byte
	Scratch []byte // starts on a cache line, and may be longer than the kernel needs
}

// Target is the machine that kernels are made for.
type Target struct {
	Level    isa.Level
	Features isa.Features
	Threads  int
	// Plans, if set, is shared by kernels that never run at once.
	Plans Plans
}

// Close releases the kernel's code.
func (k *Kernel) Close() {
	for _, l := range k.loops {
		l.Close()
	}
	if k.release != nil {
		k.release()
	}
}

var singles = map[string]func(Target, *graph.Node) (*Kernel, error){
	"dot": Target.batchedDot, "attention": Target.attention,
	"max_pool": Target.pool, "max_pool_grad": Target.pool, "avg_pool": Target.pool, "avg_pool_grad": Target.pool,
	"transpose": Target.transpose, "slice": Target.slice, "concat": Target.concat,
	"gather": Target.gather, "scatter": Target.scatter, "one_hot": Target.oneHot, "merge_rows": Target.mergeRows,
	"argmax":  Target.argmax,
	"reverse": Target.reverse, "cumsum": Target.cumsum, "sort_order": Target.sortOrder,
	"gather_along": Target.gatherAlong, "scatter_along": Target.scatterAlong,
	"dynamic_slice": Target.dynamicSlice, "dynamic_update_slice": Target.dynamicUpdateSlice,
	"iota": Target.iota, "noise": Target.noise, "host_call": Target.hostCall,
	// Floats never come here with these ops, as loops take them.
	"sum": Target.plainReduction, "max": Target.plainReduction, "min": Target.plainReduction,
	"broadcast_to": Target.plainElementwise,
}

// New returns the kernel of a group.
func (t Target) New(g *fuse.Group) (*Kernel, error) {
	switch n := g.Nodes[0]; {
	case g.Kind == fuse.Loop:
		return t.loop(g.Loop)
	case g.Kind == fuse.Chain:
		return t.chain(g.Chain)
	case g.Kind == fuse.Pipeline:
		return t.pipeline(g)
	case g.Kind == fuse.Twins:
		return t.twins(g)
	case g.Kind != fuse.Single:
		return t.products(g)
	case n.Op.Elementwise:
		return t.plainElementwise(n)
	case n.Op.OnHost:
		return t.linalg(n)
	case singles[n.Op.Name] != nil:
		return singles[n.Op.Name](t, n)
	default:
		return nil, fmt.Errorf("the cpu device has no kernel for op %s", n.Op.Name)
	}
}

func (t Target) loop(spec loop.Spec) (*Kernel, error) {
	l, err := loop.Compile(spec, t.Level, t.Threads)
	if err != nil {
		return nil, err
	}
	return &Kernel{
		Name: "loop", ScratchBytes: l.ScratchBytes(), loops: []generated{l},
		Run: func(c *Call) error { return l.Run(c.Pool, c.In, c.Out, c.Scratch) },
		stages: stages{
			tasks: l.Tasks(), begin: func(c *Call) error { return l.Begin(c.In, c.Out, c.Scratch) },
			do: l.RunTask, finish: func() error { l.Finish(); return nil },
		},
		InPlace: spec.InPlace,
	}, nil
}

func (t Target) chain(spec loop.ChainSpec) (*Kernel, error) {
	c, err := loop.CompileChain(spec, t.Level, t.Threads)
	if err != nil {
		return nil, err
	}
	return &Kernel{
		Name: "rows", ScratchBytes: c.ScratchBytes(), loops: []generated{c}, InPlace: c.InPlace,
		Run: func(call *Call) error { return c.Run(call.Pool, call.In, call.Out, call.Scratch) },
		stages: stages{
			tasks: c.Tasks(), begin: func(call *Call) error { return c.Begin(call.In, call.Out, call.Scratch) },
			do: c.RunTask, finish: func() error { c.Finish(); return nil },
		},
	}, nil
}

// split views shape as [outer, length, inner] around axis.
func split(shape tensor.Shape, axis int) (outer, length, inner int) {
	return shape[:axis].Size(), shape[axis], shape[axis+1:].Size()
}

// typed views a buffer for slow access to elements of any type.
func typed(v *graph.Value, data []byte) tensor.Tensor {
	return tensor.Tensor{DType: v.DType, Data: data}
}

// wholeLines rounds a size up, so that what follows it in scratch memory starts on a cache line.
func wholeLines(bytes int) int { return (bytes + 63) &^ 63 }

// evenSpacing returns the size of so many equal parts of a call's scratch memory. All kernels get as much, so a thread
// that keeps to such a part finds its lines in its own cache, and does not have to take them from another core's.
func evenSpacing(scratch []byte, parts int) int { return len(scratch) / parts &^ 63 }
