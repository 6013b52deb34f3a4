// Package link turns what componentize-py makes into an ordinary plugin, since wazero runs no components.
//
// The component holds CPython, libc and their glue as shared libraries around one memory and one table, after their
// initialization. Link resolves their imports as a component's host would, and copies each function that the exports or the
// table can reach into one module. The world's imports become the ABI's, and WASI 0.2 becomes the few functions of system.go.
// The 800 globals through which the libraries find each other become constants, which wazero compiles much faster.
package link

import (
	"slices"
	"strings"

	"github.com/trainhost/trainhost/abi"
)

// The globals of the linked module.
const (
	globalStackPointer = iota
	// globalClock and globalRandom are the state of system.go.
	globalClock
	globalRandom
)

type linker struct {
	component *component
	// main defines the memory, the table and the stack pointer.
	main         *instance
	stackPointer *global

	types, imports, declarations, bodies vector

	typeIndex   map[signature]uint32
	importIndex map[string]uint32
	// queue lists the functions to copy in the order of their new indices, and index inverts it.
	queue []*function
	index map[*function]uint32
}

// Link returns one module that does what the component does. It exports the functions of the world that are named, in snake case.
func Link(component []byte, names []string) (wasm []byte, err error) {
	defer recoverError(&err)
	l := &linker{
		component: readComponent(component),
		typeIndex: map[signature]uint32{}, importIndex: map[string]uint32{}, index: map[*function]uint32{},
	}
	main := slices.IndexFunc(l.component.linked, func(in *instance) bool { return in.memory != nil })
	if main < 0 {
		failf("it has no memory")
	}
	l.main = l.component.linked[main]
	l.stackPointer = find[*global](l.component, "__stack_pointer")
	l.declareImports()

	exported := vectorOf(text("memory"), plain(kindMemory, 0))
	for _, name := range names {
		exported.add(text(name), plain(kindFunction), number(l.reach(l.entry(name))))
	}
	elements := l.elements()
	for i := 0; i < len(l.queue); i++ { // The queue grows as calls are found.
		l.define(l.queue[i])
	}
	const mutable = 1
	globals := vectorOf(plain(typeI32, mutable), i32(l.stackPointer.value), plain(opEnd))
	globals.add(plain(typeI64, mutable), i64(0), plain(opEnd))
	globals.add(plain(typeI64, mutable), i64(0), plain(opEnd))
	memory, data := encodeMemory(l.main.memory, l.stackPointer.value)

	wasm = appendSection([]byte(moduleHeader), sectionType, l.types)
	wasm = appendSection(wasm, sectionImport, l.imports)
	wasm = appendSection(wasm, sectionFunction, l.declarations)
	wasm = appendSection(wasm, sectionTable, vectorOf(plain(typeFuncref, 0), number(uint32(len(l.main.slots)))))
	wasm = appendSection(wasm, sectionMemory, memory)
	wasm = appendSection(wasm, sectionGlobal, globals)
	wasm = appendSection(wasm, sectionExport, exported)
	wasm = appendSection(wasm, sectionElement, elements)
	wasm = appendSection(wasm, sectionCode, l.bodies)
	return appendSection(wasm, sectionData, data), nil
}

// find returns what the last of the modules that export that name means by it.
func find[T any](c *component, name string) (item T) {
	for _, in := range slices.Backward(c.linked) {
		if item, ok := in.exports[name].(T); ok {
			return item
		}
	}
	failf("no module exports %s", name)
	return item
}

func (l *linker) typeOf(s signature) uint32 {
	if _, known := l.typeIndex[s]; !known {
		l.typeIndex[s] = l.types.add(s.encode())
	}
	return l.typeIndex[s]
}

// declareImports comes before any other function gets an index, since imports have the first ones.
func (l *linker) declareImports() {
	declare := func(module, name, as string, s signature) {
		l.importIndex[as] = l.imports.add(text(module), text(name), plain(kindFunction), number(l.typeOf(s)))
	}
	declare(wasiModule, wasiWrite, wasiWrite, signature{i32s(4), i32s(1)})
	declare(wasiModule, wasiExit, wasiExit, signature{params: i32s(1)})
	for _, in := range l.component.linked {
		for _, f := range in.functions {
			if _, known := l.importIndex[f.name]; f.module == worldModule && !known {
				declare(abi.ImportModule, strings.ReplaceAll(f.name, "-", "_"), f.name, f.signature)
			}
		}
	}
}

// reach returns a function's index in the linked module, and sees to it that it gets there.
func (l *linker) reach(f *function) uint32 {
	if f.module == worldModule {
		return l.importIndex[f.name]
	}
	if _, known := l.index[f]; !known {
		l.index[f] = l.imports.count + uint32(len(l.queue))
		l.queue = append(l.queue, f)
	}
	return l.index[f]
}

func (l *linker) call(f *function) []byte { return instruction(opCall, l.reach(f)) }

func (l *linker) define(f *function) {
	body := f.body
	switch {
	case f.owner != nil:
		body = l.relocate(f)
	case body == nil:
		body = l.system(f)
	}
	l.declarations.add(number(l.typeOf(f.signature)))
	l.bodies.add(appendSized(nil, body))
}

func (l *linker) elements() (segments vector) {
	for start := 0; start < len(l.main.slots); start++ {
		var run vector
		for _, f := range l.main.slots[start:] {
			if f == nil {
				break
			}
			run.add(number(l.reach(f)))
		}
		if run.count > 0 {
			segments.add(plain(0), i32(int32(start)), plain(opEnd), number(run.count), run.items)
		}
		start += int(run.count)
	}
	return segments
}

// entry returns the function that the host calls for one of the world's exports.
func (l *linker) entry(name string) *function {
	name = strings.ReplaceAll(name, "_", "-")
	target := find[*function](l.component, name)
	// A leaf function uses the stack below the pointer without moving it, and the backtrace is asked for in the middle of one.
	const margin = 4096
	moveStack := func(op byte) []byte {
		return slices.Concat(instruction(opGlobalGet, globalStackPointer), i32(margin), plain(op), instruction(opGlobalSet, globalStackPointer))
	}
	code := slices.Concat(resetSystem(), moveStack(opI32Sub))
	for i := range len(target.params) {
		code = append(code, local(uint32(i))...)
	}
	code = append(code, l.call(target)...)
	// The post-return function frees the result. Only the backtrace has one, and is an instance's last call.
	if target.results == "" {
		code = append(code, l.call(find[*function](l.component, "cabi_post_"+name))...)
	}
	return &function{signature: target.signature, body: functionBody(code, moveStack(opI32Add))}
}

// functionBody encodes a function that has no locals but its parameters.
func functionBody(code ...[]byte) []byte {
	return slices.Concat(plain(0), slices.Concat(code...), plain(opEnd))
}
