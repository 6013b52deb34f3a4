package link

import (
	"slices"
	"strings"
)

// The interpreter's libc calls WASI 0.2, which only components have. The functions here stand in for it: output goes to the
// sandbox's, and there are no files, input, network or environment. The clock and the random bytes start anew with each
// call from the host, so that a hook traces the same graph whichever instance serves it, and whatever that did before.

// What the linked module imports from the sandbox's WASI.
const (
	wasiModule = "wasi_snapshot_preview1"
	wasiWrite  = "fd_write"
	wasiExit   = "proc_exit"
)

const (
	second = 1e9
	// clockStart is 2020-01-01, as for any other plugin. clockStep passes at each reading, so that a wait for the clock ends.
	clockStart = 1577836800 * second
	clockStep  = 1000
	// maxWrite is the most that the sandbox takes at once.
	maxWrite = 64 << 10
)

func resetSystem() []byte {
	return slices.Concat(i64(clockStart), instruction(opGlobalSet, globalClock), i64(1), instruction(opGlobalSet, globalRandom))
}

// system returns the body for a function of WASI 0.2.
func (l *linker) system(f *function) []byte {
	// A function whose result is more than a number takes, last, the address to write it to.
	result := local(uint32(max(len(f.params), 1) - 1))
	store := func(op byte, offset uint32, value ...[]byte) []byte {
		return slices.Concat(result, slices.Concat(value...), access(op, offset))
	}
	clock := instruction(opGlobalGet, globalClock)
	advance := func(by []byte) []byte {
		return slices.Concat(clock, by, plain(opI64Add), instruction(opGlobalSet, globalClock))
	}
	okOrNone := store(opI32Store8, 0, i32(0))

	api, _, _ := strings.Cut(f.module[strings.IndexByte(f.module, '/')+1:], "@")
	switch api + "." + f.name {
	case "environment.get-arguments", "environment.get-environment", "preopens.get-directories":
		return functionBody(store(opI32Store, 0, i32(4)), store(opI32Store, 4, i32(0))) // An empty list.
	case "exit.exit":
		return functionBody(local(0), instruction(opCall, l.importIndex[wasiExit]))
	case "stdin.get-stdin", "stdout.get-stdout", "stderr.get-stderr", "instance-network.instance-network",
		"streams.[method]input-stream.subscribe", "streams.[method]output-stream.subscribe":
		return functionBody(i32(1)) // Any handle will do.
	case "terminal-stdin.get-terminal-stdin", "terminal-stdout.get-terminal-stdout", "terminal-stderr.get-terminal-stderr",
		"streams.[method]output-stream.blocking-flush":
		return functionBody(okOrNone)
	case "streams.[method]output-stream.check-write":
		return functionBody(okOrNone, store(opI64Store, 8, i64(maxWrite)))
	case "streams.[method]output-stream.write":
		// The result's 12 bytes first serve as fd_write's buffer list and count.
		const stdout = 1
		write := slices.Concat(i32(stdout), result, i32(1), result, i32(8), plain(opI32Add), instruction(opCall, l.importIndex[wasiWrite]))
		return functionBody(store(opI32Store, 0, local(1)), store(opI32Store, 4, local(2)), write, plain(opDrop), okOrNone)
	case "streams.[method]input-stream.read", "tcp-create-socket.create-tcp-socket", "udp-create-socket.create-udp-socket",
		"ip-name-lookup.resolve-addresses":
		// An error, of the second case: "closed" for a stream, and "access-denied" for the network.
		return functionBody(store(opI32Store8, 0, i32(1)), store(opI32Store8, 4, i32(1)))
	case "monotonic-clock.now":
		return functionBody(advance(i64(clockStep)), clock)
	case "monotonic-clock.resolution":
		return functionBody(i64(clockStep))
	case "monotonic-clock.subscribe-duration": // A sleep moves the clock and takes no time.
		return functionBody(advance(local(0)), i32(1))
	case "monotonic-clock.subscribe-instant":
		later := slices.Concat(local(0), clock, local(0), clock, plain(opI64GtU, opSelect))
		return functionBody(later, instruction(opGlobalSet, globalClock), i32(1))
	case "wall-clock.now":
		seconds := store(opI64Store, 0, clock, i64(second), plain(opI64DivU))
		return functionBody(advance(i64(clockStep)), seconds, store(opI64Store32, 8, clock, i64(second), plain(opI64RemU)))
	case "wall-clock.resolution":
		return functionBody(store(opI64Store, 0, i64(0)), store(opI32Store, 8, i32(clockStep)))
	case "random.get-random-bytes":
		return l.randomBytes()
	case "poll.poll": // The first is ready at once. Importing subprocess asks.
		list := store(opI32Store, 0, l.allocate(i32(4)))
		return functionBody(list, store(opI32Store, 4, i32(1)), result, access(opI32Load, 0), i32(0), access(opI32Store, 0))
	case "poll.[method]pollable.block":
		return functionBody()
	}
	if strings.HasPrefix(f.name, "[resource-drop]") {
		return functionBody()
	}
	return functionBody(plain(opUnreachable)) // The rest need a file or a socket, and none can be opened.
}

// allocate returns code that leaves the address of memory which libc will free.
func (l *linker) allocate(size []byte) []byte {
	const alignment = 4
	return slices.Concat(i32(0), i32(0), i32(alignment), size, l.call(find[*function](l.component, "cabi_realloc")))
}

// randomBytes is the body of a function (length i64, result i32). It takes the top bytes of Knuth's MMIX generator.
func (l *linker) randomBytes() []byte {
	const length, result, left, start = 0, 1, 2, 3
	const multiplier, increment = 6364136223846793005, 1442695040888963407
	state := instruction(opGlobalGet, globalRandom)
	return slices.Concat(
		plain(1, 2, typeI32), // Two more locals.
		local(result), local(length), plain(opI32WrapI64), instruction(opLocalTee, left), access(opI32Store, 4),
		local(result), l.allocate(local(left)), instruction(opLocalTee, start), access(opI32Store, 0),
		plain(opLoop, typeEmpty),
		local(left), plain(opI32Eqz), instruction(opBrIf, 1),
		state, i64(multiplier), plain(opI64Mul), i64(increment), plain(opI64Add), instruction(opGlobalSet, globalRandom),
		local(start), local(left), i32(1), plain(opI32Sub), instruction(opLocalTee, left), plain(opI32Add),
		state, i64(56), plain(opI64ShrU), access(opI64Store8, 0),
		instruction(opBr, 0),
		plain(opEnd, opEnd),
	)
}
