package plugin

import (
	"errors"
	"fmt"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/safetext"
	"github.com/trainhost/trainhost/internal/sandbox"
)

// MisfitError says that a component cannot take the options or shapes that it was
// given. Unlike a crash or a misuse of the ABI, a change to the job is the likely cure.
type MisfitError struct {
	Err error
	// Refused says that the plugin itself gave up, by calling fail.
	Refused bool
}

func (e *MisfitError) Error() string { return e.Err.Error() }
func (e *MisfitError) Unwrap() error { return e.Err }

var phaseNames = map[abi.Phase]string{
	abi.Describing: "while the module describes itself",
	abi.Calling:    "during " + abi.ExportCall,
	abi.Tracing:    "while a component is traced",
	abi.Computing:  "while a kernel runs",
}

// bind adapts a generated function to the sandbox. The state of the running call
// serves it, if that state implements the function's phase.
func bind[Host any](name string, phase abi.Phase, call func(Host, *arguments) error) func(*sandbox.Instance, []uint64) error {
	return func(instance *sandbox.Instance, stack []uint64) error {
		state := instance.State()
		if phase == abi.Always {
			state = basics{instance}
		}
		host, available := state.(Host)
		if !available {
			return fmt.Errorf("%s is available only %s", name, phaseNames[phase])
		}
		a := arguments{instance: instance, stack: stack}
		err := call(host, &a)
		if err == nil {
			err = a.writeResults()
		}
		if _, misfit := errors.AsType[*MisfitError](err); err == nil || misfit {
			return err
		}
		return fmt.Errorf("%s: %w", name, err)
	}
}

// basics serves the functions that need no call.
type basics struct{ instance *sandbox.Instance }

func (basics) Fail(message string) error {
	return &MisfitError{Err: errors.New(safetext.Line(message)), Refused: true}
}

func (b basics) Log(message string) error {
	b.instance.Print(message)
	return nil
}

func (basics) HasOp(name string) (int32, error) {
	if op := graph.Lookup(name); op != nil && !op.Internal {
		return 1, nil
	}
	return 0, nil
}
