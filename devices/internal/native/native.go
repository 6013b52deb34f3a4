//go:build (linux || darwin) && (amd64 || arm64) && !static

// Package native loads C libraries at run time, without cgo.
package native

import (
	"syscall"

	"github.com/ebitengine/purego"
)

// Supported is nil if this build can load libraries, and otherwise says why not.
var Supported error

// userSignals, which Windows lacks, announce the end of a job. MPICH takes the first for itself.
var userSignals = []syscall.Signal{syscall.SIGUSR1, syscall.SIGUSR2}

// Open loads a library for good, since its threads and destructors may outlive any user.
// The symbols of a global one are visible to the libraries that it loads in turn.
func Open(path string, global bool) (library uintptr, err error) {
	if global {
		return purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_GLOBAL)
	}
	return purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL)
}

// Close unloads a library after all, for the sake of its exit handlers. Go runs none when it exits.
func Close(library uintptr) error { return purego.Dlclose(library) }

// Symbol returns the address of a name in a library or in those that it needs.
func Symbol(library uintptr, name string) (uintptr, error) { return purego.Dlsym(library, name) }

// Call calls a C function whose arguments and result are integers or pointers.
//
//go:uintptrescapes
func Call(function uintptr, args ...uintptr) uintptr {
	result, _, _ := purego.SyscallN(function, args...)
	return result
}
