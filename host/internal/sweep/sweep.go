// Package sweep trains a run for each combination of some settings' values. The runs are goroutines of one process.
//
//	sweep.go        Run, from the axes to the outcomes; it calls, in this order:
//	grid.go         lists the combinations, and adds them to the manifest; names.go names their folders
//	check.go        rehearses them, so that none is refused later; schedule.go says how many run at once, and on how many threads
//	resume.go       refuses a job, a module or data that differs from that of the earlier runs
//	train.go        trains them; progress.go and notices.go tell the user
package sweep

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/trainhost/trainhost/host/internal/run"
	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/host/internal/sweepdir"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/job"
)

// Spec says which jobs a sweep has.
type Spec struct {
	File job.File
	// Overrides apply to all of them.
	Overrides []job.Override
	// Over holds PATH=A,B,C for each axis.
	Over []string
}

// Options are the other settings. host.SweepOptions documents them.
type Options struct {
	// Options are those of each run, but that Dir and Resume are about the sweep, and that the memory limit is for all runs together.
	run.Options
	Parallel int
	// Cores is how many the sweep may keep busy.
	Cores    int
	Report   func(Progress)
	RunEnded func(Result)
}

// Result is what became of one combination.
type Result struct {
	Dir string
	// Settings holds PATH=VALUE for each axis.
	Settings []string
	rundir.Outcome
	// Test is set if the run has finished in this process, and has a test split.
	Test run.Scores
}

// Run returns a result for each combination, unless the sweep is refused. A refused one changes nothing on disk.
func Run(ctx context.Context, spec Spec, options Options) ([]Result, error) {
	if err := checkOptions(options); err != nil {
		return nil, err
	}
	axes, err := parseAxes(spec.Over)
	if err != nil {
		return nil, err
	}
	jobs, err := job.NewSweep(spec.File, spec.Overrides, axes)
	if err != nil {
		return nil, err
	}
	options.Shared = &run.Shared{}
	defer options.Shared.Close()
	s := &sweep{jobs: jobs, options: options, manifest: &sweepdir.Manifest{}, notices: newNotices(options.Logger)}
	defer s.release()
	if err := s.open(); err != nil {
		return nil, err
	}
	if err := s.listCombinations(); err != nil {
		return nil, err
	}
	if err := s.check(ctx); err != nil {
		return nil, err
	}
	if err := s.recordInputs(); err != nil {
		return nil, err
	}
	s.recordPulled()
	if err := s.writeManifest(); err != nil {
		return nil, err
	}
	if err := s.keepPulled(); err != nil {
		return nil, err
	}
	return s.train(ctx)
}

// sweep is the state of one call of Run.
type sweep struct {
	jobs    *job.Sweep
	options Options
	notices *notices

	manifest *sweepdir.Manifest
	// isResumed says that the manifest was read from the directory.
	isResumed bool
	// lock is nil in a new sweep until all checks have passed.
	lock *sweepdir.Lock

	// combinations are those that the axes name now. The manifest may have others too.
	combinations []*combination
	families     []*family
	schedule     schedule
	// limitedBy says why fewer runs go at once than the cores allow, or is empty.
	limitedBy string
}

func checkOptions(options Options) error {
	switch {
	case options.Dir == "":
		return errors.New("a sweep needs a directory")
	case options.Parallel < 0 || options.Threads < 0:
		return errors.New("the number of threads, or of runs at once, cannot be negative; zero means the default")
	case options.Group != nil && options.Group.Size() > 1:
		return job.Position{}.Errorf("%d ranks were launched, and a sweep runs in one process; start it without a launcher, "+
			"or set TRAINHOST_MPI=none and give each process its own values and --out", options.Group.Size())
	}
	return nil
}

// open takes over the sweep that is to be resumed, or else checks that the directory is free.
func (s *sweep) open() error {
	dir := s.options.Dir
	switch exists := sweepdir.Exists(dir); {
	case exists && !s.options.Resume:
		return alreadyHolds(dir)
	case !exists && files.IsRun(dir):
		return fmt.Errorf("%s holds a run, and a sweep needs a folder of its own: %w", dir, rundir.ErrInUse)
	case !exists:
		return checkFolder(dir)
	}
	lock, err := sweepdir.Acquire(dir)
	if err != nil {
		return err
	}
	s.lock = lock
	s.manifest, err = sweepdir.Read(dir)
	if err != nil {
		return job.Position{}.Errorf("%w", err)
	}
	s.isResumed = true
	return s.checkSameSettings()
}

func checkFolder(dir string) error {
	if _, err := files.StatRegular(dir); err == nil {
		return fmt.Errorf("%s is a file: %w", dir, rundir.ErrInUse)
	}
	return nil
}

func alreadyHolds(dir string) error {
	return fmt.Errorf("%s already holds a sweep: continue it with --resume, or %w", dir, rundir.ErrInUse)
}

// writeManifest claims the directory of a new sweep.
func (s *sweep) writeManifest() error {
	dir := s.options.Dir
	s.manifest.Threads = s.schedule.threads
	s.manifest.Settings = s.jobs.Settings()
	if s.isResumed {
		return s.manifest.Write(dir)
	}
	lock, err := sweepdir.Acquire(dir)
	if err != nil {
		return err
	}
	s.lock = lock
	if sweepdir.Exists(dir) { // another has come and gone during the checks
		return alreadyHolds(dir)
	}
	if err := s.manifest.Write(dir); err != nil {
		lock.Discard()
		return err
	}
	return nil
}

func (s *sweep) release() {
	if s.lock != nil {
		s.lock.Release()
	}
}

func (s *sweep) path(folder string) string { return filepath.Join(s.options.Dir, folder) }

// untilStopped returns a context that Options.Stop ends, with run.ErrStopped as its cause.
func (s *sweep) untilStopped(parent context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	go func() {
		select {
		case <-s.options.Stop:
			cancel(run.ErrStopped)
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}
