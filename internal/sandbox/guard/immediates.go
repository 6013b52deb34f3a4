package guard

// If wazero and this package disagreed on where an instruction ends, a loop
// could hide in what is an immediate here. wazero reads some numbers as a single
// byte, so those are refused, or rewritten, in any other form.

// skipPlain passes over the commonest instructions, in their shortest form, up to about limit.
// It is only a fast path: what it stops at is decoded in full.
func (w *rewriter) skipPlain(limit int) {
	code, pos := w.data[:w.end], w.pos
	for limit = min(limit, len(code)-2); pos < limit; {
		switch size := int(plainSize[code[pos]]); {
		case size == 1, size == 2 && code[pos+1] < 0x80, size == 3 && code[pos+1] < alignments && code[pos+2] < 0x80:
			pos += size
		default:
			limit = 0
		}
	}
	w.pos = pos
}

// plainSize is the size of each instruction that skipPlain knows, if its immediates take a byte each.
var plainSize = func() (size [256]byte) {
	for op := range size {
		switch {
		case op >= opFirstNumeric && op <= opLastNumeric:
			size[op] = 1
		case op >= opLocalGet && op <= opLocalTee, op == opI32Const, op == opI64Const:
			size[op] = 2
		case op >= opFirstAccess && op <= opLastAccess:
			size[op] = 3
		}
	}
	return size
}()

// skipImmediates reads the rest of an instruction that needs no rewriting.
func (w *rewriter) skipImmediates(op byte) {
	switch op {
	case opUnreachable, opNop, opReturn, opDrop, opSelect, opRefIsNull:
	case opLocalGet, opLocalSet, opLocalTee, opTableGet, opTableSet:
		w.u32()
	case opGlobalGet, opGlobalSet:
		w.index("global", w.globals)
	case opI32Const:
		w.skipSigned(5)
	case opI64Const:
		w.skipSigned(10)
	case opF32Const:
		w.bytes(4)
	case opF64Const:
		w.bytes(8)
	case opMemorySize, opMemoryGrow:
		w.memoryIndex()
	case opRefNull:
		w.valueType()
	case opSelectTyped:
		if w.byte() != 1 {
			w.invalid("select must have one type")
		}
		w.valueType()
	default:
		switch {
		case op >= opFirstAccess && op <= opLastAccess:
			w.memoryAccess()
		case op < opFirstNumeric || op > opLastNumeric:
			w.unknownInstruction(op)
		}
	}
}

func (w *rewriter) unknownInstruction(op byte) {
	if feature, ok := featureOfOpcode[op]; ok {
		w.unsupported(feature)
	} else {
		w.invalid("instruction %#x is unknown or out of place", op)
	}
}

func (w *rewriter) memoryIndex() {
	if w.byte() != 0 {
		w.unsupported(featureMultiMemory)
	}
}

func (w *rewriter) memoryAccess() {
	w.index("alignment", alignments)
	w.u32()
}

// subOpcode reads the number after a prefix, and gives it its shortest form.
func (w *rewriter) subOpcode() uint32 {
	start := w.pos
	op := w.u32()
	if w.pos > start+1 {
		w.cut(start)
		w.out = appendU32(w.out, op)
	}
	return op
}

func (w *rewriter) miscInstruction(start int) {
	switch w.u32() {
	case miscMemoryInit, miscMemoryCopy, miscMemoryFill, miscTableInit, miscTableCopy, miscTableGrow, miscTableFill:
		w.inject(start, w.fuel.bulkCheck)
	}
	if w.err != nil {
		return
	}
	w.pos = start + 1
	switch op := w.subOpcode(); op {
	case miscMemoryInit:
		w.u32()
		w.memoryIndex()
	case miscMemoryCopy:
		w.memoryIndex()
		w.memoryIndex()
	case miscMemoryFill:
		w.memoryIndex()
	case miscTableInit, miscTableCopy:
		w.u32()
		w.u32()
	case miscDataDrop, miscElemDrop, miscTableGrow, miscTableSize, miscTableFill:
		w.u32()
	default:
		if op > miscTableFill {
			w.invalid("instruction %#x %d is unknown", opMisc, op)
		}
	}
}

func (w *rewriter) vectorInstruction() {
	switch op := w.subOpcode(); {
	case op <= vectorStore, op == vectorLoad32Zero, op == vectorLoad64Zero:
		w.memoryAccess()
	case op == vectorConst, op == vectorShuffle:
		w.bytes(16)
	case op >= vectorFirstLane && op <= vectorLastLane:
		w.byte()
	case op >= vectorFirstLaneAccess && op <= vectorLastLaneAccess:
		w.memoryAccess()
		w.byte()
	case op >= vectorFirstRelaxed:
		w.unsupported(featureRelaxedSIMD)
	}
}
