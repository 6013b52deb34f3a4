package wattest

import (
	"encoding/binary"
	"math"
	"math/bits"
	"regexp"
	"slices"
	"strings"
)

// body assembles the instructions of one function or constant expression.
type body struct {
	*assembler
	code   []byte
	locals []string
	// labels holds the identifiers of the open blocks, innermost first.
	labels []string
}

func (a *assembler) expression(l *list, locals []string) []byte {
	b := &body{assembler: a, locals: locals}
	b.sequence(l)
	return append(b.code, opEnd)
}

func (b *body) emit(code ...byte) { b.code = append(b.code, code...) }

func (b *body) sequence(l *list) {
	for l.more() {
		if l.peek() == "" {
			b.folded(l.list())
			continue
		}
		switch name := l.atom(); name {
		case "block", "loop", "if":
			b.open(name, l.id(), b.blockType(l))
		case "end":
			b.end()
		default:
			b.emit(b.instruction(name, l)...)
		}
	}
}

func (b *body) folded(l *list) {
	switch name := l.atom(); name {
	case "raw":
		b.emit(l.texts()...)
	case "block", "loop":
		b.open(name, l.id(), b.blockType(l))
		b.sequence(l)
		b.end()
	case "if":
		label, blockType := l.id(), b.blockType(l)
		then := l.clause("then")
		for ; then == nil; then = l.clause("then") {
			b.folded(l.list())
		}
		b.open(name, label, blockType)
		b.sequence(then)
		if otherwise := l.clause("else"); otherwise != nil {
			b.emit(opElse)
			b.sequence(otherwise)
		}
		l.done()
		b.end()
	default:
		instruction := b.instruction(name, l)
		b.sequence(l)
		b.emit(instruction...)
	}
}

func (b *body) open(name, label string, blockType []byte) {
	b.emit(slices.Concat(opcodes[name], blockType)...)
	b.labels = slices.Insert(b.labels, 0, label)
}

func (b *body) end() {
	if len(b.labels) == 0 {
		b.failf("an end closes nothing")
	}
	b.emit(opEnd)
	b.labels = b.labels[1:]
}

func (b *body) blockType(l *list) []byte {
	switch s, _ := b.signature(l); {
	case s.params != "" || len(s.results) > 1:
		return signed(int64(b.typeIndex(s)))
	case s.results != "":
		return []byte(s.results)
	}
	return []byte{0x40}
}

func (b *body) instruction(name string, l *list) []byte {
	opcode, ok := opcodes[name]
	if !ok {
		b.failf("unknown instruction %q", name)
	}
	return slices.Concat(opcode, b.immediates(name, l))
}

func (b *body) immediates(name string, l *list) []byte {
	switch name {
	case "br", "br_if":
		return b.scoped(b.labels, l.atom())
	case "br_table":
		var labels [][]byte
		for l.atIndex() {
			labels = append(labels, b.scoped(b.labels, l.atom()))
		}
		return append(number(len(labels)-1), slices.Concat(labels...)...)
	case "local.get", "local.set", "local.tee":
		return b.scoped(b.locals, l.atom())
	case "global.get", "global.set":
		return number(b.index("global", l.atom()))
	case "call", "return_call", "ref.func":
		return number(b.index("func", l.atom()))
	case "call_indirect", "return_call_indirect":
		table := b.table(l)
		index, _ := b.typeUse(l)
		return append(number(index), table...)
	case "table.get", "table.set", "table.grow", "table.size", "table.fill":
		return b.table(l)
	case "table.copy":
		return append(b.table(l), b.table(l)...)
	case "table.init":
		return append(number(b.index("elem", l.atom())), 0)
	case "elem.drop":
		return number(b.index("elem", l.atom()))
	case "memory.init":
		return append(b.dataIndex(l), 0)
	case "data.drop":
		return b.dataIndex(l)
	case "memory.size", "memory.grow", "memory.fill":
		return []byte{0}
	case "memory.copy":
		return []byte{0, 0}
	case "ref.null":
		return []byte{valueTypes[l.atom()+"ref"]}
	case "i32.const":
		return signed(b.integer(l.atom(), 32))
	case "i64.const":
		return signed(b.integer(l.atom(), 64))
	case "f32.const":
		return binary.LittleEndian.AppendUint32(nil, math.Float32bits(float32(l.float(32))))
	case "f64.const":
		return binary.LittleEndian.AppendUint64(nil, math.Float64bits(l.float(64)))
	}
	return b.memoryAccess(name, l)
}

// access captures the width in bits of a load or a store: the last number in its name.
var access = regexp.MustCompile(`^[if](?:(\d+)\.(?:load|store)$|\d+\.(?:load|store)(\d+))`)

func (b *body) memoryAccess(name string, l *list) []byte {
	width := access.FindStringSubmatch(name)
	if width == nil {
		return nil
	}
	option := func(key string, otherwise int) int {
		if word := l.prefixed(key); word != "" {
			return b.unsigned(word[len(key):])
		}
		return otherwise
	}
	offset, alignment := option("offset=", 0), option("align=", b.unsigned(width[1]+width[2])/8)
	return append(number(bits.TrailingZeros(uint(alignment))), number(offset)...)
}

func (b *body) table(l *list) []byte {
	if !l.atIndex() {
		return number(0)
	}
	return number(b.index("table", l.atom()))
}

func (b *body) dataIndex(l *list) []byte {
	b.needsDataCount = true
	return number(b.index("data", l.atom()))
}

// scoped encodes a local or a label.
func (b *body) scoped(ids []string, word string) []byte {
	if !strings.HasPrefix(word, "$") {
		return number(b.unsigned(word))
	}
	if !slices.Contains(ids, word) {
		b.failf("there is no local or label %s", word)
	}
	return number(slices.Index(ids, word))
}

func signed(value int64) (code []byte) {
	for ; value < -0x40 || value >= 0x40; value >>= 7 {
		code = append(code, byte(value)|0x80)
	}
	return append(code, byte(value)&0x7f)
}
