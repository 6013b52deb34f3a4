package guard

// body is what is known of the function being rewritten.
type body struct {
	// code is reused from one function to the next.
	code   []byte
	blocks []block
	// checkedAt is placed so that the longest path from a check to the current position has pos-checkedAt bytes.
	checkedAt int
	// branches counts the edges of the control flow graph, and the calls.
	branches uint64
	// widest is the most values that a call, a branch or a return passes at once.
	widest int
}

// A block is an open block, loop or if, or the function itself.
type block struct {
	// unchecked is the longest path from a check to a branch that skips ahead to the block's else or end.
	unchecked int
}

func (w *rewriter) code() {
	count := w.u32()
	if defined := len(w.functions) - w.importedFunctions; uint64(count) != uint64(defined) {
		w.invalid("there are %d bodies for %d functions", count, defined)
	}
	w.fuel = w.fuelCode()
	section := w.out
	for i := w.importedFunctions; i < len(w.functions) && w.err == nil; i++ {
		w.within(func() {
			w.out, w.copied = w.body.code[:0], w.pos
			w.function(w.types[w.functions[i]])
			w.flush(w.pos)
			section, w.body.code = appendSized(section, w.out), w.out
		})
	}
	w.out = section
}

func (w *rewriter) function(signature Signature) {
	w.allow(quotaFunctionSize, uint64(w.end-w.pos))
	locals := uint64(len(signature.Params))
	for groups := w.u32(); groups > 0 && w.err == nil; groups-- {
		count := w.u32()
		locals += uint64(count)
		w.allow(quotaFunctionLocals, locals)
		w.spend(quotaLocals, uint64(count))
		w.valueType()
	}
	b := &w.body
	b.blocks, b.branches, b.widest = append(b.blocks[:0], block{}), 0, len(signature.Results)
	w.inject(w.pos, w.fuel.check)
	for len(b.blocks) > 0 && w.err == nil {
		w.skipPlain(b.checkedAt + maxUnchecked)
		if w.pos-b.checkedAt > maxUnchecked {
			w.inject(w.pos, w.fuel.check)
		}
		w.instruction()
	}
	// The weights are measured costs, relative to that of a pair of branches.
	const passedValueWeight, complexityWeight = 2, 32
	complexity := (locals + uint64(w.mutableGlobals+passedValueWeight*b.widest)) * b.branches
	w.allow(quotaBranches, b.branches)
	w.allow(quotaComplexity, complexity)
	w.spend(quotaCompilerWork, b.branches*b.branches+complexityWeight*complexity)
}

// passes notes a call or a block of the type with that index.
func (w *rewriter) passes(index uint32) {
	if w.err == nil {
		signature := &w.types[index]
		w.body.widest = max(w.body.widest, len(signature.Params)+len(signature.Results))
		w.body.branches++
	}
}

// inject puts a fuel check before the input at pos.
func (w *rewriter) inject(pos int, check []byte) {
	w.flush(pos)
	w.out = append(w.out, check...)
	w.body.checkedAt = pos
	w.body.branches++
}

func (w *rewriter) instruction() {
	b, start := &w.body, w.pos
	switch op := w.byte(); op {
	case opBlock, opLoop, opIf:
		indexed := w.blockType()
		b.blocks = append(b.blocks, block{})
		b.branches++
		switch {
		case op == opIf:
			w.branch(0)
		case op == opLoop && indexed: // It may have parameters, which loopCheck's branch would have to pass.
			w.inject(w.pos, w.fuel.check)
		case op == opLoop:
			w.inject(w.pos, w.fuel.loopCheck)
		}
	case opElse:
		w.branch(0)
		b.checkedAt = w.pos - b.blocks[len(b.blocks)-1].unchecked
	case opEnd:
		b.checkedAt = min(b.checkedAt, w.pos-b.blocks[len(b.blocks)-1].unchecked)
		b.blocks = b.blocks[:len(b.blocks)-1]
	case opBr, opBrIf:
		w.branch(w.index("label", len(b.blocks)))
	case opBrTable:
		for labels := uint64(w.u32()) + 1; labels > 0 && w.err == nil; labels-- {
			w.branch(w.index("label", len(b.blocks)))
		}
	case opCall:
		w.passes(w.functions[w.functionIndex()])
	case opCallIndirect:
		w.passes(w.index("type", len(w.types)))
		w.u32()
	case opRefFunc:
		w.reference(start)
	case opMisc:
		w.miscInstruction(start)
	case opVector:
		w.vectorInstruction()
	default:
		w.skipImmediates(op)
	}
}

// branch notes a jump to the block at depth.
func (w *rewriter) branch(depth uint32) {
	b := &w.body
	target := &b.blocks[len(b.blocks)-1-int(depth)]
	target.unchecked = max(target.unchecked, w.pos-b.checkedAt)
	b.branches++
}

// blockType reads an empty type, a value type, which is negative, or the index of a function type.
func (w *rewriter) blockType() (indexed bool) {
	switch {
	case !w.more() || w.data[w.pos] == typeEmpty:
		w.byte()
	case w.data[w.pos]&0xc0 == 0x40:
		w.valueType()
	default:
		w.passes(w.index("type", len(w.types)))
		if w.data[w.pos-1]&0x40 != 0 {
			w.invalid("a block's type is negative")
		}
		return true
	}
	return false
}

// reference turns ref.func into a read of a constant global, because wazero
// keeps a new object each time that it runs ref.func, until the instance is closed.
func (w *rewriter) reference(start int) {
	function := w.index("function", len(w.functions))
	index, known := w.referenceIndex[function]
	if !known {
		w.spend(quotaGlobals, 1)
		index = len(w.references)
		w.referenceIndex[function], w.references = index, append(w.references, function)
	}
	w.cut(start)
	w.out = appendU32(append(w.out, opGlobalGet), uint32(w.globals+addedGlobals+index))
}

func (w *rewriter) addReferences() {
	const immutable = 0
	for _, function := range w.references {
		w.sections[sectionGlobal].add(append(appendU32([]byte{typeFuncref, immutable, opRefFunc}, w.shifted(function)), opEnd))
	}
}
