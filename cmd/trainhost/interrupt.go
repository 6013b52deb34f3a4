package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/trainhost/trainhost/host"
)

const (
	// Wrappers such as timeout signal both the process and its group, which must count as once.
	repeatedSignal = 100 * time.Millisecond
	// Slurm and Kubernetes kill 30 seconds after SIGTERM, so a longer wait would gain nothing.
	stepGrace = 25 * time.Second
	// Before its first step has ended, a process has nothing to save.
	firstStepGrace = time.Second

	stoppingNotice = "stopping; interrupt again to stop at once, without a new checkpoint"
)

// isRank says that an MPI launcher started this process. A scheduler that signals all of a job's processes
// then reaches it twice, the second time through the launcher, so a further SIGTERM does not count.
var isRank atomic.Bool

// errNotice is the cause of an interruption by SIGUSR1 or SIGUSR2.
var errNotice = fmt.Errorf("%w by a scheduler's notice", context.Canceled)

// interruptible returns a context that Ctrl-C, SIGTERM, SIGHUP or a scheduler's notice cancels.
// A second Ctrl-C or SIGTERM ends the process at once.
func interruptible() context.Context {
	// A write to a broken pipe then fails instead of ending the process. signal.Ignore would pass on to compilers.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	ctx, cancel := context.WithCancelCause(context.Background())
	// A terminal that closes can send several hangups, so none counts as a second signal. Under nohup they stay ignored.
	if !signal.Ignored(syscall.SIGHUP) {
		hangups := make(chan os.Signal, 1)
		signal.Notify(hangups, syscall.SIGHUP)
		go func() {
			<-hangups
			cancel(nil)
		}()
	}
	notices := make(chan os.Signal, 1)
	notifyOfPreemption(notices)
	go func() {
		<-notices
		cancel(errNotice)
	}()
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		cancel(nil)
		first := time.Now()
		for again := range signals {
			if time.Since(first) >= repeatedSignal && (again != syscall.SIGTERM || !isRank.Load()) {
				os.Exit(exitInterrupted)
			}
		}
	}()
	return ctx
}

// abandonStuckStep sets no deadline after a notice, which comes as early as its user has asked for.
func abandonStuckStep(interrupted context.Context, abandon func()) {
	if !errors.Is(context.Cause(interrupted), errNotice) {
		time.AfterFunc(stepGrace, abandon)
	}
}

// trainUntilInterrupted lets the step that is running when interrupted ends finish, and abandons one that is stuck.
func trainUntilInterrupted(interrupted context.Context, job *host.Job, options host.Options) (host.Result, error) {
	ctx, abandon := context.WithCancel(context.WithoutCancel(interrupted))
	defer abandon()
	var hasProgress atomic.Bool
	show := options.Progress
	options.Progress = func(progress host.Progress) {
		hasProgress.Store(true)
		show(progress)
	}
	defer context.AfterFunc(interrupted, func() {
		if options.Cluster.Rank() == 0 {
			options.Logger.Info(stoppingNotice)
			time.AfterFunc(firstStepGrace, func() { // only this rank sees progress
				if !hasProgress.Load() {
					abandon()
				}
			})
		}
		abandonStuckStep(interrupted, abandon)
	})()
	options.Stop = interrupted.Done()
	result, err := host.Train(ctx, job, options)
	switch {
	case result.Dir == "":
	case errors.Is(err, host.ErrStopped):
		err = fmt.Errorf("%w after step %d; continue with `trainhost run --resume --out %s`", err, result.Step, result.Dir)
	case errors.Is(err, context.Canceled) && !hasProgress.Load():
		err = fmt.Errorf("%w before a step had ended; --resume goes back to the last checkpoint", host.ErrStopped)
	case errors.Is(err, context.Canceled):
		err = fmt.Errorf("%w in a step that did not end within %v; --resume goes back to the last checkpoint", host.ErrStopped, stepGrace)
	}
	return result, err
}
