package sweep

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"syscall"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/trainhost/trainhost/host/internal/run"
	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/internal/files"
)

// firstStepGrace is how long a run that is asked to stop may take over its first step. It has nothing to save before that ends.
const firstStepGrace = time.Second

// train takes the pending runs in order. One that diverges or fails is recorded, unless the cause would fail the others too.
// Then they are stopped as by Options.Stop, with a checkpoint.
func (s *sweep) train(ctx context.Context) ([]Result, error) {
	var pending []*combination
	for _, c := range s.combinations {
		if c.isPending {
			pending = append(pending, c)
		}
	}
	s.announce(len(pending))
	stopping, stop := s.untilStopped(ctx)
	defer stop(nil)
	t := newTracker(s.combinations, s.options)
	var fatal firstError
	inParallel(len(pending), s.schedule.parallel, func() bool { return stopping.Err() != nil }, func(i int) {
		if err := s.trainOne(ctx, stopping, pending[i], t); err != nil {
			fatal.offer(err)
			stop(err)
		}
	})
	t.close()
	s.notices.summarize()

	var results []Result
	isComplete := true
	for _, c := range s.combinations {
		results = append(results, c.Result)
		isComplete = isComplete && !c.isPending
	}
	switch {
	case fatal.err != nil:
		return results, fatal.err
	case !isComplete:
		return results, context.Cause(stopping)
	}
	return results, nil
}

// firstError is safe for concurrent use.
type firstError struct {
	once sync.Once
	err  error
}

func (f *firstError) offer(err error) { f.once.Do(func() { f.err = err }) }

func (s *sweep) announce(pending int) {
	total := len(s.combinations)
	if pending == 0 {
		s.notices.inform("the sweep in %s has no run left to train", s.options.Dir)
		return
	}
	what := english.Plural(pending, "run", "")
	if pending < total {
		what = fmt.Sprintf("the other %d of %d runs", pending, total)
	}
	how := fmt.Sprintf("%d at a time, with %s a run", s.schedule.parallel, english.Plural(s.schedule.threads, "thread", ""))
	if s.limitedBy != "" {
		how += " (" + s.limitedBy + ")"
	}
	s.notices.inform("training %s, %s", what, how)
}

// trainOne returns an error only if the sweep cannot go on. ctx abandons the run, and stopping lets it save a checkpoint.
func (s *sweep) trainOne(ctx, stopping context.Context, c *combination, t *tracker) error {
	if err := s.lock.Check(); err != nil {
		return err
	}
	spec, err := s.jobs.Job(c.values)
	if err != nil {
		return err
	}
	if !files.IsRun(c.Dir) {
		if err := rundir.ForgetFailure(c.Dir); err != nil {
			return err
		}
	}
	live := t.begin()
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	defer context.AfterFunc(stopping, func() {
		time.AfterFunc(firstStepGrace, func() {
			if !live.hasStepped() {
				abandon()
			}
		})
	})()
	options := s.runOptions(s.schedule)
	options.Dir = c.Dir
	options.Resume = true
	options.Stop = stopping.Done()
	options.Progress = live.update
	options.Logger = s.notices.ofRun(c)
	options.Admit = func(inputs run.Inputs) error { return s.admit(c, inputs) }
	result, err := run.Train(ctx, spec, options)
	err = c.conclude(result, err, stopping.Err() != nil)
	t.end(live, c)
	if err != nil {
		return fmt.Errorf("the sweep has stopped at the run with %v: %w", c, err)
	}
	return nil
}

// conclude sets the combination's outcome, and sees that its folder tells the same.
func (c *combination) conclude(result run.Result, err error, isStopping bool) error {
	switch {
	case err == nil:
		c.Outcome = rundir.Outcome{State: rundir.StateFinished}
		c.Test = result.Test
	case endsSweep(err):
		c.Outcome, _ = rundir.ReadOutcome(c.Dir) // err says more
		return err
	case isStopping && run.IsInterruption(err):
		c.Outcome, err = rundir.ReadOutcome(c.Dir)
		return err
	default:
		failure := run.FailureOf(err, result.Step, err.Error())
		c.Outcome = failure.Outcome()
		// A run that has taken a step records its own failure.
		if recorded, _ := rundir.ReadOutcome(c.Dir); recorded.State != c.State || result.Dir == "" {
			if writeErr := rundir.WriteEarlyFailure(c.Dir, failure); writeErr != nil {
				return errors.Join(err, writeErr)
			}
		}
	}
	c.isPending = false
	return nil
}

// endsSweep reports whether a run's error is about the disk or the files, and not about its settings.
func endsSweep(err error) bool {
	_, isChanged := errors.AsType[*changedInputError](err)
	fileErr, _ := errors.AsType[*fs.PathError](err)
	cannotWrite := fileErr != nil && (fileErr.Op == "write" || fileErr.Op == "mkdir")
	return isChanged || cannotWrite || errors.Is(err, run.ErrCheckpoint) || errors.Is(err, rundir.ErrInUse) ||
		errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}
