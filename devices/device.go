// Package devices says what a device is: something that stores variables and
// runs a program's replicas. Its sub-packages are the devices themselves.
//
// These types connect the host's own parts. They mention internal types, so
// other modules can choose a device but not implement one.
package devices

import (
	"context"
	"time"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Device holds the variables of one job. Neither it nor its executables are safe for concurrent use.
type Device interface {
	// Name is the device's name in a job file.
	Name() string
	// Storage says how it keeps a variable that is not Local.
	Storage() Storage
	// ReadsInPlace reports whether variables may have a Stored dtype.
	ReadsInPlace() bool
	// Write sets a variable from copies, one for each replica. For a variable that
	// is not Local they are all the same tensor. The device keeps none of them, unless the variable has a Stored dtype.
	// Then the tensor has that dtype, is written once, and must stay as it is until the device closes.
	Write(v *graph.Variable, copies []*tensor.Tensor) error
	// Read returns a new tensor with one replica's copy of a written variable.
	Read(v *graph.Variable, replica int) (*tensor.Tensor, error)
	// View is Read without the copy, where the device can do without one. The
	// tensor must not be modified, and is valid until the variable changes.
	View(v *graph.Variable, replica int) (*tensor.Tensor, error)
	// Footprint returns the bytes of the process's memory that a variable takes on that many replicas,
	// and those that one View of it takes besides. They are floats, whose sums cannot overflow.
	Footprint(v *graph.Variable, replicas int) (stored, viewed float64)
	// Compile prepares a program. It allocates no memory for the program's tensors,
	// and the variables need not be written until the first run.
	Compile(p Program) (Executable, error)
	// Prefetch lets a device with memory of its own copy inputs there while the next run computes. It may call upcoming once,
	// on another goroutine, and is done with it when that run returns. upcoming gives some of each replica's inputs for a later run,
	// or nil. A run that is fed the same memory under the same name uses the copy, so the memory must not change before that run,
	// unless a run with another Prefetch comes first. No result or error depends on it.
	Prefetch(upcoming func() []Feed)
	// Close releases the device's threads and memory, and those of its executables.
	Close() error
}

// Storage is how a device keeps a variable that is the same on all replicas.
type Storage string

const (
	// Shared is one copy, which all replicas read.
	Shared Storage = "shared"
	// Copied is a whole copy for each replica.
	Copied Storage = "copied"
	// Placed is like Copied, but a variable that has Parts lies only on the replicas that they name. The others ignore Parts.
	Placed Storage = "placed"
)

// Program is one step on all replicas.
type Program struct {
	// Replicas holds each replica's graph; replicas with equal shards share one.
	// All have the same collectives in the same order, the same number of outputs,
	// and the same updates of variables that are not Local.
	Replicas []*graph.Graph
	// Recompute, from 0 to 1, asks that this share of the activations be computed again for the backward pass, instead of being kept.
	// It changes no result, and no collective or host call. A device may ignore it.
	Recompute float64
}

// Feed maps the names of a graph's inputs to tensors of exactly their types. An
// input that is not per-replica has the same value in every replica's feed.
type Feed map[string]*tensor.Tensor

// Executable is a compiled program.
type Executable interface {
	// Run takes a feed for each replica, updates the variables, and returns each
	// replica's outputs. The feeds are only read. The outputs are valid until the
	// next run on the same device. After an error the variables may be partly updated.
	Run(ctx context.Context, feeds []Feed) ([][]*tensor.Tensor, error)
	// Plan describes what Run does.
	Plan() Plan
	// Close releases the program's code and memory. It must not run afterwards.
	Close() error
}

// Plan is a device's account of a compiled program.
type Plan struct {
	// Kernels are in the order in which they run. Those of a body follow the kernel of its scan, while or if, once.
	Kernels []Kernel
	// ActivationBytes is the memory for the tensors between kernels, in bodies too.
	ActivationBytes int
	// OutputBytes is the part of ActivationBytes that the executable keeps to itself. It shares the rest with the others.
	OutputBytes int
	// ScratchBytes is the working memory inside kernels.
	ScratchBytes int
	// RecomputedBytes is the size of the activations that are computed twice.
	RecomputedBytes int
	// Rounding is empty on a device that rounds a mirrored value alike in every program. On any other it stands for all that
	// decides the rounding, so that two processes for which it is equal get the same bits from the same operands.
	Rounding string
}

// Kernel is one unit of work in a plan.
type Kernel struct {
	// Name says what runs, such as "conv 3x3 avx2" or "loop".
	Name string
	// Ops lists the ops that were fused into the kernel.
	Ops []string
	// Origins lists, without repeats, where those ops came from.
	Origins []graph.Origin
	// Shape is the extent of the kernel's work.
	Shape tensor.Shape
	// Depth is the number of bodies around the kernel. Where that is not 0, Turns is the most times that one run calls it.
	Depth int
	Turns float64
	// Calls and Elapsed are the kernel's calls and their time in all runs so far, on a device that
	// was asked to profile. The time of a body goes to the body's own kernels.
	Calls   int64
	Elapsed time.Duration
}
