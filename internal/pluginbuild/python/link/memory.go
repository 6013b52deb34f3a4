package link

import (
	"bytes"
	"slices"
)

// WithMemory returns a module that Link made, changed to start with the memory of one of its instances between two calls.
// That is all the state which it has.
func WithMemory(module, memory []byte) (wasm []byte, err error) {
	defer recoverError(&err)
	var stackTop int32
	sections(module, moduleHeader, func(id byte, r *reader) {
		if id == sectionGlobal {
			r.u32()
			r.bytes(2) // The type and the mutability of the first, which is the stack pointer.
			stackTop = new(instance).constant(r)
		}
	})
	size, data := encodeMemory(memory, stackTop)
	wasm = append(make([]byte, 0, len(module)+len(data.items)), moduleHeader...)
	sections(module, moduleHeader, func(id byte, r *reader) {
		switch id {
		case sectionMemory:
			wasm = appendSection(wasm, id, size)
		case sectionData:
			wasm = appendSection(wasm, id, data)
		default:
			wasm = appendSized(append(wasm, id), r.rest)
		}
	})
	return wasm, nil
}

// encodeMemory returns the memory section and the data section. It leaves out the stack, which lies first, and runs of zeros.
func encodeMemory(memory []byte, stackTop int32) (size, data vector) {
	// A shorter gap would save little, and the sandbox limits the number of segments.
	gap := make([]byte, 256)
	for address := int(stackTop); address < len(memory); {
		zeros := slices.IndexFunc(memory[address:], func(b byte) bool { return b != 0 })
		if zeros < 0 {
			break
		}
		address += zeros
		segment, _, _ := bytes.Cut(memory[address:], gap)
		data.add(plain(0), i32(int32(address)), plain(opEnd), number(uint32(len(segment))), segment)
		address += len(segment)
	}
	return vectorOf(plain(0), number(uint32(len(memory)/pageSize))), data
}
