package guard

import (
	"bytes"

	"github.com/tetratelabs/wazero/api"
)

// section rewrites one section. Each starts with a number, which is a count in all but two.
func (w *rewriter) section(id byte) {
	if id == sectionCustom {
		w.customSection()
		return
	}
	start := w.pos
	count := w.u32()
	if w.err != nil {
		return
	}
	size := w.end - w.pos
	w.out, w.copied, w.pos = make([]byte, 0, size+size/8), w.pos, start
	switch id {
	case sectionType:
		w.each(quotaTypes, w.functionType)
	case sectionImport:
		w.each(quotaImports, w.importEntry)
	case sectionFunction:
		w.each(quotaFunctions, func() { w.functions = append(w.functions, w.index("type", len(w.types))) })
	case sectionTable:
		w.each(quotaTables, func() { w.table(count) })
	case sectionMemory:
		w.memories()
	case sectionTag:
		w.unsupported(featureExceptions)
	case sectionGlobal:
		w.each(quotaGlobals, func() { w.globalType(); w.constant() })
	case sectionExport:
		w.each(quotaExports, w.export)
	case sectionStart:
		count = w.shifted(w.index("function", len(w.functions)))
	case sectionElement:
		w.each(quotaSegments, w.elementSegment)
	case sectionDataCount:
		w.allow(quotaSegments, uint64(w.u32()))
	case sectionCode:
		w.module.CodeSize = size
		w.code()
	case sectionData:
		count = w.dataSection()
	}
	w.flush(w.pos)
	w.sections[id] = section{present: true, count: count, items: w.out}
}

func (w *rewriter) customSection() {
	const goProducer = "\x0eGo cmd/compile"
	name := w.name()
	content := w.bytes(uint32(w.end - w.pos))
	if name == "producers" && bytes.Contains(content, []byte(goProducer)) {
		w.module.BuiltByGo = true
	}
}

func (w *rewriter) functionType() {
	if w.byte() != typeFunction {
		w.unsupported(featureGC)
	}
	w.types = append(w.types, Signature{Params: w.valueTypes(), Results: w.valueTypes()})
}

func (w *rewriter) valueTypes() []api.ValueType {
	count := w.u32()
	w.allow(quotaParameters, uint64(count))
	var types []api.ValueType
	for i := uint32(0); i < count && w.err == nil; i++ {
		types = append(types, w.valueType())
	}
	return types
}

func (w *rewriter) importEntry() {
	entry := Import{Module: w.name(), Name: w.name(), Kind: w.byte()}
	switch entry.Kind {
	case api.ExternTypeFunc:
		if index := w.index("type", len(w.types)); w.err == nil {
			entry.Signature = w.types[index]
			w.functions = append(w.functions, index)
			w.importedFunctions++
		}
	case api.ExternTypeTable:
		w.valueType()
		w.bounds()
	case api.ExternTypeMemory:
		w.bounds()
	case api.ExternTypeGlobal:
		w.globalType()
	case kindTag:
		w.unsupported(featureExceptions)
	default:
		w.invalid("there is no kind of import %d", entry.Kind)
	}
	w.module.Imports = append(w.module.Imports, entry)
}

const (
	boundsHasMax = 1 << iota
	boundsShared
	bounds64Bit
)

// bounds reads the least and the greatest size of a table or memory.
func (w *rewriter) bounds() (least, greatest uint32) {
	switch flags := w.byte(); {
	case flags == 0:
		return w.u32(), 1<<32 - 1
	case flags == boundsHasMax:
		return w.u32(), w.u32()
	case flags&boundsShared != 0:
		w.unsupported(featureThreads)
	case flags&bounds64Bit != 0:
		w.unsupported(featureMemory64)
	default:
		w.invalid("there are no size flags %#x", flags)
	}
	return 0, 0
}

// table gives a table a maximum, without which table.grow could take 32 GiB.
func (w *rewriter) table(tables uint32) {
	w.valueType()
	start := w.pos
	least, greatest := w.bounds()
	w.spend(quotaTableSlots, uint64(least))
	share := max(uint64(least), w.limit(quotaTableSlots)/uint64(tables))
	w.cut(start)
	w.out = appendU32(appendU32(append(w.out, boundsHasMax), least), uint32(min(uint64(greatest), share)))
}

func (w *rewriter) memories() {
	switch count := w.u32(); {
	case count == 1:
		w.module.MemoryPages, _ = w.bounds()
	case count > 1:
		w.unsupported(featureMultiMemory)
	}
}

func (w *rewriter) globalType() {
	w.valueType()
	if w.byte() != 0 {
		w.mutableGlobals++
	}
	w.globals++
}

func (w *rewriter) export() {
	name, kind := w.name(), w.byte()
	switch kind {
	case api.ExternTypeFunc:
		w.functionIndex()
	case api.ExternTypeGlobal:
		w.index("global", w.globals)
	default:
		w.u32()
	}
	w.module.Exports[name] = kind
}

func (w *rewriter) elementSegment() {
	const notActive, hasTable, hasExpressions = 1, 2, 4
	flags := w.index("kind of element segment", 8)
	if flags&notActive == 0 {
		if flags&hasTable != 0 {
			w.u32()
		}
		w.constant()
	}
	switch hasType := flags&(notActive|hasTable) != 0; {
	case hasType && flags&hasExpressions != 0:
		w.valueType()
	case hasType:
		w.byte()
	}
	if flags&hasExpressions != 0 {
		w.each(quotaElements, w.constant)
	} else {
		w.each(quotaElements, func() { w.functionIndex() })
	}
}

func (w *rewriter) dataSegment() {
	const passive, hasMemory = 1, 2
	flags := w.index("kind of data segment", 3)
	if flags == hasMemory {
		w.u32()
	}
	if flags != passive {
		w.constant()
	}
	w.bytes(w.u32())
}

// constant rewrites a constant expression.
func (w *rewriter) constant() {
	for w.err == nil {
		switch op := w.byte(); op {
		case opEnd:
			return
		case opI32Const, opI64Const, opF32Const, opF64Const, opGlobalGet, opRefNull,
			opI32Add, opI32Sub, opI32Mul, opI64Add, opI64Sub, opI64Mul:
			w.skipImmediates(op)
		case opRefFunc:
			w.functionIndex()
		case opVector:
			if w.byte() != vectorConst {
				w.invalid("a vector instruction is not constant")
			}
			w.bytes(16)
		default:
			w.unknownInstruction(op)
		}
	}
}

// functionIndex rewrites the index of a function, and returns the old one.
func (w *rewriter) functionIndex() uint32 {
	start := w.pos
	index := w.index("function", len(w.functions))
	w.cut(start)
	w.out = appendU32(w.out, w.shifted(index))
	return index
}

// shifted makes room for the added import. No index of the guest's maps to it.
func (w *rewriter) shifted(function uint32) uint32 {
	if int(function) >= w.importedFunctions {
		return function + 1
	}
	return function
}
