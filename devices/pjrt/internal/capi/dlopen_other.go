//go:build !((linux || darwin) && (amd64 || arm64)) || static

package capi

import (
	"errors"
	"unsafe"
)

// Supported is nil if this build can load libraries, and otherwise says why not.
var Supported = errors.New("this build cannot load native libraries; that takes one for Linux or macOS, made without -tags static")

func openTable(string) (*table, error) { return nil, Supported }

func invoke(uintptr, unsafe.Pointer) uintptr { return 0 }
