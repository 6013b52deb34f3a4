package main

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyANoticeLetsALongStepFinish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for cause, want := range map[error]bool{context.Canceled: true, errNotice: false} {
			interrupted, interrupt := context.WithCancelCause(t.Context())
			interrupt(cause)
			step, abandon := context.WithCancel(t.Context())
			abandonStuckStep(interrupted, abandon)
			time.Sleep(2 * stepGrace)
			if got := step.Err() != nil; got != want {
				t.Errorf("after %q, the step was abandoned: %v", cause, got)
			}
		}
	})
}
