package guard

import (
	"encoding/binary"
	"fmt"

	"github.com/tetratelabs/wazero/api"
)

// reader decodes data[pos:end]. After the first error it is at its end and
// yields zeros, so that callers check once and their loops stop.
type reader struct {
	data     []byte
	pos, end int
	err      error
}

func (r *reader) more() bool { return r.pos < r.end }

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
	r.pos = r.end
}

func (r *reader) invalid(format string, args ...any) {
	if r.err == nil {
		r.fail(fmt.Errorf("the module is damaged or invalid at byte %d: %s; build or copy it again", r.pos, fmt.Sprintf(format, args...)))
	}
}

func (r *reader) unsupported(feature string) {
	r.fail(fmt.Errorf("the module uses %s, which trainhost does not support; build it for WebAssembly 2.0, without that feature", feature))
}

func (r *reader) byte() byte {
	if r.pos >= r.end {
		r.invalid("it ends too early")
		return 0
	}
	r.pos++
	return r.data[r.pos-1]
}

func (r *reader) bytes(n uint32) []byte {
	if uint64(n) > uint64(r.end-r.pos) {
		r.invalid("it ends too early")
		return nil
	}
	r.pos += int(n)
	return r.data[r.pos-int(n) : r.pos]
}

func (r *reader) u32() uint32 {
	var value uint32
	for shift := 0; shift <= 28; shift += 7 {
		b := r.byte()
		value |= uint32(b&0x7f) << shift
		if b < 0x80 && (shift < 28 || b < 0x10) {
			return value
		}
	}
	r.invalid("a number is too large")
	return 0
}

// skipSigned skips a signed number of at most size bytes.
func (r *reader) skipSigned(size int) {
	for range size {
		if r.byte() < 0x80 {
			return
		}
	}
	r.invalid("a number is too large")
}

func (r *reader) name() string { return string(r.bytes(r.u32())) }

// index reads the index of one of count things.
func (r *reader) index(what string, count int) uint32 {
	index := r.u32()
	if uint64(index) >= uint64(count) {
		r.invalid("there is no %s %d", what, index)
		return 0
	}
	return index
}

// within reads a size, and has decode consume exactly that many bytes.
func (r *reader) within(decode func()) {
	size := len(r.bytes(r.u32()))
	if r.err != nil {
		return
	}
	outer := r.end
	r.pos, r.end = r.pos-size, r.pos
	decode()
	if r.more() {
		r.invalid("there are %d bytes too many", r.end-r.pos)
	}
	if r.end = outer; r.err != nil {
		r.pos = outer
	}
}

func (r *reader) valueType() api.ValueType {
	switch t := r.byte(); {
	case t >= typeV128 && t <= api.ValueTypeI32, t == typeFuncref, t == api.ValueTypeExternref:
		return t
	case t == typeExnref:
		r.unsupported(featureExceptions)
	case t == typeRef, t == typeRefNull:
		r.unsupported(featureTypedReferences)
	case t > typeExnref && t <= typeNullExnref:
		r.unsupported(featureGC)
	default:
		r.invalid("there is no type %#x", t)
	}
	return 0
}

func appendU32(out []byte, value uint32) []byte { return binary.AppendUvarint(out, uint64(value)) }

// appendSized appends content after its size.
func appendSized[T string | []byte](out []byte, content T) []byte {
	return append(appendU32(out, uint32(len(content))), content...)
}
