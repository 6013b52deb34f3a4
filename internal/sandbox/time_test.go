package sandbox

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"
)

// These tests hold no stopwatch. Each guest would run for hours, so passing means that it was stopped.

const tooSlow = "the plugin ran for more than 20ms; if it is slow rather than stuck, raise --max-plugin-time"

var impatient = Config{Limits: Limits{Time: 20 * time.Millisecond}}

func stalls() []misbehaviour {
	var tree strings.Builder
	for i := range 60 {
		fmt.Fprintf(&tree, `(func $f%d (call $f%d) (call $f%[2]d))`, i, i+1)
	}
	const grow = `(drop (memory.grow (i32.const 1023)))`
	return []misbehaviour{
		{name: "loop", code: spin},
		{name: "loop with a value", code: run(`(i32.const 0) (loop (param i32) (br_table 0 0 (i32.const 1) (i32.const 1)))`)},
		{name: "call tree", code: tree.String() + `(func $f60)` + run(`(call $f0)`)},
		{name: "memory.fill", code: run(grow + `(loop (memory.fill (i32.const 0) (i32.const 1) (i32.const 0x4000000)) (br 0))`)},
		{name: "memory.copy", code: run(grow + `(loop (memory.copy (i32.const 1) (i32.const 0) (i32.const 0x3000000)) (br 0))`)},
		{name: "table.fill", code: `(table 1000000 funcref)` + run(`(loop (table.fill (i32.const 0) (ref.null func) (i32.const 1000000)) (br 0))`)},
		{name: "random_get", imports: `(import "wasi_snapshot_preview1" "random_get" (func $random (param i32 i32) (result i32)))`,
			code: run(grow + `(loop (drop (call $random (i32.const 0) (i32.const 0x4000000))) (br 0))`)},
		{name: "printing", imports: importWrite, code: printFunc + run(grow+`(loop (call $print (i32.const 0) (i32.const 0x4000000)) (br 0))`)},
		// Unless this v128.const is given its short opcode, wazero takes it for another instruction, and its value for a loop.
		{name: "padded opcode", code: run(`(raw "\fd\8c\00" "\03\40\0c\00\0b\01\01\01\01\01\01\01\01\01\01\01") drop (loop (br 0))`)},
	}
}

func TestStalls(t *testing.T) {
	r := newRuntime(t, impatient)
	for _, c := range stalls() {
		t.Run(c.name, func(t *testing.T) {
			m := load(t, r, plugin(t, c.imports, c.code))
			defer m.Close()
			in, err := m.Instantiate(t.Context())
			if err == nil {
				err = in.Call(t.Context(), nil, "run")
			}
			wantError(t, withoutOutput(err), tooSlow)
		})
	}
}

func withoutOutput(err error) error {
	if trap, ok := errors.AsType[*Trap](err); ok {
		return &Trap{Reason: trap.Reason}
	}
	return err
}

func TestStallsDuringStartUp(t *testing.T) {
	for _, code := range []string{`(func $f (loop (br 0))) (start $f)`, `(func (export "_initialize") (loop (br 0)))`} {
		_, err := load(t, newRuntime(t, impatient), plugin(t, "", code)).Instantiate(t.Context())
		wantError(t, err, tooSlow)
	}
}

func TestTimeInHostFunctionsCounts(t *testing.T) {
	sleep := hook(func(*Instance, uint32, uint32) error { time.Sleep(2 * impatient.Limits.Time); return nil })
	in, err := load(t, newRuntime(t, impatient), plugin(t, importHook, callHook)).Instantiate(t.Context())
	if err == nil {
		err = in.Call(t.Context(), sleep, "run")
	}
	wantError(t, err, tooSlow)
}

func TestSuspensionIsNotCharged(t *testing.T) {
	watch := stopwatch{last: time.Since(epoch) - time.Hour}
	if watch.lapGuest(); watch.spent != longestGuestLap {
		t.Errorf("an hour between two yields was charged as %v", watch.spent)
	}
}

// interrupt runs stop on another goroutine while a guest spins, and returns the call's error.
func interrupt(t *testing.T, ctx context.Context, stop func(*Instance)) error {
	in := start(t, Config{Limits: Limits{Time: time.Hour}}, importHook, run(`(call $hook (i32.const 0) (i32.const 0)) (loop (br 0))`))
	return in.Call(ctx, hook(func(*Instance, uint32, uint32) error { go stop(in); return nil }), "run")
}

func TestCollectorAndCancellationGetThroughOnOneThread(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	ctx, cancel := context.WithCancelCause(t.Context())
	wantError(t, interrupt(t, ctx, func(*Instance) { runtime.GC(); cancel(errHook) }), "the hook failed")
}

func TestClosingWhileACallRuns(t *testing.T) {
	for _, stop := range []func(*Instance){
		func(in *Instance) { in.Close() },
		func(in *Instance) { in.module.Close() },
		func(in *Instance) { _ = in.module.runtime.Close() },
	} {
		if err := interrupt(t, t.Context(), stop); !errors.Is(err, ErrClosed) || !errors.Is(err, context.Canceled) {
			t.Errorf("got %v, want a cancellation", err)
		}
	}
}
