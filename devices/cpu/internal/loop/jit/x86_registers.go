package jit

import (
	"cmp"
	"slices"

	"github.com/trainhost/trainhost/devices/cpu/internal/loop/vector"
)

const (
	noValue vector.Value = -1
	// minWorking registers hold any instruction's arguments and its result.
	minWorking = 5
)

// place is where a value is. One that outlives its stage is pinned to a register for the whole
// function, or else written to the frame when it is made.
type place struct {
	register vectorReg // temporary, which never holds a value, for none
	offset   int       // of its slot in the frame; 0 for none yet
	saved    bool      // the slot holds it
	outlives bool
	pinned   bool
	uses     []int // the positions in the current stage that have yet to read it
}

// allocator assigns vector registers while a stage is emitted. When they run out, it spills the
// value whose next use is the furthest.
type allocator struct {
	g          *generator
	places     []place
	holders    []vector.Value // of the registers that are not pinned, by number
	position   int
	frameBytes int
}

func newAllocator(g *generator, frameBytes int) *allocator {
	size := g.width.Bytes()
	a := &allocator{g: g, places: make([]place, len(g.Instrs)), frameBytes: (frameBytes + size - 1) / size * size}
	worth := make([]int, len(g.Instrs))
	var lasting []vector.Value
	for i := range g.Instrs {
		in := &g.Instrs[i]
		for _, arg := range in.Arguments() {
			if g.Instrs[arg].Stage == in.Stage {
				continue
			}
			if !a.places[arg].outlives {
				a.places[arg].outlives, lasting = true, append(lasting, arg)
			}
			worth[arg] += useWorth(in)
		}
	}
	slices.SortStableFunc(lasting, func(x, y vector.Value) int { return cmp.Compare(worth[y], worth[x]) })

	registers := g.width.Registers()
	// One more than the inner loop's own values leaves room to fetch one that is not pinned.
	working := max(minWorking, vector.Pressure(g.Instrs, vector.Groups)+1, vector.Pressure(g.Instrs, vector.Columns)+1)
	for _, v := range lasting {
		if registers-1 <= working {
			break
		}
		registers--
		a.places[v].pinned, a.places[v].register = true, vectorReg(registers)
	}
	a.holders = slices.Repeat([]vector.Value{noValue}, registers)
	return a
}

// useWorth is what it saves to have an argument of in ready in a register.
func useWorth(in *vector.Instr) int {
	switch {
	case in.Op == vector.Assign:
		return 1000 // in memory, a running total waits for its own store
	case in.Stage == vector.Groups, in.Stage == vector.Columns:
		return 10
	}
	return 1
}

// begin starts a stage. Only pinned registers hold anything between stages.
func (a *allocator) begin(stage []vector.Value) {
	a.position = 0
	for position, v := range stage {
		a.places[v].saved = false
		for _, arg := range a.g.Instrs[v].Arguments() {
			a.places[arg].uses = append(a.places[arg].uses, position)
		}
	}
}

// retire ends the current instruction, which made v.
func (a *allocator) retire(v vector.Value) {
	if p := &a.places[v]; p.outlives && !p.pinned {
		a.save(v)
	}
	for _, arg := range a.g.Instrs[v].Arguments() {
		a.places[arg].uses = a.places[arg].uses[1:]
		a.releaseIfDead(arg)
	}
	a.releaseIfDead(v)
	a.position++
}

func (a *allocator) releaseIfDead(v vector.Value) {
	if p := &a.places[v]; len(p.uses) == 0 && !p.pinned && p.register != temporary {
		a.holders[p.register], p.register = noValue, temporary
	}
}

func (a *allocator) inRegister(v vector.Value) bool { return a.places[v].register != temporary }

// operand returns where v is, in a register or in the frame.
func (a *allocator) operand(v vector.Value) x86Operand {
	if a.inRegister(v) {
		return a.places[v].register.Direct()
	}
	return frame.At(a.places[v].offset)
}

// register returns a register that holds v, an argument of the current instruction.
func (a *allocator) register(v vector.Value) vectorReg {
	if !a.inRegister(v) {
		slot := a.operand(v)
		a.g.move(a.hold(v, a.take()), slot)
	}
	return a.places[v].register
}

// expendable reports whether the current instruction may overwrite the register of its argument.
func (a *allocator) expendable(v vector.Value) bool {
	p := &a.places[v]
	return !p.pinned && p.uses[len(p.uses)-1] == a.position
}

// result returns a register for v, which the current instruction makes. It may be an argument's,
// so ask for those first, and write it last.
func (a *allocator) result(v vector.Value) vectorReg {
	for _, arg := range a.g.Instrs[v].Arguments() {
		if a.inRegister(arg) && a.expendable(arg) && !a.places[v].pinned {
			return a.inherit(v, arg)
		}
	}
	return a.fresh(v)
}

// fresh returns a register for v that no argument has.
func (a *allocator) fresh(v vector.Value) vectorReg {
	if a.places[v].pinned {
		return a.places[v].register
	}
	return a.hold(v, a.take())
}

// inherit returns a register for v that holds arg at first: arg's own if it is expendable.
func (a *allocator) inherit(v, arg vector.Value) vectorReg {
	if a.inRegister(arg) && a.expendable(arg) && !a.places[v].pinned {
		register := a.places[arg].register
		a.places[arg].register = temporary
		return a.hold(v, register)
	}
	register := a.fresh(v)
	a.g.move(register, a.operand(arg))
	return register
}

// assign overwrites a variable, which always outlives its stage.
func (a *allocator) assign(variable, x vector.Value) {
	if p := &a.places[variable]; p.pinned {
		a.g.move(p.register, a.operand(x))
	} else {
		a.g.unary(VMOVUPSStore, a.register(x), frame.At(p.offset))
	}
}

func (a *allocator) hold(v vector.Value, register vectorReg) vectorReg {
	a.holders[register], a.places[v].register = v, register
	return register
}

// take returns a free register. It never evicts an argument of the current instruction, whose
// next use is the nearest of all.
func (a *allocator) take() vectorReg {
	victim := noValue
	for register := temporary + 1; int(register) < len(a.holders); register++ {
		v := a.holders[register]
		if v == noValue {
			return register
		}
		if victim == noValue || a.places[v].uses[0] > a.places[victim].uses[0] {
			victim = v
		}
	}
	a.save(victim)
	register := a.places[victim].register
	a.places[victim].register = temporary
	return register
}

func (a *allocator) save(v vector.Value) {
	p := &a.places[v]
	if p.offset == 0 {
		p.offset = a.frameBytes
		a.frameBytes += a.g.width.Bytes()
	}
	if !p.saved {
		a.g.unary(VMOVUPSStore, p.register, frame.At(p.offset))
		p.saved = true
	}
}
