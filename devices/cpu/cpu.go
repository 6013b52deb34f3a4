// Package cpu is the device that trains on this machine's cores.
//
// It merges a program's replicas into one graph, simplifies it, fuses it into kernels, orders
// those so that variables are updated in place, and packs their results into one arena. A run then
// calls the kernels in turn and allocates nothing. With the same thread count it gives the same bits.
package cpu

import (
	"errors"
	"fmt"
	"math/bits"
	"runtime"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/cpu/internal/kernel"
	"github.com/trainhost/trainhost/devices/cpu/internal/parallel"
	"github.com/trainhost/trainhost/devices/internal/merge"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/tensor/heap"
)

// maxThreads is far above the cores of any machine, and keeps a mistyped count from exhausting memory.
const maxThreads = 4096

var errClosed = errors.New("the cpu device is closed")

// Config holds a device's settings.
type Config struct {
	// Threads is how many threads share the work, up to 4096. 0 means one for each core.
	Threads int
	// Profile makes runs time each kernel, for their executable's Plan to report.
	Profile bool
	// Peers holds what Kernels returns on machines that must compute the same bits. The device uses what all of them have.
	Peers []string
}

type device struct {
	target    kernel.Target
	profile   bool
	pool      *parallel.Pool
	variables map[merge.Copy]memoryBlock
	// storedBytes is the size of the variables that lie in their callers' memory.
	storedBytes int
	// arena holds the scratch and the intermediate values of whichever executable runs.
	arena       memoryBlock
	arenaNumber int // counts the arenas so far, from 1
	executables map[*executable]bool
	closed      bool
}

// New returns a CPU device.
func New(config Config) (devices.Device, error) {
	set, err := isa.Common(config.Peers)
	if err != nil {
		return nil, err
	}
	threads := config.Threads
	if threads < 0 || threads > maxThreads {
		return nil, fmt.Errorf("cannot use %d threads: give 1 to %d, or 0 for all cores", threads, maxThreads)
	}
	if threads == 0 {
		threads = runtime.GOMAXPROCS(0)
	}
	return &device{
		target:  kernel.Target{Level: set.Level, Features: set.Features, Threads: threads},
		profile: config.Profile, pool: parallel.NewPool(threads),
		variables: map[merge.Copy]memoryBlock{}, arenaNumber: 1, executables: map[*executable]bool{},
	}, nil
}

// Kernels names the instruction set that a new device uses, such as "avx512+bf16+adders", "avx2" or "go". It is the best
// that the machine has, unless the environment variable TRAINHOST_CPU names another, or one of peers lacks a part of it.
func Kernels(peers ...string) (string, error) {
	set, err := isa.Common(peers)
	return set.String(), err
}

func (d *device) Name() string { return "cpu" }

// Prefetch does nothing, as a run reads its inputs from the same memory.
func (d *device) Prefetch(func() []devices.Feed) {}

func (d *device) Storage() devices.Storage { return devices.Shared }

// Write never moves a variable, so executables can keep its address.
func (d *device) Write(v *graph.Variable, copies []*tensor.Tensor) error {
	if d.closed {
		return errClosed
	}
	if v.Stored != 0 {
		return d.keep(v, copies[0])
	}
	for _, value := range copies {
		if !value.Type().Equal(v.Type) {
			return fmt.Errorf("variable %q is %v, not %v", v.Name, v.Type, value.Type())
		}
	}
	for replica, value := range copies {
		if which := merge.CopyOf(v, replica); which.Replica == replica {
			storage, err := d.allocated(which)
			if err != nil {
				return err
			}
			copy(storage, value.Data)
		}
	}
	return nil
}

func (d *device) Read(v *graph.Variable, replica int) (*tensor.Tensor, error) {
	view, err := d.View(v, replica)
	if err != nil {
		return nil, err
	}
	return view.Clone(), nil
}

func (d *device) View(v *graph.Variable, replica int) (*tensor.Tensor, error) {
	storage, err := d.written(merge.CopyOf(v, replica))
	if err != nil {
		return nil, err
	}
	view := &tensor.Tensor{DType: storedType(v).DType, Shape: v.Shape, Data: storage}
	if view.DType != v.DType {
		return view.Cast(v.DType), nil
	}
	return view, nil
}

func (d *device) Footprint(v *graph.Variable, replicas int) (stored, viewed float64) {
	if !v.Local {
		replicas = 1
	}
	if storedType(v).DType != v.DType {
		viewed = float64(v.Bytes())
	}
	return float64(replicas) * float64(storedType(v).Bytes()), viewed
}

func (d *device) written(which merge.Copy) ([]byte, error) {
	if d.closed {
		return nil, errClosed
	}
	block, found := d.variables[which]
	if !found {
		return nil, fmt.Errorf("variable %q has no value on replica %d", which.Variable.Name, which.Replica)
	}
	return block.bytes, nil
}

func (d *device) allocated(which merge.Copy) ([]byte, error) {
	if _, found := d.variables[which]; !found {
		block, err := allocateBlock(which.Variable.Bytes())
		if err != nil {
			return nil, fmt.Errorf("variable %q: %w", which.Variable.Name, err)
		}
		d.variables[which] = block
	}
	return d.variables[which].bytes, nil
}

// reserve makes the arena at least that large. What it held is lost.
func (d *device) reserve(bytes int) (err error) {
	if bytes <= len(d.arena.bytes) {
		return nil
	}
	// A small arena is on the heap, where each executable keeps the one that it last ran in alive. So there must be few.
	if bytes < minMappedBytes {
		bytes = 1 << bits.Len(uint(bytes))
	}
	if err = d.freeArena(); err == nil {
		heap.ReleaseBefore(bytes)
		d.arena, err = allocateBlock(bytes)
	}
	return err
}

func (d *device) freeArena() error {
	d.arenaNumber++
	return d.arena.free()
}

func (d *device) Close() error {
	d.pool.Close()
	err := d.freeArena()
	for e := range d.executables {
		err = errors.Join(err, e.Close())
	}
	for _, block := range d.variables {
		err = errors.Join(err, block.free())
	}
	heap.AddMapped(-d.storedBytes)
	d.variables, d.storedBytes, d.closed = nil, 0, true
	return err
}
