package pjrt

import (
	"errors"
	"unsafe"

	"github.com/trainhost/trainhost/devices/internal/native"
)

func openTable(path string) (*capiTable, error) {
	library, err := native.Open(path, false)
	if err != nil {
		return nil, err
	}
	entry, err := native.Symbol(library, "GetPjrtApi")
	if err != nil {
		return nil, errors.New("it is not a PJRT library: it does not export GetPjrtApi")
	}
	address := native.Call(entry)
	return *(**capiTable)(unsafe.Pointer(&address)), nil // the library's own memory, which never moves
}

func invoke(function uintptr, args unsafe.Pointer) uintptr {
	return native.Call(function, uintptr(args))
}
