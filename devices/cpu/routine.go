package cpu

import (
	"context"
	"time"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/cpu/internal/kernel"
)

// routine is a compiled graph: a whole program, or the body of a scan, a while or an if.
type routine struct {
	steps []*step // in the order in which they run
	// activationBytes is the size of the routine's part of the arena, which holds the parts of the bodies in it.
	activationBytes int
	scratchBytes    int
	clock           *stopwatch // the executable's
}

// step is a kernel with its operands.
type step struct {
	kernel      *kernel.Kernel
	description devices.Kernel
	in, out     []operand
	call        kernel.Call
	// body is set for a scan, a while, an if or a chain.
	body *lanes
}

// operand is a stretch of a buffer.
type operand struct {
	buffer        *buffer
	offset, bytes int
}

func whole(b *buffer) operand { return operand{buffer: b, bytes: b.bytes} }

func (o operand) in(memory []byte) []byte { return memory[o.offset:][:o.bytes:o.bytes] }

// port is memory whose place changes after the steps are bound: a feed with each run, a body's operand with each turn.
type port struct {
	memory []byte
	uses   []use
}

// use is an operand that lies in a port, and the slot of its kernel's call.
type use struct {
	operand
	slot *[]byte
}

// port returns the port that a buffer lies in, or nil.
func (b *buffer) port() *port {
	if b.storage == nil {
		return nil
	}
	return b.storage.port
}

func (p *port) pointAt(memory []byte) {
	p.memory = memory
	for _, u := range p.uses {
		*u.slot = u.in(memory)
	}
}

// inPlace reports whether an output may be the very memory of read.
func (s *step) inPlace(output int, read *buffer) bool {
	for i, in := range s.in {
		if in.buffer == read && (in != whole(read) || s.kernel.InPlace == nil || !s.kernel.InPlace(output, i)) {
			return false
		}
	}
	return true
}

// bind points the steps at their memory, but for that in ports.
func (r *routine) bind(arena, scratch []byte) {
	locate := func(slots [][]byte, operands []operand) {
		for i, o := range operands {
			outside := o.buffer.storage
			if outside == nil {
				slots[i] = o.in(arena[o.buffer.offset:])
			} else if outside.port == nil {
				slots[i] = o.in(outside.data)
			}
		}
	}
	for _, s := range r.steps {
		locate(s.call.In, s.in)
		locate(s.call.Out, s.out)
		s.call.Scratch = scratch[:r.scratchBytes]
		if s.body != nil {
			s.body.bind(arena[s.body.workspace.offset:], scratch)
		}
	}
}

func (r *routine) run(ctx context.Context) error {
	for _, s := range r.steps {
		if err := ctx.Err(); err != nil {
			return err
		}
		s.call.Context = ctx
		if err := s.kernel.Run(&s.call); err != nil {
			return err
		}
		if r.clock != nil {
			s.description.Calls++
			s.description.Elapsed += r.clock.lap()
		}
	}
	return nil
}

// describe appends the kernels of a routine that lies in depth bodies and runs up to turns times.
func (r *routine) describe(kernels []devices.Kernel, depth int, turns float64) []devices.Kernel {
	for _, s := range r.steps {
		description := s.description
		if depth > 0 {
			description.Depth = depth
			description.Turns = turns
		}
		if s.body == nil {
			kernels = append(kernels, description)
			continue
		}
		description.Elapsed += s.body.packingTime
		first := s.body.all[0]
		kernels = first.describe(append(kernels, description), depth+1, turns*float64(first.turns))
	}
	return kernels
}

// stopwatch divides a run's time among its kernels. All routines of a program share one, so no time counts twice.
type stopwatch struct {
	start   time.Time
	counted time.Duration
}

// lap returns the time since the last lap.
func (w *stopwatch) lap() time.Duration {
	lap := time.Since(w.start) - w.counted
	w.counted += lap
	return lap
}
