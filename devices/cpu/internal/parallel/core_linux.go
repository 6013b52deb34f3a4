package parallel

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// currentCore returns the number of this thread's core, counted from 1, or unknownCore.
func currentCore() uint32 {
	var core uint32
	if _, _, errno := unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&core)), 0, 0); errno != 0 {
		return unknownCore
	}
	return core + 1
}

// yieldCore lets a thread that is waiting for this core have it.
func yieldCore() { _, _ = unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }
