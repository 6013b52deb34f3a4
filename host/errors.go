package host

import (
	"errors"
	"fmt"

	"github.com/trainhost/trainhost/devices/cluster"
	"github.com/trainhost/trainhost/host/internal/plugin"
	"github.com/trainhost/trainhost/host/internal/run"
	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/safetext"
)

// ErrDirInUse is wrapped by the error for a directory that already holds a run, or that another process is using.
var ErrDirInUse = rundir.ErrInUse

// ErrStopped is wrapped by the error of a run that Options.Stop ended.
var ErrStopped = run.ErrStopped

// ErrCheckpoint is wrapped by the error for a checkpoint that could not be written. The earlier ones are unharmed.
var ErrCheckpoint = run.ErrCheckpoint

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
	return (&run.DivergedError{Step: e.Step, Loss: e.Loss, Cause: e.Cause, Overflowed: e.overflowed}).Error()
}

// restatedError has another text than its cause.
type restatedError struct {
	text  string
	cause error
}

func (e *restatedError) Error() string { return e.text }
func (e *restatedError) Unwrap() error { return e.cause }

// publicError makes the text that plugins and files put in err safe to show, and gives it the type that callers can test for.
func publicError(err error) error {
	if err == nil {
		return nil
	}
	text := safetext.Lines(job.WithoutLogin(err.Error()))
	if d, ok := errors.AsType[*run.DivergedError](err); ok {
		diverged := &DivergedError{Step: d.Step, Loss: d.Loss, Cause: d.Cause, overflowed: d.Overflowed}
		if diverged.Error() == text {
			return diverged
		}
		err = errors.Join(diverged, err)
	}
	if text != err.Error() {
		err = &restatedError{text, err}
	}
	if failure, ok := errors.AsType[*plugin.Failure](err); ok {
		err = &PluginError{Module: failure.Module, Err: err}
	}
	if mistake, ok := errors.AsType[*job.Error](err); ok {
		return &JobError{Origin: job.WithoutLogin(mistake.Pos.Origin), Line: mistake.Pos.Line, Err: err}
	}
	if remote, ok := errors.AsType[*cluster.RankError](err); ok && remote.Refused {
		return &JobError{Origin: fmt.Sprint("rank ", remote.Rank), Err: err}
	}
	return err
}
