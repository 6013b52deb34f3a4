package sandbox

import (
	"errors"
	"fmt"
	"runtime"
	"strings"

	"github.com/trainhost/trainhost/internal/safetext"
)

// Trap is the error of a guest that crashed, exited or ran into a limit.
type Trap struct {
	// Reason completes the sentence "the plugin ...".
	Reason string
	// Output is the end of what the guest printed during the call, safe to show.
	Output []string
	// Exceeded is the limit that stopped the guest, if one did.
	Exceeded Limit
}

// Limit names a field of Limits.
type Limit int

// The limits that can stop a running guest.
const (
	TimeLimit Limit = iota + 1
	MemoryLimit
)

func (t *Trap) Error() string {
	if len(t.Output) == 0 {
		return "the plugin " + t.Reason
	}
	return "the plugin " + t.Reason + "; it printed:\n  " + strings.Join(t.Output, "\n  ")
}

const exitReason = "exited with status"

// trapReasons puts wazero's traps, whose types it does not export, in plain words.
var trapReasons = map[string]string{
	"unreachable":                   "panicked or reached an unreachable instruction",
	"stack overflow":                "overflowed its call stack of 50 MB; look for endless recursion",
	"out of bounds memory access":   "read or wrote outside its memory; look for a bad pointer, or a stack that deep recursion or large locals filled",
	"integer divide by zero":        "divided an integer by zero",
	"integer overflow":              "overflowed an integer in a division or a conversion",
	"invalid conversion to integer": "converted NaN to an integer",
	"invalid table access":          "used a null or invalid function pointer",
	"indirect call type mismatch":   "called a function pointer with the wrong signature",
}

func (in *Instance) trap(reason string) *Trap {
	trap := &Trap{Reason: reason, Output: in.output.lastWords()}
	if in.memory.refused {
		limit := formatSize(int64(in.memory.limit))
		trap.Reason = fmt.Sprintf("needs more than %s of memory; if that is expected, raise --max-plugin-memory", limit)
		trap.Exceeded = MemoryLimit
	}
	return trap
}

// explain turns an error from wazero into the error of the call.
func (in *Instance) explain(err error) error {
	if in.aborted != nil {
		return in.aborted
	}
	if _, ok := errors.AsType[runtime.Error](err); ok {
		return fmt.Errorf("internal error in the host, please report it: %w", err) // It keeps the Go stack.
	}
	cause := err
	for errors.Unwrap(cause) != nil {
		cause = errors.Unwrap(cause)
	}
	if reason, ok := trapReasons[cause.Error()]; ok {
		return in.trap(reason)
	}
	return in.trap("failed: " + firstLine(err))
}

func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return safetext.Line(line)
}
