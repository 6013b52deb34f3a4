//go:build !((linux || darwin) && (amd64 || arm64)) || static

// Package native loads C libraries at run time, without cgo.
package native

import (
	"errors"
	"syscall"
)

// Supported is nil if this build can load libraries, and otherwise says why not.
var Supported = errors.New("this build cannot load native libraries; that takes one for Linux or macOS, made without -tags static")

var userSignals []syscall.Signal

// Open fails, so the other functions are never reached.
func Open(string, bool) (uintptr, error) { return 0, Supported }

// Symbol fails.
func Symbol(uintptr, string) (uintptr, error) { return 0, Supported }

// Call does nothing.
func Call(uintptr, ...uintptr) uintptr { return 0 }

// Close fails.
func Close(uintptr) error { return Supported }
