package isa

import "syscall"

// permitTiles asks Linux to save AMX's registers for all threads of the process. They add 8 KiB to a signal's frame, so Linux
// refuses if a thread's signal stack is too small. Go's have 32 KiB.
func permitTiles() bool {
	const requestPermission, tileData = 0x1023, 18
	_, _, errno := syscall.RawSyscall(syscall.SYS_ARCH_PRCTL, requestPermission, tileData, 0)
	return errno == 0
}
