package run

import (
	"errors"
	"fmt"
	"math"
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
