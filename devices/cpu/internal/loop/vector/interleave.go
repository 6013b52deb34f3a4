package vector

// One vector of a transcendental function is a long chain of instructions, each of which waits for the one before. A processor
// looks too few instructions ahead to find the next vector's chain by itself. So the stage Groups does the work of Columns for
// several vectors at once, with their instructions taking turns.

import (
	"slices"

	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
)

// maxWays keeps the code of a loop small. More vectors than this gain nothing.
const maxWays = 4

// rowReduction is the instructions from first to last, which combine x into the variable total.
type rowReduction struct {
	kind        expr.Reduction
	x, total    Value
	first, last Value
}

// LowerInterleaved is Lower for as many vectors at a time as suit that many registers.
func LowerInterleaved(body expr.Body, lanes, registers int) Program {
	if body.Pitch > 0 {
		return lowerStacked(body)
	}
	l := lower(body, lanes)
	ways := l.chooseWays(registers)
	if ways > 1 {
		l.interleave(ways)
	}
	return Program{Operands: body.Operands, Instrs: l.instrs, Ways: ways, Ahead: body.Ahead}
}

// Pressure returns the most values of a stage that are alive at once.
func Pressure(instrs []Instr, stage Stage) int {
	alive, count, most := make([]bool, len(instrs)), 0, 0
	for v, in := range slices.Backward(instrs) {
		if in.Stage != stage {
			continue
		}
		if alive[v] {
			count--
		}
		for _, arg := range in.Arguments() {
			if !alive[arg] && instrs[arg].Stage == stage {
				alive[arg] = true
				count++
			}
		}
		most = max(most, count)
	}
	return most
}

// chooseWays returns the power of two whose vectors about fill that many registers. A long body can afford to spill a few.
func (l *lowering) chooseWays(registers int) int {
	const instrsPerSpill = 3
	length := 0
	for _, in := range l.instrs {
		if in.Stage == Columns {
			length++
		}
	}
	pressure, ways := Pressure(l.instrs, Columns), 1
	for ways < maxWays && 2*ways*pressure <= registers+length/instrsPerSpill {
		ways *= 2
	}
	return ways
}

// interleave adds the stage Groups, for that many vectors.
func (l *lowering) interleave(ways int) {
	copies := make([][maxWays]Value, len(l.instrs))
	copyOf := func(v Value, way int) Value {
		if l.instrs[v].Stage == Columns {
			return copies[v][way]
		}
		return v
	}
	l.earliest = Groups
	reductions := l.rowReductions
	for v := Value(0); int(v) < len(copies); v++ {
		if len(reductions) > 0 && reductions[0].first == v {
			r := reductions[0]
			terms := make([]Value, ways)
			for way := range terms {
				terms[way] = copyOf(r.x, way)
			}
			l.at(Groups, Assign, 0, r.total, l.combine(r.kind, l.combineAll(r.kind, terms), r.total))
			reductions, v = reductions[1:], r.last
			continue
		}
		for way := 0; way < ways && l.instrs[v].Stage == Columns; way++ {
			in := l.instrs[v]
			in.Stage, in.Way = Groups, uint8(way)
			for i, arg := range in.Arguments() {
				in.Args[i] = copyOf(arg, way)
			}
			copies[v][way] = l.add(in)
		}
	}
}

// combineAll combines in pairs, so that a running total waits for one instruction a group.
func (l *lowering) combineAll(kind expr.Reduction, terms []Value) Value {
	if len(terms) == 1 {
		return terms[0]
	}
	half := len(terms) / 2
	return l.combine(kind, l.combineAll(kind, terms[:half]), l.combineAll(kind, terms[half:]))
}
