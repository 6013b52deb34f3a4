package link

import (
	"encoding/binary"
	"fmt"
	"strings"
)

// Numbers from the binary format of WebAssembly.

const (
	moduleHeader    = "\x00asm\x01\x00\x00\x00"
	componentHeader = "\x00asm\x0d\x00\x01\x00"
	pageSize        = 64 << 10
)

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
)

// The kinds of import and export, which are also a component's sorts of core item.
const (
	kindFunction = iota
	kindTable
	kindMemory
	kindGlobal
	kindCount
)

const (
	typeEmpty    = 0x40
	typeFunction = 0x60
	typeFuncref  = 0x70
	typeI64      = 0x7e
	typeI32      = 0x7f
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
	opLocalGet     = 0x20
	opLocalSet     = 0x21
	opLocalTee     = 0x22
	opGlobalGet    = 0x23
	opGlobalSet    = 0x24
	opI32Load      = 0x28 // the first memory access
	opI32Store     = 0x36
	opI64Store     = 0x37
	opI32Store8    = 0x3a
	opI64Store8    = 0x3c
	opI64Store32   = 0x3e // the last memory access
	opMemorySize   = 0x3f
	opMemoryGrow   = 0x40
	opI32Const     = 0x41
	opI64Const     = 0x42
	opF32Const     = 0x43
	opF64Const     = 0x44
	opI32Eqz       = 0x45 // the first numeric instruction
	opI64GtU       = 0x56
	opI32Add       = 0x6a
	opI32Sub       = 0x6b
	opI64Add       = 0x7c
	opI64Mul       = 0x7e
	opI64DivU      = 0x80
	opI64RemU      = 0x82
	opI64ShrU      = 0x88
	opI32WrapI64   = 0xa7
	opI64Extend32  = 0xc4 // the last numeric instruction
	opMisc         = 0xfc
)

// What follows opMisc. The numbers before these are conversions.
const (
	miscMemoryInit = 8
	miscMemoryCopy = 10
	miscMemoryFill = 11
)

// A formatError unwinds the linker from any depth. The exported functions recover it.
type formatError struct{ error }

func failf(format string, args ...any) { panic(formatError{fmt.Errorf(format, args...)}) }

func recoverError(err *error) {
	switch cause := recover().(type) {
	case nil:
	case formatError:
		*err = cause.error
	default:
		panic(cause)
	}
}

// at is list[index] for an index from the input.
func at[T any](list []T, index uint32, what string) T {
	if uint64(index) >= uint64(len(list)) {
		failf("there is no %s %d", what, index)
	}
	return list[index]
}

// reader holds the bytes that are left to decode.
type reader struct{ rest []byte }

func (r *reader) more() bool { return len(r.rest) > 0 }

func (r *reader) bytes(n uint32) []byte {
	if uint64(n) > uint64(len(r.rest)) {
		failf("it ends too early")
	}
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *reader) byte() byte    { return r.bytes(1)[0] }
func (r *reader) sized() []byte { return r.bytes(r.u32()) }
func (r *reader) name() string  { return string(r.sized()) }

func (r *reader) expect(want, what string) {
	if string(r.bytes(uint32(len(want)))) != want {
		failf("expected %s", what)
	}
}

func (r *reader) u32() uint32 {
	value, size := binary.Uvarint(r.rest)
	if size <= 0 {
		failf("a number is damaged")
	}
	r.rest = r.rest[size:]
	return uint32(value)
}

func (r *reader) signed() (value int64) {
	for shift := 0; ; shift += 7 {
		b := r.byte()
		value |= int64(b&0x7f) << shift
		if b >= 0x80 {
			continue
		}
		if b&0x40 != 0 {
			value |= -1 << (shift + 7)
		}
		return value
	}
}

// sections visits each section of a file with that header.
func sections(file []byte, header string, visit func(id byte, content *reader)) {
	r := reader{file}
	r.expect(header, "the header of a WebAssembly file")
	for r.more() {
		id := r.byte()
		visit(id, &reader{r.sized()})
	}
}

func appendU32(out []byte, value uint32) []byte { return binary.AppendUvarint(out, uint64(value)) }

func appendSigned(out []byte, value int64) []byte {
	for ; value < -0x40 || value >= 0x40; value >>= 7 {
		out = append(out, byte(value)|0x80)
	}
	return append(out, byte(value)&0x7f)
}

// appendSized appends content after its size.
func appendSized[T string | []byte](out []byte, content T) []byte {
	return append(appendU32(out, uint32(len(content))), content...)
}

// A vector is a list that is being encoded.
type vector struct {
	count uint32
	items []byte
}

// add appends one item, and returns its index.
func (v *vector) add(parts ...[]byte) uint32 {
	for _, part := range parts {
		v.items = append(v.items, part...)
	}
	v.count++
	return v.count - 1
}

func vectorOf(parts ...[]byte) vector {
	var v vector
	v.add(parts...)
	return v
}

func appendSection(out []byte, id byte, content vector) []byte {
	count := appendU32(nil, content.count)
	out = appendU32(append(out, id), uint32(len(count)+len(content.items)))
	return append(append(out, count...), content.items...)
}

// These encode one thing each.

func number(value uint32) []byte               { return appendU32(nil, value) }
func text(name string) []byte                  { return appendSized(nil, name) }
func plain(ops ...byte) []byte                 { return ops }
func instruction(op byte, index uint32) []byte { return appendU32([]byte{op}, index) }
func i32(value int32) []byte                   { return appendSigned([]byte{opI32Const}, int64(value)) }
func i64(value int64) []byte                   { return appendSigned([]byte{opI64Const}, value) }
func local(index uint32) []byte                { return instruction(opLocalGet, index) }
func access(op byte, offset uint32) []byte     { return appendU32([]byte{op, 0}, offset) }

// A signature is a function's type. Each byte of its strings is a value type.
type signature struct{ params, results string }

func (s signature) encode() []byte {
	return appendSized(appendSized([]byte{typeFunction}, s.params), s.results)
}

func i32s(count int) string { return strings.Repeat(string(rune(typeI32)), count) }
