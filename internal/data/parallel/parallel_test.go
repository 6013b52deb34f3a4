package parallel

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
)

func TestTheErrorIsThatOfTheFirstTaskThatFails(t *testing.T) {
	const count, firstBad = 1000, 500
	runs := make([]int, count)
	err := Each(t.Context(), count, func(task int) error {
		runs[task]++
		if task >= firstBad {
			return fmt.Errorf("task %d", task)
		}
		return nil
	})
	if err == nil || err.Error() != "task 500" || !slices.Equal(runs[:firstBad], slices.Repeat([]int{1}, firstBad)) {
		t.Errorf("got %v after the runs %v", err, runs)
	}
}

func TestNoTaskStartsOnceTheContextHasEnded(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	err := Each(ctx, 3, func(task int) error {
		t.Errorf("task %d ran", task)
		return nil
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
