// Package wattest assembles the WebAssembly text format, so that tests can hold
// their guests as source and still need only Go.
//
// It covers WebAssembly 2.0, flat and folded, except for vector instructions,
// inline imports and inline segments. It does not validate. For what it lacks, and
// for broken modules, the instruction (raw "\fd\0c" ...) stands for its own bytes.
package wattest

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"
)

// Assemble returns the binary form of a (module ...), or of just its fields. A mistake in the text fails the test.
func Assemble(t testing.TB, text string) []byte {
	t.Helper()
	a := &assembler{t: t, names: map[string]int{}, counts: map[string]int{}}
	fields := a.parse(text)
	if module := fields.clause("module"); module != nil {
		fields.done()
		fields = module
		fields.id()
	}
	// Fields may name later ones, so all get their index before any is encoded.
	var encoders []func()
	for fields.more() {
		encoders = append(encoders, a.declare(fields.list()))
	}
	for _, encode := range encoders {
		encode()
	}
	return a.module()
}

const (
	sectionType = iota + 1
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
)

var (
	// kinds are what can be imported and exported, in the order of their codes.
	kinds      = []string{"func", "table", "memory", "global"}
	valueTypes = map[string]byte{"i32": 0x7f, "i64": 0x7e, "f32": 0x7d, "f64": 0x7c, "v128": 0x7b, "funcref": 0x70, "externref": 0x6f}
)

type assembler struct {
	t testing.TB
	// names maps a kind and an identifier, such as "func$main", to an index.
	names  map[string]int
	counts map[string]int
	types  []signature
	// sections holds the encoded items of each section.
	sections       [sectionDataCount + 1][][]byte
	needsDataCount bool
}

type signature struct{ params, results string }

func (a *assembler) failf(format string, args ...any) {
	a.t.Helper()
	a.t.Fatalf("wattest: %s", fmt.Sprintf(format, args...))
}

func (a *assembler) add(section int, parts ...[]byte) {
	a.sections[section] = append(a.sections[section], slices.Concat(parts...))
}

func (a *assembler) module() []byte {
	for _, s := range a.types {
		a.add(sectionType, []byte{0x60}, sized([]byte(s.params)), sized([]byte(s.results)))
	}
	if a.needsDataCount {
		a.add(sectionDataCount, number(a.counts["data"]))
	}
	wasm := []byte("\x00asm\x01\x00\x00\x00")
	for _, id := range []byte{
		sectionType, sectionImport, sectionFunction, sectionTable, sectionMemory, sectionGlobal,
		sectionExport, sectionStart, sectionElement, sectionDataCount, sectionCode, sectionData,
	} {
		switch items := a.sections[id]; {
		case len(items) == 0:
		case id == sectionStart || id == sectionDataCount:
			wasm = slices.Concat(wasm, []byte{id}, sized(items[0]))
		default:
			wasm = slices.Concat(wasm, []byte{id}, sized(vector(items)))
		}
	}
	return wasm
}

// define gives the next index of a kind to the field, and to its identifier if it has one.
func (a *assembler) define(kind string, field *list) int {
	index := a.counts[kind]
	a.counts[kind]++
	if id := field.id(); id != "" {
		a.names[kind+id] = index
	}
	return index
}

func (a *assembler) index(kind, word string) int {
	if !strings.HasPrefix(word, "$") {
		return a.unsigned(word)
	}
	index, ok := a.names[kind+word]
	if !ok {
		a.failf("there is no %s %s", kind, word)
	}
	return index
}

// declare defines a field's name, and returns the function that encodes the field.
func (a *assembler) declare(field *list) func() {
	switch kind := field.atom(); kind {
	case "type":
		a.define(kind, field)
		s, _ := a.signature(field.clause("func"))
		a.types = append(a.types, s)
		return field.done
	case "import":
		name, entity := slices.Concat(sized(field.text()), sized(field.text())), field.list()
		kind = entity.atom()
		a.define(kind, entity)
		return func() { a.add(sectionImport, name, a.kindCode(kind), a.entityType(kind, entity)); entity.done() }
	case "export":
		name, entity := field.text(), field.list()
		kind = entity.atom()
		return func() { a.add(sectionExport, sized(name), a.kindCode(kind), number(a.index(kind, entity.atom()))) }
	case "start":
		return func() { a.add(sectionStart, number(a.index("func", field.atom()))) }
	case "elem":
		a.define(kind, field)
		return func() { a.elements(field) }
	case "data":
		a.define(kind, field)
		return func() { a.data(field) }
	default:
		index := a.define(kind, field)
		return func() { a.definition(kind, index, field) }
	}
}

func (a *assembler) kindCode(kind string) []byte {
	if !slices.Contains(kinds, kind) {
		a.failf("unknown field %q", kind)
	}
	return number(slices.Index(kinds, kind))
}

func (a *assembler) definition(kind string, index int, field *list) {
	code := a.kindCode(kind)
	for export := field.clause("export"); export != nil; export = field.clause("export") {
		a.add(sectionExport, sized(export.text()), code, number(index))
	}
	switch kind {
	case "func":
		a.function(field)
	case "table":
		a.add(sectionTable, a.entityType(kind, field))
	case "memory":
		a.add(sectionMemory, a.entityType(kind, field))
	case "global":
		a.add(sectionGlobal, a.entityType(kind, field), a.expression(field, nil))
	}
	field.done()
}

func (a *assembler) entityType(kind string, l *list) []byte {
	switch kind {
	case "func":
		index, _ := a.typeUse(l)
		return number(index)
	case "global":
		if mutable := l.clause("mut"); mutable != nil {
			return []byte{a.valueType(mutable), 1}
		}
		return []byte{a.valueType(l), 0}
	}
	bounds := append([]byte{0}, number(a.unsigned(l.atom()))...)
	if l.atIndex() {
		bounds = append(bounds, number(a.unsigned(l.atom()))...)
		bounds[0] |= 1
	}
	if l.prefixed("shared") != "" {
		bounds[0] |= 2
	}
	if kind == "table" {
		return append([]byte{a.valueType(l)}, bounds...)
	}
	return bounds
}

func (a *assembler) valueType(l *list) byte {
	word := l.atom()
	code, ok := valueTypes[word]
	if !ok {
		a.failf("unknown type %q", word)
	}
	return code
}

// variables reads the param, result or local clauses. A variable without an identifier gets "".
func (a *assembler) variables(l *list, keyword string) (types string, ids []string) {
	for clause := l.clause(keyword); clause != nil; clause = l.clause(keyword) {
		for clause.more() {
			ids = append(ids, clause.id())
			types += string([]byte{a.valueType(clause)})
		}
	}
	return types, ids
}

func (a *assembler) signature(l *list) (s signature, paramIDs []string) {
	s.params, paramIDs = a.variables(l, "param")
	s.results, _ = a.variables(l, "result")
	return s, paramIDs
}

func (a *assembler) typeUse(l *list) (index int, paramIDs []string) {
	named := l.clause("type")
	s, paramIDs := a.signature(l)
	if named == nil {
		return a.typeIndex(s), paramIDs
	}
	if index = a.index("type", named.atom()); paramIDs == nil && index < len(a.types) {
		paramIDs = make([]string, len(a.types[index].params))
	}
	return index, paramIDs
}

func (a *assembler) typeIndex(s signature) int {
	if !slices.Contains(a.types, s) {
		a.types = append(a.types, s)
	}
	return slices.Index(a.types, s)
}

func (a *assembler) function(l *list) {
	index, paramIDs := a.typeUse(l)
	types, localIDs := a.variables(l, "local")
	var groups [][]byte
	for len(types) > 0 {
		rest := strings.TrimLeft(types, types[:1])
		groups, types = append(groups, append(number(len(types)-len(rest)), types[0])), rest
	}
	a.add(sectionFunction, number(index))
	a.add(sectionCode, sized(append(vector(groups), a.expression(l, append(paramIDs, localIDs...))...)))
}

// segmentMode starts a segment: active in memory or table 0 if an offset follows, else passive or declared.
func (a *assembler) segmentMode(l *list) []byte {
	const active, passive, declared = 0, 1, 3
	if l.prefixed("declare") != "" {
		return []byte{declared}
	}
	if !l.more() || l.peek() != "" {
		return []byte{passive}
	}
	offset := l.clause("offset")
	if offset == nil {
		offset, l.items = &list{a, l.items[:1]}, l.items[1:]
	}
	return append([]byte{active}, a.expression(offset, nil)...)
}

func (a *assembler) data(l *list) { a.add(sectionData, a.segmentMode(l), sized(l.texts())) }

func (a *assembler) elements(l *list) {
	mode := a.segmentMode(l)
	if len(mode) == 1 {
		mode = append(mode, 0) // The elements are functions.
	}
	l.prefixed("func")
	var functions [][]byte
	for l.more() {
		functions = append(functions, number(a.index("func", l.atom())))
	}
	a.add(sectionElement, mode, vector(functions))
}

func number(n int) []byte          { return binary.AppendUvarint(nil, uint64(n)) }
func sized(content []byte) []byte  { return append(number(len(content)), content...) }
func vector(items [][]byte) []byte { return append(number(len(items)), slices.Concat(items...)...) }
