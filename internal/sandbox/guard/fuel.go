package guard

import (
	"slices"

	"github.com/tetratelabs/wazero/api"
)

// Go cannot preempt code that wazero compiled, so a guest that spins would keep
// the garbage collector, and with it the whole host, waiting. wazero's
// WithCloseOnContextDone leaves the guest at every turn of a loop, which makes
// numeric code several times slower, and never in a tree of calls without loops.
//
// Instead a global counts down at each function entry, at each loop header and
// along long stretches of code, and the guest yields to the host when it is
// negative. The global is added after the guest's own, whose indices are
// checked, and is not exported, so the guest cannot reach it.
const (
	// fuelPerYield checks pass between two yields: tens of microseconds in a tight loop.
	fuelPerYield = 1 << 15
	// maxUnchecked is about the most bytes of code on any path from one check to
	// the next. It also bounds what each frame runs while a deep recursion unwinds.
	maxUnchecked = 1024
	// A bulk instruction costs a unit of fuel for each 1<<bulkShift bytes or table slots.
	bulkShift = 7
)

// fuelCode holds the code to inject. It leaves the operand stack as it was.
type fuelCode struct {
	// check costs one unit.
	check []byte
	// loopCheck is check for the top of a loop, which it restarts after a yield. The usual
	// path then never joins one with a call in it, and keeps its values in registers.
	loopCheck []byte
	// bulkCheck also charges for the length that is on top of the stack.
	bulkCheck []byte
}

// The globals that are added after the guest's own. References to functions follow them.
const (
	globalFuel = iota
	globalLength
	addedGlobals
)

func (w *rewriter) fuelCode() fuelCode {
	global := func(op byte, added int) []byte { return appendU32([]byte{op}, uint32(w.globals+added)) }
	getFuel, setFuel := global(opGlobalGet, globalFuel), global(opGlobalSet, globalFuel)
	getLength, setLength := global(opGlobalGet, globalLength), global(opGlobalSet, globalLength)
	unclosed := slices.Concat(
		getFuel, i32Const(1), []byte{opI32Sub}, setFuel,
		getFuel, i32Const(0), []byte{opI32LtS, opIf, typeEmpty},
		appendU32([]byte{opCall}, uint32(w.importedFunctions)), i32Const(fuelPerYield), setFuel,
	)
	check := slices.Concat(unclosed, []byte{opEnd})
	return fuelCode{
		check:     check,
		loopCheck: slices.Concat(unclosed, []byte{opBr, 1, opEnd}),
		bulkCheck: slices.Concat(
			setLength,
			getFuel, getLength, i32Const(bulkShift), []byte{opI32ShrU, opI32Sub}, setFuel, check,
			getLength,
		),
	}
}

// addFuel declares what fuelCode uses.
func (w *rewriter) addFuel() {
	const mutable = 1
	w.sections[sectionType].add([]byte{typeFunction, 0, 0})
	name := appendSized(appendSized(nil, ImportModule), ImportYield)
	w.sections[sectionImport].add(appendU32(append(name, api.ExternTypeFunc), uint32(len(w.types))))
	for range addedGlobals {
		w.sections[sectionGlobal].add(slices.Concat([]byte{api.ValueTypeI32, mutable}, i32Const(fuelPerYield), []byte{opEnd}))
	}
}

func i32Const(value uint32) []byte {
	code := []byte{opI32Const}
	for ; value >= 0x40; value >>= 7 { // Bit 6 of the last byte is the sign.
		code = append(code, byte(value)|0x80)
	}
	return append(code, byte(value))
}
