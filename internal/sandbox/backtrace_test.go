package sandbox

import (
	"errors"
	"testing"
	"time"
)

func TestBacktrace(t *testing.T) {
	const (
		// At 16 are the address and the length of a text, and at 24 those of one outside the memory.
		data = `(data (i32.const 16) "\20\00\00\00\09\00\00\00\ff\ff\00\00\09\00\00\00at a\n\1b[2J")`
		text = "\n  at a\n  \\x1b[2J"

		callHook = `(call $hook (i32.const 0) (i32.const 0))`
		exit     = `(call $exit (i32.const 1))`
		imports  = importHook + `(import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))`
	)
	for name, test := range map[string]struct{ run, backtrace, want string }{
		"refusal": {callHook, `(i32.const 16)`, "the hook failed" + text},
		"exit":    {exit, `(i32.const 16)`, "the plugin failed" + text},
		"timeout": {
			`(loop (br 0))`, `(i32.const 16)`,
			"the plugin ran for more than 200ms; if it is slow rather than stuck, raise --max-plugin-time" + text,
		},
		"empty":        {exit, `(i32.const 0)`, "the plugin exited with status 1"},
		"bad address":  {callHook, `(i32.const -4)`, "the hook failed"},
		"bad text":     {callHook, `(i32.const 24)`, "the hook failed"},
		"crashes":      {callHook, `(unreachable)`, "the hook failed"},
		"is too eager": {exit, callHook + `(i32.const 16)`, "the plugin exited with status 1"},
	} {
		t.Run(name, func(t *testing.T) {
			code := data + `(func (export "run") ` + test.run + `) (func (export "trainhost_backtrace") (result i32) ` + test.backtrace + `)`
			r := newRuntime(t, Config{Limits: Limits{Time: 200 * time.Millisecond}})
			err := instantiate(t, load(t, r, plugin(t, imports, code))).Call(t.Context(), nil, "run")
			if err == nil || err.Error() != test.want {
				t.Fatalf("got %q, want %q", err, test.want)
			}
			if _, isTrap := errors.AsType[*Trap](err); !isTrap && !errors.Is(err, errHook) {
				t.Error("the cause is lost")
			}
		})
	}
}
