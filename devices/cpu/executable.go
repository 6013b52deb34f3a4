package cpu

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/cpu/internal/kernel"
	"github.com/trainhost/trainhost/devices/internal/merge"
	"github.com/trainhost/trainhost/internal/tensor"
)

type executable struct {
	program  routine
	device   *device
	replicas int
	kernels  []*kernel.Kernel // those with code to release, in bodies too
	plans    kernel.Plans
	inputs   []*input
	outputs  []*tensor.Tensor
	results  [][]*tensor.Tensor // the outputs by replica
	storages []*storage

	// clock is nil unless the device profiles.
	clock *stopwatch

	outputBytes, recomputedBytes int
	tableEntries                 float64 // of the convolutions compiled so far
	// boundTo is the number of the arena that the steps' calls point into, or 0 before the first run.
	boundTo int
}

// storage is memory outside the arena: a literal, a port, an output, a variable, or a host function's.
type storage struct {
	data     []byte
	lent     func() []byte
	port     *port
	output   *tensor.Tensor
	variable merge.Copy
	read     bool // the variable's old value is needed
}

// input is a fed tensor, which kernels read where it is.
type input struct {
	tensor.Type
	name    string
	replica int
	port
}

func (e *executable) Plan() devices.Plan {
	return devices.Plan{
		Kernels:         e.program.describe(nil, 0, 1),
		ActivationBytes: e.program.activationBytes + e.outputBytes,
		OutputBytes:     e.outputBytes,
		ScratchBytes:    e.program.scratchBytes,
		RecomputedBytes: e.recomputedBytes,
	}
}

// Close also frees an arena that was made to this executable's size, so that the arena does not outlast the need for it.
func (e *executable) Close() error {
	d := e.device
	for _, k := range e.kernels {
		k.Close()
	}
	e.kernels = nil
	delete(d.executables, e)
	if e.boundTo == d.arenaNumber && len(d.arena.bytes) == e.program.activationBytes+e.program.scratchBytes {
		return d.freeArena()
	}
	return nil
}

func (e *executable) Run(ctx context.Context, feeds []devices.Feed) (_ [][]*tensor.Tensor, err error) {
	if e.device.storedBytes > 0 {
		defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
		defer func() {
			if cause := recover(); cause != nil {
				err = e.device.explainFault(cause)
			}
		}()
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if err := e.bind(); err != nil {
		return nil, err
	}
	if err := e.feed(feeds); err != nil {
		return nil, err
	}
	if e.clock != nil {
		*e.clock = stopwatch{start: time.Now()}
	}
	if err := e.program.run(ctx); err != nil {
		return nil, err
	}
	return e.results, nil
}

func (e *executable) feed(feeds []devices.Feed) error {
	if len(feeds) != e.replicas {
		return fmt.Errorf("the program has %d replicas, but got %d feeds", e.replicas, len(feeds))
	}
	for _, in := range e.inputs {
		fed := feeds[in.replica][in.name]
		if fed == nil || !fed.Type().Equal(in.Type) || len(fed.Data) < in.Bytes() {
			return fmt.Errorf("input %q needs a tensor of type %v", in.name, in.Type)
		}
		in.pointAt(fed.Data)
	}
	return nil
}

// bind points the steps at their memory, on the first run and after the arena has moved.
func (e *executable) bind() error {
	d := e.device
	if d.closed {
		return errClosed
	}
	if e.boundTo == d.arenaNumber {
		return nil
	}
	if err := e.resolveStorage(); err != nil {
		return err
	}
	if err := d.reserve(e.program.activationBytes + e.program.scratchBytes); err != nil {
		return err
	}
	if d.profile { // or the first kernels to use the memory would be charged for its page faults
		clear(d.arena.bytes)
	}
	e.program.bind(d.arena.bytes, d.arena.bytes[e.program.activationBytes:])
	e.boundTo = d.arenaNumber
	return nil
}

// resolveStorage finds or allocates the memory of each storage but the ports.
func (e *executable) resolveStorage() (err error) {
	for _, s := range e.storages {
		switch {
		case s.data != nil:
		case s.lent != nil:
			s.data = s.lent()
		case s.output != nil:
			s.data = tensor.AlignedBytes(s.output.Type().Bytes())
			s.output.Data = s.data
		case s.read:
			s.data, err = e.device.written(s.variable)
		case s.variable.Variable != nil:
			s.data, err = e.device.allocated(s.variable)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
