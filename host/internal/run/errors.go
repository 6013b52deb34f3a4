package run

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/host/internal/rundir"
)

// Package host exports these, and documents them.
var (
	ErrStopped    = errors.New("interrupted")
	ErrCheckpoint = errors.New("cannot save a checkpoint")
)

// DivergedError reports a loss, a gradient or an updated weight that is NaN or infinite.
type DivergedError struct {
	Step  int64
	Loss  float64
	Cause string
	// Overflowed says that the loss scale has fallen as far as it can.
	Overflowed bool
}

func (e *DivergedError) Error() string {
	what := fmt.Sprintf("the loss is %v", e.Loss)
	advice := "training diverged; lower the learning rate or clip the gradients"
	switch {
	case e.Overflowed:
		what = "the gradients are not finite even at loss scale 1"
		advice = "lower the learning rate, check the data, or use train.precision mixed_bfloat16 or float32"
	case !math.IsNaN(e.Loss) && !math.IsInf(e.Loss, 0):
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

// IsInterruption reports whether a run ended because it was told to.
func IsInterruption(err error) bool {
	return errors.Is(err, ErrStopped) || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
}

// FailureOf returns the record of a run that err ended after that step. reason is the error's text as it may be shown.
func FailureOf(err error, step int64, reason string) rundir.Failure {
	if diverged, ok := errors.AsType[*DivergedError](err); ok {
		return rundir.Failure{Diverged: true, Step: diverged.Step, Reason: reason}
	}
	return rundir.Failure{Diverged: errors.Is(err, model.ErrNotFinite), Step: step, Reason: reason}
}
