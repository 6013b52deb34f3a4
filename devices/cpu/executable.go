package cpu

import (
	"context"
	"fmt"
	"time"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/cpu/internal/kernel"
	"github.com/trainhost/trainhost/devices/internal/merge"
	"github.com/trainhost/trainhost/internal/tensor"
)

type executable struct {
	device   *device
	replicas int
	kernels  []*kernel.Kernel // those with code to release
	steps    []*step
	inputs   []*input
	outputs  []*tensor.Tensor
	results  [][]*tensor.Tensor // the outputs by replica
	storages []*storage

	activationBytes, outputBytes, scratchBytes int
	// boundTo is the number of the arena that the steps' calls point into, or 0 before the first run.
	boundTo int
}

// step is a kernel with its operands.
type step struct {
	kernel      *kernel.Kernel
	description devices.Kernel
	in, out     []operand
	call        kernel.Call
}

// operand is a stretch of a buffer.
type operand struct {
	buffer        *buffer
	offset, bytes int
}

// storage is memory outside the arena: a literal, an input, an output, a variable, or a host function's.
type storage struct {
	data     []byte
	lent     func() []byte
	input    *input
	output   *tensor.Tensor
	variable merge.Copy
	read     bool // the variable's old value is needed
}

// input is a fed tensor, which kernels read where it is.
type input struct {
	tensor.Type
	name    string
	replica int
	uses    []use
}

type use struct {
	operand
	slot *[]byte
}

func whole(b *buffer) operand { return operand{buffer: b, bytes: b.bytes} }

func (o operand) in(memory []byte) []byte { return memory[o.offset:][:o.bytes:o.bytes] }

// inPlace reports whether an output may be the very memory of read.
func (s *step) inPlace(output int, read *buffer) bool {
	for i, in := range s.in {
		if in.buffer == read && (in != whole(read) || s.kernel.InPlace == nil || !s.kernel.InPlace(output, i)) {
			return false
		}
	}
	return true
}

func (e *executable) Plan() devices.Plan {
	plan := devices.Plan{ActivationBytes: e.activationBytes + e.outputBytes, OutputBytes: e.outputBytes, ScratchBytes: e.scratchBytes}
	for _, s := range e.steps {
		plan.Kernels = append(plan.Kernels, s.description)
	}
	return plan
}

// Close also frees an arena that was made to this executable's size, so that the arena does not outlast the need for it.
func (e *executable) Close() error {
	d := e.device
	for _, k := range e.kernels {
		k.Close()
	}
	e.kernels = nil
	delete(d.executables, e)
	if e.boundTo == d.arenaNumber && len(d.arena.bytes) == e.activationBytes+e.scratchBytes {
		return d.freeArena()
	}
	return nil
}

func (e *executable) Run(ctx context.Context, feeds []devices.Feed) ([][]*tensor.Tensor, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if err := e.bind(); err != nil {
		return nil, err
	}
	if err := e.feed(feeds); err != nil {
		return nil, err
	}
	start, earlier := time.Now(), time.Duration(0)
	for _, s := range e.steps {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		s.call.Context = ctx
		if err := s.kernel.Run(&s.call); err != nil {
			return nil, err
		}
		if e.device.profile {
			now := time.Since(start)
			s.description.Elapsed, earlier = s.description.Elapsed+now-earlier, now
		}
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
		for _, u := range in.uses {
			*u.slot = u.in(fed.Data)
		}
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
	if err := d.reserve(e.activationBytes + e.scratchBytes); err != nil {
		return err
	}
	if d.profile { // or the first kernels to use the memory would be charged for its page faults
		clear(d.arena.bytes)
	}
	locate := func(slots [][]byte, operands []operand) {
		for i, o := range operands {
			outside := o.buffer.storage
			if outside == nil {
				slots[i] = o.in(d.arena.bytes[o.buffer.offset:])
			} else if outside.input == nil {
				slots[i] = o.in(outside.data)
			}
		}
	}
	for _, s := range e.steps {
		locate(s.call.In, s.in)
		locate(s.call.Out, s.out)
		s.call.Scratch = d.arena.bytes[e.activationBytes:][:s.kernel.ScratchBytes]
	}
	e.boundTo = d.arenaNumber
	return nil
}

// resolveStorage finds or allocates the memory of each storage but the inputs, which come with every run.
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
