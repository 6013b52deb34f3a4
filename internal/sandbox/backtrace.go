package sandbox

import (
	"fmt"
	"strings"
	"time"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/safetext"
)

const (
	// backtraceTime is what a guest gets to say where it was, on top of the time of the call that failed.
	backtraceTime    = 2 * time.Second
	maxBacktraceSize = 256 << 10
)

// addBacktrace adds to the error of a call what the guest says of where it was stopped. An interpreter can tell, since its
// frames are still in its memory. That may be in any state, so whatever goes wrong here leaves the error as it is.
func (in *Instance) addBacktrace(failure error) error {
	if _, _, ok := in.module.Export(abi.ExportBacktrace); !ok {
		return failure
	}
	watch := in.watch
	defer func() { in.watch.spent = watch.spent }()
	in.state, in.aborted, in.output.muted = nil, nil, true
	in.watch.reset()
	in.watch.spent = in.module.runtime.limits.Time - backtraceTime
	address, err := in.invoke(abi.ExportBacktrace, nil)
	if err != nil {
		return failure
	}
	span, err := in.Bytes(uint32(address), 8)
	if err != nil {
		return failure
	}
	text, err := in.Bytes(littleEndian.Uint32(span), min(littleEndian.Uint32(span[4:]), maxBacktraceSize))
	if err != nil || len(text) == 0 {
		return failure
	}
	if trap, ok := failure.(*Trap); ok && strings.HasPrefix(trap.Reason, exitReason) { //nolint:errorlint // not a nested call's
		trap.Reason, trap.Output = "failed", nil // The text says why.
	}
	// Indented, no line of it can pass for one of the host's.
	lines := safetext.Lines(strings.TrimRight(string(text), "\n"))
	return fmt.Errorf("%w\n  %s", failure, strings.ReplaceAll(lines, "\n", "\n  "))
}
