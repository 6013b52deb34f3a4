package host

import (
	"errors"
	"fmt"
	"math"

	"github.com/trainhost/trainhost/devices/cluster"
	"github.com/trainhost/trainhost/host/internal/plugin"
	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/safetext"
)

// ErrDirInUse is wrapped by the error for a directory that already holds a run, or that another process is using.
var ErrDirInUse = rundir.ErrInUse

// ErrStopped is wrapped by the error of a run that Options.Stop ended.
var ErrStopped = errors.New("interrupted")

// ErrCheckpoint is wrapped by the error for a checkpoint that could not be written. The earlier ones are unharmed.
var ErrCheckpoint = errors.New("cannot save a checkpoint")

// JobError is a mistake in a job, in an override, or in a file that they name.
type JobError struct {
	// Origin is the job file, the override, or another rank that found the mistake. Line is 0 unless it is the file.
	Origin string
	Line   int
	// Err is the whole message, with that position in it.
	Err error
}

func (e *JobError) Error() string { return e.Err.Error() }
func (e *JobError) Unwrap() error { return e.Err }

// PluginError is a plugin that trapped, gave up, broke a rule of the ABI or went over a limit.
// It lies within a [*JobError] if a change to the job can cure it.
type PluginError struct {
	// Module is the plugin's name in messages: that of its file, or Plugin.Name.
	Module string
	// Err is the whole message.
	Err error
}

func (e *PluginError) Error() string { return e.Err.Error() }
func (e *PluginError) Unwrap() error { return e.Err }

// DivergedError reports a loss, a gradient or an updated weight that is NaN or infinite. The run writes no model.
type DivergedError struct {
	Step int64
	// Loss is finite if the trouble began after it.
	Loss float64
	// Cause names the first layer and op that gave such a value, or is empty if they could not be found.
	Cause string
	// overflowed says that the loss scale has fallen as far as it can.
	overflowed bool
}

func (e *DivergedError) Error() string {
	what := fmt.Sprintf("the loss is %v", e.Loss)
	advice := "training diverged; lower the learning rate or clip the gradients"
	switch isFinite := !math.IsNaN(e.Loss) && !math.IsInf(e.Loss, 0); {
	case e.overflowed:
		what = "the gradients are not finite even at loss scale 1"
		advice = "lower the learning rate, check the data, or use train.precision mixed_bfloat16 or float32"
	case isFinite:
		what = "a gradient or an updated weight is not finite"
		advice = "check the layers' formulas and the scale of the data, or lower the learning rate"
	case e.Step == 1:
		advice = "check the scale of the data, the starting weights and the layers' formulas"
	}
	if e.Cause != "" {
		advice += " (" + e.Cause + ")"
	}
	return fmt.Sprintf("%s at step %d: %s", what, e.Step, advice)
}

// cleanedError is an error whose text had to be made safe to show.
type cleanedError struct {
	text  string
	cause error
}

func (e *cleanedError) Error() string { return e.text }
func (e *cleanedError) Unwrap() error { return e.cause }

// publicError makes the text that plugins and files put in err safe to show, and gives a job's mistake the type that callers can test for.
func publicError(err error) error {
	if err == nil {
		return nil
	}
	if text := safetext.Lines(err.Error()); text != err.Error() {
		err = &cleanedError{text, err}
	}
	if failure, ok := errors.AsType[*plugin.Failure](err); ok {
		err = &PluginError{Module: failure.Module, Err: err}
	}
	if mistake, ok := errors.AsType[*job.Error](err); ok {
		return &JobError{Origin: mistake.Pos.Origin, Line: mistake.Pos.Line, Err: err}
	}
	if remote, ok := errors.AsType[*cluster.RankError](err); ok && remote.Refused {
		return &JobError{Origin: fmt.Sprint("rank ", remote.Rank), Err: err}
	}
	return err
}
