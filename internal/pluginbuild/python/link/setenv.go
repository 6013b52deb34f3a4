package link

import "slices"

// SetenvLibrary returns a shared library that sets an environment variable when it is loaded, and does nothing else.
func SetenvLibrary(name, value string) []byte {
	const memoryInfo, neededLibraries = 1, 2
	data := name + "\x00" + value + "\x00"
	dylink := appendSized(append(text("dylink.0"), memoryInfo), append(number(uint32(len(data))), 0, 0, 0))
	dylink = appendSized(append(dylink, neededLibraries), append(number(1), text("libc.so")...))

	var types, imports vector
	setenvType := types.add(signature{i32s(3), i32s(1)}.encode())
	constructorType := types.add(signature{}.encode())
	imports.add(text("env"), text("memory"), plain(kindMemory, 0, 0))
	imports.add(text("env"), text("__memory_base"), plain(kindGlobal, typeI32, 0))
	imports.add(text("env"), text("setenv"), plain(kindFunction), number(setenvType))

	const setenv, constructor, overwrite = 0, 1, 1
	base := instruction(opGlobalGet, 0)
	valueAddress := slices.Concat(base, i32(int32(len(name)+1)), plain(opI32Add))
	body := functionBody(base, valueAddress, i32(overwrite), instruction(opCall, setenv), plain(opDrop))

	wasm := appendSized(append([]byte(moduleHeader), sectionCustom), dylink)
	wasm = appendSection(wasm, sectionType, types)
	wasm = appendSection(wasm, sectionImport, imports)
	wasm = appendSection(wasm, sectionFunction, vectorOf(number(constructorType)))
	wasm = appendSection(wasm, sectionExport, vectorOf(text("_initialize"), plain(kindFunction, constructor)))
	wasm = appendSection(wasm, sectionCode, vectorOf(appendSized(nil, body)))
	return appendSection(wasm, sectionData, vectorOf(plain(0), base, plain(opEnd), text(data)))
}
