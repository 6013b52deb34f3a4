package link

// relocate returns a function's body with the linked module's indices.
func (l *linker) relocate(f *function) []byte {
	r, in := &reader{f.body}, f.owner
	for range r.u32() { // The groups of locals.
		r.u32()
		r.byte()
	}
	out := append(make([]byte, 0, len(f.body)), f.body[:len(f.body)-len(r.rest)]...)
	for r.more() {
		start := r.rest
		switch op := r.byte(); op {
		case opBlock, opLoop, opIf:
			blockType := r.signed()
			if blockType >= 0 {
				blockType = int64(l.typeOf(at(in.types, uint32(blockType), "type")))
			}
			out = appendSigned(append(out, op), blockType)
		case opCall:
			out = append(out, l.call(at(in.functions, r.u32(), "function"))...)
		case opCallIndirect:
			out = appendU32(append(out, op), l.typeOf(at(in.types, r.u32(), "type")))
			if r.u32() != 0 || in.table != l.main {
				failf("a function calls through a second table")
			}
			out = append(out, 0)
		case opGlobalGet, opGlobalSet:
			switch g := at(in.globals, r.u32(), "global"); {
			case g == l.stackPointer:
				out = append(out, op, globalStackPointer)
			case op == opGlobalGet:
				out = append(out, i32(g.value)...)
			default:
				failf("a function changes another global than the stack pointer")
			}
		default:
			r.skipImmediates(op)
			out = append(out, start[:len(start)-len(r.rest)]...)
		}
	}
	return out
}

// skipImmediates reads the rest of an instruction that names nothing outside its function.
func (r *reader) skipImmediates(op byte) {
	switch op {
	case opUnreachable, opNop, opElse, opEnd, opReturn, opDrop, opSelect:
	case opBr, opBrIf, opLocalGet, opLocalSet, opLocalTee, opMemorySize, opMemoryGrow:
		r.u32()
	case opBrTable:
		for range r.u32() + 1 {
			r.u32()
		}
	case opI32Const, opI64Const:
		r.signed()
	case opF32Const:
		r.bytes(4)
	case opF64Const:
		r.bytes(8)
	case opMisc:
		switch op := r.u32(); {
		case op == miscMemoryCopy:
			r.bytes(2)
		case op == miscMemoryFill:
			r.byte()
		case op >= miscMemoryInit:
			failf("a function has the instruction %#x %d", opMisc, op)
		}
	default:
		switch {
		case op >= opI32Load && op <= opI64Store32:
			r.u32()
			r.u32()
		case op < opI32Eqz || op > opI64Extend32:
			failf("a function has the instruction %#x", op)
		}
	}
}
