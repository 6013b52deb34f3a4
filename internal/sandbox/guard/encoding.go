package guard

// Numbers from the binary format of WebAssembly.

const header = "\x00asm\x01\x00\x00\x00"

const (
	sectionCustom = iota
	sectionType
	sectionImport
	sectionFunction
	sectionTable
	sectionMemory
	sectionGlobal
	sectionExport
	sectionStart
	sectionElement
	sectionCode
	sectionData
	sectionDataCount
	sectionTag
)

// sectionOrder is the order in which sections must appear.
var sectionOrder = []byte{
	sectionType, sectionImport, sectionFunction, sectionTable, sectionMemory, sectionTag, sectionGlobal,
	sectionExport, sectionStart, sectionElement, sectionDataCount, sectionCode, sectionData,
}

// alignments counts the alignments of a memory access: 1 to 16 bytes.
const alignments = 5

// kindTag is the kind of import and export that wazero's api.ExternType lacks.
const kindTag = 4

const (
	typeEmpty      = 0x40
	typeFunction   = 0x60
	typeRefNull    = 0x63
	typeRef        = 0x64
	typeExnref     = 0x69
	typeFuncref    = 0x70
	typeNullExnref = 0x74
	typeV128       = 0x7b
)

const (
	opUnreachable  = 0x00
	opNop          = 0x01
	opBlock        = 0x02
	opLoop         = 0x03
	opIf           = 0x04
	opElse         = 0x05
	opEnd          = 0x0b
	opBr           = 0x0c
	opBrIf         = 0x0d
	opBrTable      = 0x0e
	opReturn       = 0x0f
	opCall         = 0x10
	opCallIndirect = 0x11
	opDrop         = 0x1a
	opSelect       = 0x1b
	opSelectTyped  = 0x1c
	opLocalGet     = 0x20
	opLocalSet     = 0x21
	opLocalTee     = 0x22
	opGlobalGet    = 0x23
	opGlobalSet    = 0x24
	opTableGet     = 0x25
	opTableSet     = 0x26
	opFirstAccess  = 0x28 // i32.load
	opLastAccess   = 0x3e // i64.store32
	opMemorySize   = 0x3f
	opMemoryGrow   = 0x40
	opI32Const     = 0x41
	opI64Const     = 0x42
	opF32Const     = 0x43
	opF64Const     = 0x44
	opFirstNumeric = 0x45 // i32.eqz
	opI32LtS       = 0x48
	opI32Add       = 0x6a
	opI32Sub       = 0x6b
	opI32Mul       = 0x6c
	opI32ShrU      = 0x76
	opI64Add       = 0x7c
	opI64Sub       = 0x7d
	opI64Mul       = 0x7e
	opLastNumeric  = 0xc4 // i64.extend32_s
	opRefNull      = 0xd0
	opRefIsNull    = 0xd1
	opRefFunc      = 0xd2
	opMisc         = 0xfc
	opVector       = 0xfd
)

// What follows opMisc. The numbers before these are conversions.
const (
	miscMemoryInit = iota + 8
	miscDataDrop
	miscMemoryCopy
	miscMemoryFill
	miscTableInit
	miscElemDrop
	miscTableCopy
	miscTableGrow
	miscTableSize
	miscTableFill
)

// What follows opVector, where the immediates change.
const (
	vectorStore           = 11
	vectorConst           = 12
	vectorShuffle         = 13
	vectorFirstLane       = 21
	vectorLastLane        = 34
	vectorFirstLaneAccess = 84
	vectorLastLaneAccess  = 91
	vectorLoad32Zero      = 92
	vectorLoad64Zero      = 93
	vectorFirstRelaxed    = 256
)

// The features beyond WebAssembly 2.0.
const (
	featureExceptions      = "exception handling"
	featureTailCalls       = "tail calls"
	featureThreads         = "threads (shared memory or atomics)"
	featureGC              = "garbage-collected types (WasmGC)"
	featureTypedReferences = "typed function references"
	featureRelaxedSIMD     = "relaxed SIMD"
	featureMemory64        = "64-bit addresses (memory64)"
	featureMultiMemory     = "multiple memories"
)

// featureOfOpcode names the feature that an unsupported instruction belongs to.
var featureOfOpcode = map[byte]string{
	0x06: featureExceptions, 0x07: featureExceptions, 0x08: featureExceptions, 0x09: featureExceptions,
	0x0a: featureExceptions, 0x18: featureExceptions, 0x19: featureExceptions, 0x1f: featureExceptions,
	0x12: featureTailCalls, 0x13: featureTailCalls, 0x15: featureTailCalls,
	0x14: featureTypedReferences, 0xd4: featureTypedReferences, 0xd5: featureTypedReferences, 0xd6: featureTypedReferences,
	0xd3: featureGC, 0xfb: featureGC,
	0xfe: featureThreads,
}
