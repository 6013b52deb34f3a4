package sandbox

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/tetratelabs/wazero/api"
)

// This is all the WASI that language runtimes need to start, print and panic.
// wazero's own is not used: its calls cannot be interrupted, though the guest
// chooses how much work they do, and it links the code for files and sockets.
const wasiModule = "wasi_snapshot_preview1"

type errno uint64

const (
	errnoSuccess errno = 0
	errnoBadFile errno = 8
	errnoFault   errno = 21
	errnoInvalid errno = 28
)

const (
	// clockStart is 2020-01-01 in Unix nanoseconds. Go's runtime refuses a clock that reads zero.
	clockStart = 1577836800e9
	// clockStep passes at each reading, so that a guest which waits for the clock ends.
	clockStep = 1000
	// maxVector is the most buffers or subscriptions in one call, as with POSIX's IOV_MAX.
	maxVector = 1024
	// maxTransfer is the most bytes handled between two looks at the time.
	maxTransfer = 64 << 10
)

var littleEndian = binary.LittleEndian

// fileFuncs lists by their parameters the functions that need a file, a socket or
// a process. They all fail, so that a module which merely links them still loads.
var fileFuncs = map[string][]string{
	"i":         {"fd_close", "fd_datasync", "fd_sync", "proc_raise"},
	"ii":        {"fd_fdstat_set_flags", "fd_filestat_get", "fd_prestat_get", "fd_renumber", "fd_tell", "sock_shutdown"},
	"iI":        {"fd_filestat_set_size"},
	"iii":       {"fd_prestat_dir_name", "path_create_directory", "path_remove_directory", "path_unlink_file", "sock_accept"},
	"iII":       {"fd_allocate", "fd_fdstat_set_rights"},
	"iiii":      {"fd_read"},
	"iIii":      {"fd_seek"},
	"iIIi":      {"fd_advise", "fd_filestat_set_times"},
	"iiiii":     {"path_filestat_get", "path_symlink", "sock_send"},
	"iiiIi":     {"fd_pread", "fd_pwrite", "fd_readdir"},
	"iiiiii":    {"path_readlink", "path_rename", "sock_recv"},
	"iiiiiii":   {"path_link"},
	"iiiiIIi":   {"path_filestat_set_times"},
	"iiiiiIIii": {"path_open"},
}

func wasiFuncs() []HostFunc {
	succeed := func(*Instance, []uint64) errno { return errnoSuccess }
	funcs := []HostFunc{
		wasiFunc("args_get", "ii", succeed),
		wasiFunc("args_sizes_get", "ii", emptySizes),
		wasiFunc("environ_get", "ii", succeed),
		wasiFunc("environ_sizes_get", "ii", emptySizes),
		wasiFunc("clock_res_get", "ii", clockResolution),
		wasiFunc("clock_time_get", "iIi", clockTime),
		wasiFunc("fd_fdstat_get", "ii", fileStatus),
		wasiFunc("fd_write", "iiii", fileWrite),
		wasiFunc("poll_oneoff", "iiii", poll),
		wasiFunc("random_get", "ii", randomBytes),
		wasiFunc("sched_yield", "", succeed),
		{Name: "proc_exit", Params: valueTypes("i"), Call: func(in *Instance, stack []uint64) error {
			return in.trap(fmt.Sprintf("%s %d", exitReason, stack[0]))
		}},
	}
	for params, names := range fileFuncs {
		for _, name := range names {
			funcs = append(funcs, wasiFunc(name, params, func(*Instance, []uint64) errno { return errnoBadFile }))
		}
	}
	return funcs
}

func wasiFunc(name, params string, call func(*Instance, []uint64) errno) HostFunc {
	return HostFunc{name, valueTypes(params), valueTypes("i"), func(in *Instance, stack []uint64) error {
		stack[0] = uint64(call(in, stack))
		return nil
	}}
}

// valueTypes reads a signature in which i is i32, I is i64 and F is f64.
func valueTypes(letters string) []api.ValueType {
	byLetter := map[rune]api.ValueType{'i': api.ValueTypeI32, 'I': api.ValueTypeI64, 'F': api.ValueTypeF64}
	var types []api.ValueType
	for _, letter := range letters {
		types = append(types, byLetter[letter])
	}
	return types
}

// store writes the low size bytes of value to the guest.
func store(in *Instance, ptr uint64, size uint32, value uint64) errno {
	target, err := in.Bytes(uint32(ptr), size)
	if err != nil {
		return errnoFault
	}
	copy(target, littleEndian.AppendUint64(nil, value))
	return errnoSuccess
}

func emptySizes(in *Instance, args []uint64) errno {
	return max(store(in, args[0], 4, 0), store(in, args[1], 4, 0))
}

func clockResolution(in *Instance, args []uint64) errno { return store(in, args[1], 8, clockStep) }

func clockTime(in *Instance, args []uint64) errno {
	in.clock += clockStep
	return store(in, args[2], 8, clockStart+in.clock)
}

func isOutput(fd uint64) bool { return fd == 1 || fd == 2 }

// fileStatus describes the outputs as terminals, so that C libraries flush them at each line.
func fileStatus(in *Instance, args []uint64) errno {
	const statusSize, characterDevice, rightToWrite = 24, 2, 1 << 6
	if !isOutput(args[0]) {
		return errnoBadFile
	}
	status, err := in.Bytes(uint32(args[1]), statusSize)
	if err != nil {
		return errnoFault
	}
	clear(status)
	status[0], status[8] = characterDevice, rightToWrite
	return errnoSuccess
}

// fileWrite may take only a part of what it is given, as write(2) may.
func fileWrite(in *Instance, args []uint64) errno {
	const bufferSize = 8
	if !isOutput(args[0]) {
		return errnoBadFile
	}
	buffers, err := in.memory.view(uint32(args[1]), min(args[2], maxVector)*bufferSize)
	if err != nil {
		return errnoFault
	}
	written := 0
	for buffer := range slices.Chunk(buffers, bufferSize) {
		text, err := in.Bytes(littleEndian.Uint32(buffer), littleEndian.Uint32(buffer[4:]))
		if err != nil {
			return errnoFault
		}
		text = text[:min(len(text), maxTransfer-written)]
		in.output.write(text)
		written += len(text)
	}
	return store(in, args[3], 4, uint64(written))
}

// poll reports every subscription at once. A sleep moves the guest's clock and takes no time.
func poll(in *Instance, args []uint64) errno {
	const subscriptionSize, eventSize, clockEvent, absoluteTime = 48, 32, 0, 1
	count := args[2]
	if count == 0 || count > maxVector {
		return errnoInvalid
	}
	subscriptions, err := in.memory.view(uint32(args[0]), count*subscriptionSize)
	if err != nil {
		return errnoFault
	}
	events, err := in.memory.view(uint32(args[1]), count*eventSize)
	if err != nil {
		return errnoFault
	}
	now := in.clock
	for subscription := range slices.Chunk(subscriptions, subscriptionSize) {
		userData, kind, result := littleEndian.Uint64(subscription), subscription[8], errnoBadFile
		if kind == clockEvent {
			timeout := min(littleEndian.Uint64(subscription[24:]), math.MaxInt64)
			wake := now + timeout
			if subscription[40]&absoluteTime != 0 {
				wake = max(timeout, clockStart) - clockStart
			}
			in.clock, result = max(in.clock, wake), errnoSuccess
		}
		clear(events[:eventSize])
		littleEndian.PutUint64(events, userData)
		events[8], events[10] = byte(result), kind
		events = events[eventSize:]
	}
	return store(in, args[3], 4, count)
}

func randomBytes(in *Instance, args []uint64) errno {
	target, err := in.Bytes(uint32(args[0]), uint32(args[1]))
	if err != nil {
		return errnoFault
	}
	for part := range slices.Chunk(target, maxTransfer) {
		_, _ = in.random.Read(part) // It cannot fail.
		if in.watch.lapHost(); in.interrupted() != nil {
			break // The guest is aborted on its way back.
		}
	}
	return errnoSuccess
}
