package link

import "strings"

// An instance is a core module with its imports resolved.
type instance struct {
	types     []signature
	functions []*function
	globals   []*global
	exports   exports
	// table is the instance that defines the table which this one uses.
	table *instance
	// slots is the content of the table that this one defines.
	slots []*function
	// memory is the content of the memory that this one defines.
	memory []byte
}

// A function has either a body, or the module and the name of what the component expects from outside.
type function struct {
	signature
	body  []byte
	owner *instance

	module, name string
}

// A global is a 32-bit integer. The dynamic linker has run, so all but the stack pointer keep their values.
type global struct{ value int32 }

// worldModule is the module from which a component's code imports the functions of its WIT world.
const worldModule = "$root"

func instantiate(module []byte, arguments map[string]exports) *instance {
	in := &instance{exports: exports{}}
	var defined []*function
	sections(module, moduleHeader, func(id byte, r *reader) {
		switch id {
		case sectionCustom:
			return
		case sectionStart:
			failf("a module has a start function, so it is not initialized")
		}
		for i := range r.u32() {
			switch id {
			case sectionType:
				r.expect(string(rune(typeFunction)), "a function's type")
				in.types = append(in.types, signature{params: r.name(), results: r.name()})
			case sectionImport:
				in.resolveImport(r, arguments)
			case sectionFunction:
				f := &function{signature: at(in.types, r.u32(), "type"), owner: in}
				defined = append(defined, f)
				in.functions = append(in.functions, f)
			case sectionTable:
				r.byte()
				in.table, in.slots = in, make([]*function, r.limits())
			case sectionMemory:
				in.memory = make([]byte, int(r.limits())*pageSize)
			case sectionGlobal:
				r.bytes(2) // The type and the mutability.
				in.globals = append(in.globals, &global{in.constant(r)})
			case sectionExport:
				in.export(r)
			case sectionElement:
				in.fillTable(r)
			case sectionCode:
				at(defined, i, "function").body = r.sized()
			case sectionData:
				r.expect("\x00", "an active data segment")
				place(in.memory, in.constant(r), r.sized())
			default:
				failf("a module has section %d", id)
			}
		}
	})
	return in
}

// limits returns the least size of a table or a memory.
func (r *reader) limits() uint32 {
	const hasMax, largest = 1, 1 << 14 // 1 GiB of memory
	flags, least := r.byte(), r.u32()
	if flags&hasMax != 0 {
		r.u32()
	}
	if least > largest {
		failf("a table or a memory has the size %d", least)
	}
	return least
}

func place[T any](target []T, offset int32, content []T) {
	if offset < 0 || int(offset)+len(content) > len(target) {
		failf("a segment lies outside its table or memory")
	}
	copy(target[offset:], content)
}

func (in *instance) resolveImport(r *reader, arguments map[string]exports) {
	module, name, kind := r.name(), r.name(), r.byte()
	item, ok := arguments[module][name], false
	switch kind {
	case kindFunction:
		wanted := at(in.types, r.u32(), "type")
		if module == worldModule || strings.HasPrefix(module, "wasi") {
			item = &function{signature: wanted, module: module, name: name}
		}
		var f *function
		f, ok = item.(*function)
		in.functions = append(in.functions, f)
	case kindTable:
		r.byte()
		r.limits()
		in.table, ok = item.(*instance)
	case kindMemory:
		r.limits()
		_, ok = item.(*instance)
	case kindGlobal:
		r.bytes(2)
		var g *global
		g, ok = item.(*global)
		in.globals = append(in.globals, g)
	}
	if !ok {
		failf("nothing provides %s.%s", module, name)
	}
}

func (in *instance) export(r *reader) {
	switch name, kind, index := r.name(), r.byte(), r.u32(); kind {
	case kindFunction:
		in.exports[name] = at(in.functions, index, "function")
	case kindGlobal:
		in.exports[name] = at(in.globals, index, "global")
	default:
		in.exports[name] = in
	}
}

func (in *instance) fillTable(r *reader) {
	const active, withTable = 0, 2
	var offset int32
	switch flags := r.u32(); flags {
	case active:
		offset = in.constant(r)
	case withTable:
		r.expect("\x00", "the first table")
		offset = in.constant(r)
		r.expect("\x00", "functions as elements")
	default:
		failf("an element segment has the flags %d", flags)
	}
	var functions []*function
	for range r.u32() {
		functions = append(functions, at(in.functions, r.u32(), "function"))
	}
	if in.table == nil {
		failf("a module has elements, but no table")
	}
	place(in.table.slots, offset, functions)
}

// constant evaluates a constant expression. Those of shared libraries are sums of numbers and globals.
func (in *instance) constant(r *reader) (sum int32) {
	for {
		switch op := r.byte(); op {
		case opEnd:
			return sum
		case opI32Const:
			sum += int32(r.signed())
		case opGlobalGet:
			sum += at(in.globals, r.u32(), "global").value
		case opI32Add:
		default:
			failf("a constant has the instruction %#x", op)
		}
	}
}
