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
		w.spend(quotaLocals, count)
		w.valueType()
	}
	b := &w.body
	b.blocks, b.branches = append(b.blocks[:0], block{}), 0
	w.inject(w.pos, w.fuel.check)
	for len(b.blocks) > 0 && w.err == nil {
		if w.pos-b.checkedAt > maxUnchecked {
			w.inject(w.pos, w.fuel.check)
		}
		w.instruction()
	}
	w.allow(quotaComplexity, (locals+uint64(w.mutableGlobals))*b.branches)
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
		w.blockType()
		b.blocks = append(b.blocks, block{})
		b.branches++
		switch op {
		case opLoop:
			w.inject(w.pos, w.fuel.check)
		case opIf:
			w.branch(0)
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
		w.functionIndex()
		b.branches++
	case opCallIndirect:
		w.index("type", len(w.types))
		w.u32()
		b.branches++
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
func (w *rewriter) blockType() {
	switch {
	case !w.more() || w.data[w.pos] == typeEmpty:
		w.byte()
	case w.data[w.pos]&0xc0 == 0x40:
		w.valueType()
	default:
		w.index("type", len(w.types))
		if w.data[w.pos-1]&0x40 != 0 {
			w.invalid("a block's type is negative")
		}
	}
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
