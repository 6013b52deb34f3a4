// Package guard checks an untrusted WebAssembly module before wazero sees it,
// and rewrites it so that it returns to the host at short intervals.
//
// It decodes every byte that it passes on, in time and memory proportional to
// the module's size, and refuses what it does not know. Types are left to wazero's validator.
package guard

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"unicode/utf8"

	"github.com/tetratelabs/wazero/api"
)

// The rewritten module imports this function, which takes and returns nothing, and calls it whenever its fuel runs out.
const (
	ImportModule = "trainhost_guard"
	ImportYield  = "yield"
)

// Signature is the type of a function.
type Signature struct{ Params, Results []api.ValueType }

// Import is one import of a module. Only a function has a Signature.
type Import struct {
	Module, Name string
	Kind         api.ExternType
	Signature
}

// Module is a rewritten module, with facts about the original.
type Module struct {
	Wasm    []byte
	Imports []Import
	Exports map[string]api.ExternType
	// MemoryPages is the size that the memory starts with, and Data what Wasm itself does not put there. The host must grow a
	// new instance's memory to that size, and copy the segments in order. They are views of the original module.
	MemoryPages uint32
	Data        []Segment
	// CodeSize is the size of the original's functions in bytes.
	CodeSize int
	// BuiltByGo reports whether Go's own linker made the module.
	BuiltByGo bool
}

// rewriter reads a module and builds the sections of the new one.
type rewriter struct {
	reader
	module Module
	scale  float64
	spent  [quotaCount]uint64

	// out holds the input up to copied, rewritten. The rest is copied in bulk when something has to change.
	out    []byte
	copied int

	sections [sectionTag + 1]section
	types    []Signature
	// functions holds the type of each function, imported ones first.
	functions         []uint32
	importedFunctions int
	globals           int
	mutableGlobals    int
	// references lists the functions that code takes a reference to, and referenceIndex inverts it.
	references     []uint32
	referenceIndex map[uint32]int
	fuel           fuelCode
	body           body
}

// A section of the output. Its items are kept apart from their count, so that more can be added.
type section struct {
	present bool
	count   uint32
	items   []byte
}

func (s *section) add(item []byte) {
	s.present, s.count, s.items = true, s.count+1, append(s.items, item...)
}

// Rewrite checks and rewrites a module. The limits on what it may declare are multiplied by scale.
// Custom sections are dropped, since wazero would decode some of them without limits.
func Rewrite(wasm []byte, scale float64) (*Module, error) {
	if err := checkHeader(wasm); err != nil {
		return nil, err
	}
	w := &rewriter{
		reader:         reader{data: wasm, pos: len(header), end: len(wasm)},
		module:         Module{Exports: map[string]api.ExternType{}},
		scale:          scale,
		referenceIndex: map[uint32]int{},
	}
	for remaining := sectionOrder; w.more(); {
		id := w.byte()
		if id != sectionCustom {
			i := slices.Index(remaining, id)
			if i < 0 {
				w.invalid("section %d is unknown or out of order", id)
			}
			remaining = remaining[i+1:]
		}
		w.within(func() { w.section(id) })
	}
	if w.err != nil {
		return nil, w.err
	}
	w.addFuel()
	w.addReferences()
	w.module.Wasm = w.assemble()
	return &w.module, nil
}

func (w *rewriter) assemble() []byte {
	size := len(header)
	for _, s := range w.sections {
		size += len(s.items) + 11 // An id, a size and a count take no more.
	}
	wasm := append(make([]byte, 0, size), header...)
	for _, id := range sectionOrder {
		if s := w.sections[id]; s.present {
			count := appendU32(nil, s.count)
			wasm = appendU32(append(wasm, id), uint32(len(count)+len(s.items)))
			wasm = append(append(wasm, count...), s.items...)
		}
	}
	return wasm
}

// flush copies the input before upTo to the output.
func (w *rewriter) flush(upTo int) {
	if w.err == nil {
		w.out = append(w.out, w.data[w.copied:upTo]...)
		w.copied = upTo
	}
}

// cut leaves what was read since start out of the output, for the caller to append its replacement.
func (w *rewriter) cut(start int) {
	w.flush(start)
	w.copied = w.pos
}

// lookalikes are files that get mistaken for a module.
var lookalikes = []struct{ pattern, what string }{
	{`^\s*(\(\s*module|;;|\(;)`, "WebAssembly text (WAT); assemble it with wat2wasm"},
	{`(?i)^\s*<(!doctype|html|head|body|\?xml)`, "a web page; download the raw file instead"},
	{`^(\x7fELF|MZ|\xcf\xfa\xed\xfe|\xca\xfe\xba\xbe)`, "a native program or library (ELF, Mach-O or PE); build it for WebAssembly with `trainhost plugin build`"},
	{`^(\x1f\x8b|\x28\xb5\x2f\xfd|PK\x03\x04)`, "a compressed file or an archive; unpack it first"},
	{`^!<arch>`, "a library of object files; build the plugin with `trainhost plugin build`"},
	{`^version https://git-lfs`, "a Git LFS pointer; fetch the file with `git lfs pull`"},
}

func checkHeader(wasm []byte) error {
	const magic, componentLayer = "\x00asm", 1
	switch {
	case bytes.HasPrefix(wasm, []byte(header)):
		return nil
	case len(wasm) == 0:
		return errors.New("the file is empty")
	case len(wasm) >= len(header) && string(wasm[:4]) == magic && wasm[6] == componentLayer:
		return errors.New("the file is a WebAssembly component; build a core module instead, for wasip1 or wasm32-unknown-unknown")
	case bytes.HasPrefix(wasm, []byte(magic)):
		return errors.New("the module is damaged or invalid: its header is not that of version 1; build or copy it again")
	}
	// Patterns match characters, so each byte becomes one.
	var start []byte
	for _, b := range bytes.TrimPrefix(wasm[:min(len(wasm), 256)], []byte("\ufeff")) {
		start = utf8.AppendRune(start, rune(b))
	}
	for _, l := range lookalikes {
		if matched, _ := regexp.Match(l.pattern, start); matched {
			return fmt.Errorf("the file is not a WebAssembly module, but looks like %s", l.what)
		}
	}
	return errors.New("the file is not a WebAssembly module; `trainhost plugin build` makes one from source")
}
