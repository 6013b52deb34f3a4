package cpu

import (
	"context"

	"github.com/trainhost/trainhost/devices/cpu/internal/kernel"
)

func (b *body) runScan(c *kernel.Call) error {
	b.enter(c)
	sequences := c.In[len(b.carries):]
	stacked := c.Out[len(b.carries):]
	for turn := range b.turns {
		for i, p := range b.sequences {
			slice := b.sliceOf(sequences[i], turn)
			if b.share.Split[len(b.carries)+i] {
				slice = b.ownRows(slice)
			}
			p.pointAt(slice)
		}
		for i, p := range b.outputs {
			p.pointAt(b.ownRows(b.sliceOf(stacked[i], turn)))
		}
		b.pointAtHistories(c, turn)
		if err := b.turn(c.Context); err != nil {
			return err
		}
	}
	b.leave(c)
	return nil
}

func (b *body) runWhile(c *kernel.Call) error {
	b.enter(c)
	condition := b.carries[0].current
	for turn := 0; turn < b.turns && isTrue(condition.memory); turn++ {
		if err := b.turn(c.Context); err != nil {
			return err
		}
	}
	b.leave(c)
	return nil
}

func (b *body) runIf(c *kernel.Call) error {
	if !isTrue(c.In[0]) {
		for _, result := range c.Out {
			clear(result)
		}
		return nil
	}
	b.enter(c)
	for i, output := range b.outputs {
		output.pointAt(c.Out[i])
	}
	return b.run(c.Context)
}

func isTrue(scalar []byte) bool { return scalar[0] != 0 }

// enter does what a call needs once, before its first turn. The carries start out in the loop's own results.
func (b *body) enter(c *kernel.Call) {
	for i, carry := range b.carries {
		move(b.ownRows(c.Out[i]), b.ownRows(c.In[i]))
		carry.current.pointAt(b.ownRows(c.Out[i]))
		if carry.spare != nil {
			carry.next.pointAt(carry.spareMemory)
		}
	}
	invariants := c.In[len(b.carries)+len(b.sequences):]
	for i, invariant := range b.invariants {
		invariant.pointAt(invariants[i])
	}
}

// sliceOf returns the part of a sequence or a stack that belongs to a turn.
func (b *body) sliceOf(sequence []byte, turn int) []byte {
	position := turn
	if b.reverse {
		position = b.turns - 1 - turn
	}
	bytes := len(sequence) / b.turns
	return sequence[position*bytes:][:bytes]
}

// ownRows returns the part of a carry or a slice that belongs to the body's lane.
func (b *body) ownRows(memory []byte) []byte {
	rowBytes := len(memory) / b.share.Rows
	return memory[b.share.Begin*rowBytes : b.share.End*rowBytes]
}

// pointAtHistories prepares the carries that live in a stack. The first turn moves them there, and the last writes the loop's result.
func (b *body) pointAtHistories(c *kernel.Call, turn int) {
	for i, carry := range b.carries {
		if carry.history < 0 {
			continue
		}
		stack := c.Out[len(b.carries)+carry.history]
		if turn == 0 {
			first := b.ownRows(b.sliceOf(stack, turn))
			move(first, carry.current.memory)
			carry.current.pointAt(first)
		}
		if turn == b.turns-1 {
			carry.next.pointAt(b.ownRows(c.Out[i]))
		} else {
			carry.next.pointAt(b.ownRows(b.sliceOf(stack, turn+1)))
		}
	}
}

// turn runs the body once, and hands the carries on.
func (b *body) turn(ctx context.Context) error {
	if err := ctx.Err(); err != nil { // run asks only before a kernel, and a body may have none
		return err
	}
	if err := b.run(ctx); err != nil {
		return err
	}
	for _, carry := range b.carries {
		if carry.next == carry.current {
			continue
		}
		old := carry.current.memory
		carry.current.pointAt(carry.next.memory)
		if carry.spare != nil {
			carry.next.pointAt(old)
		}
	}
	return nil
}

// leave brings the carries that ended elsewhere into the loop's results.
func (b *body) leave(c *kernel.Call) {
	for i, carry := range b.carries {
		move(b.ownRows(c.Out[i]), carry.current.memory)
	}
}

// move copies, unless the value is in its place already.
func move(to, from []byte) {
	if len(to) > 0 && &to[0] != &from[0] {
		copy(to, from)
	}
}
