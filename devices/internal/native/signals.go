package native

import (
	"runtime"
	"syscall"
	"unsafe"
)

// KeepSignals returns a function that puts Go's signal handlers back. libtpu, and libraries under MPI such as UCX
// and PSM, install their own, which would turn a Go panic into a crash and a request to stop into an exit.
func KeepSignals() (restore func()) {
	path := "libc.so.6"
	if runtime.GOOS == "darwin" {
		path = "/usr/lib/libSystem.B.dylib"
	}
	var sigaction uintptr
	libc, err := Open(path, false)
	if err == nil {
		sigaction, err = Symbol(libc, "sigaction")
	}
	if err != nil { // no library will load either, and that error says more
		return func() {}
	}
	type action [32]uint64 // larger than any system's struct sigaction
	saved := map[syscall.Signal]*action{}
	for _, signal := range append([]syscall.Signal{
		syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM,
		syscall.SIGSEGV, syscall.SIGBUS, syscall.SIGFPE, syscall.SIGILL, syscall.SIGTRAP, syscall.SIGABRT,
	}, userSignals...) {
		if old := new(action); int32(Call(sigaction, uintptr(signal), 0, uintptr(unsafe.Pointer(old)))) == 0 {
			saved[signal] = old
		}
	}
	return func() {
		for signal, old := range saved {
			Call(sigaction, uintptr(signal), uintptr(unsafe.Pointer(old)), 0) // cannot fail for what it returned itself
		}
	}
}
