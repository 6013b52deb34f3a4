package host

import (
	"context"
	"errors"
	"runtime"
	"time"

	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/host/internal/sweep"
	"github.com/trainhost/trainhost/internal/job"
)

// Grid describes the jobs of a sweep: one for each combination of values.
type Grid struct {
	// JobFile and Overrides are as for [LoadJob].
	JobFile   string
	Overrides []Override
	// Over holds PATH=A,B,C for each setting that varies. The path and each value are what [Set] takes.
	Over []string
}

// SweepOptions are the settings of a sweep that are not part of its jobs. Only Dir is required.
type SweepOptions struct {
	// Options apply to every run, with these differences. Dir is the sweep's directory, and Resume continues the sweep there.
	// Limits.JobMemory is for all live runs together. The default of Threads follows from the cores, the runs and their size.
	// Progress and Profile are not used, and a Cluster of several ranks is refused.
	Options
	// Parallel is the most runs that train at once. The default is as many as the cores and the memory allow.
	Parallel int
	// Report is called about ten times a second, and RunEnded when a run has finished, diverged or failed. No two calls overlap.
	Report   func(SweepProgress)
	RunEnded func(SweepRun)
}

// SweepProgress is the state of a sweep.
type SweepProgress struct {
	// IsChecking says that training has not begun. Only Runs and Share are set then.
	IsChecking bool
	// Runs counts all combinations. Finished and Diverged include those from before a resume.
	Runs, Running, Finished, Diverged, Failed int
	// Share is how much of the checks, or of the training, is done: from 0 to 1.
	Share float64
	// Elapsed is the time since training began. Left is an estimate, or 0 before the first step.
	Elapsed, Left time.Duration
}

// SweepRun is what became of one combination. One that neither finished nor has an Err was stopped, or has not started.
type SweepRun struct {
	Dir string
	// Settings holds PATH=VALUE for each of Grid.Over.
	Settings []string
	Finished bool
	// Test is the saved model's evaluation. It is nil without a test split, and for a run that finished before a resume.
	Test *Evaluation
	// Err says why the run ended without a model. If Diverged, that was at Step, and otherwise after Step.
	Err      error
	Diverged bool
	Step     int64
}

// Sweep trains a run for each combination, as [Train] would with the sweep's threads, in folders of one directory.
//
// It first checks them all. A sweep that is refused returns no runs and changes nothing on disk. A run that diverges or fails
// is no error of the sweep, which goes on. A full disk, changed data and Options.Stop end it, and the runs so far come with the error.
func Sweep(ctx context.Context, grid Grid, options SweepOptions) ([]SweepRun, error) {
	file := job.File{Path: builtinName, Text: builtinJob, IsBuiltin: true}
	if grid.JobFile != "" {
		var err error
		file, err = job.ReadFile(grid.JobFile)
		if err != nil {
			return nil, publicError(err)
		}
	}
	results, err := sweep.Run(ctx, sweep.Spec{File: file, Overrides: changesOf(grid.Overrides), Over: grid.Over}, options.forSweep())
	var runs []SweepRun
	for _, result := range results {
		runs = append(runs, publicSweepRun(result))
	}
	return runs, publicError(err)
}

func (o SweepOptions) forSweep() sweep.Options {
	o.Profile = false
	options := sweep.Options{Options: o.forRun(), Parallel: o.Parallel, Cores: runtime.GOMAXPROCS(0)}
	if o.Report != nil {
		options.Report = func(p sweep.Progress) { o.Report(SweepProgress(p)) }
	}
	if o.RunEnded != nil {
		options.RunEnded = func(result sweep.Result) { o.RunEnded(publicSweepRun(result)) }
	}
	return options
}

func publicSweepRun(result sweep.Result) SweepRun {
	r := SweepRun{
		Dir:      result.Dir,
		Settings: result.Settings,
		Finished: result.State == rundir.StateFinished,
		Test:     publicEvaluation(result.Test),
		Diverged: result.State == rundir.StateDiverged,
		Step:     result.Step,
	}
	if r.Diverged || result.State == rundir.StateFailed {
		r.Err = errors.New(result.Reason)
	}
	return r
}
