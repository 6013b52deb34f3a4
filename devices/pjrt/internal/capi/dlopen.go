//go:build (linux || darwin) && (amd64 || arm64) && !static

package capi

import (
	"errors"
	"unsafe"

	"github.com/ebitengine/purego"
)

// Supported is nil if this build can load libraries, and otherwise says why not.
var Supported error

// openTable loads a library for good, since XLA's threads and destructors outlive any client.
func openTable(path string) (*table, error) {
	handle, err := purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return nil, err
	}
	entry, err := purego.Dlsym(handle, "GetPjrtApi")
	if err != nil {
		return nil, errors.Join(errors.New("it is not a PJRT library: it does not export GetPjrtApi"), purego.Dlclose(handle))
	}
	var get func() *table
	purego.RegisterFunc(&get, entry)
	return get(), nil
}

func invoke(function uintptr, args unsafe.Pointer) uintptr {
	result, _, _ := purego.SyscallN(function, uintptr(args))
	return result
}
