package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trainhost/trainhost/host"
)

func newSweepCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sweep [JOB.yaml] --over PATH=A,B,C --out DIR",
		Short: "Train a run for each combination of values",
		Long: `Train a run for each combination of the values of --over, and print a table of them, best first.

Every combination is checked before any trains. Runs share the cores and --max-memory.
One that diverges is recorded, and the sweep goes on. To continue a sweep, or to add
values to it, repeat the command with --resume.`,
		Example: `  trainhost sweep job.yaml --over optimizer.learning_rate=0.001,0.003,0.01 --over train.seed=0,1,2 --out runs/rates
  trainhost sweep job.yaml --plugin lion.wasm --over optimizer.type=lion,adamw --out runs/lion
  trainhost sweep job.yaml --over 'optimizer={type: sgd, momentum: 0.9},{type: adam}' --out runs/optimizers`,
		Args: arguments(0, 1, "one job file"),
	}
	var grid host.Grid
	var options host.SweepOptions
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringArrayVar(&grid.Over, "over", nil, "vary a key of the job over values, as `PATH=A,B,C`; each is what --set takes; may repeat")
	loadJob := addRunFlags(cmd, &options.Options)
	flags.Lookup("out").Usage = "write the runs to folders in `DIR`"
	flags.Lookup("threads").Usage = "give each run `N` cores (default: the cores divided among the live runs)"
	flags.Lookup("max-memory").Usage = "the most memory for all live runs together; the default follows this machine"
	flags.BoolVar(&options.Resume, "resume", false, "continue the sweep in --out's directory, or start it if there is none")
	flags.Var((*count)(&options.Parallel), "parallel", "train at most this many runs at once (default: as the cores and the memory allow)")

	checkFlags := cmd.PreRunE
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		if err := checkFlags(cmd, args); err != nil {
			return err
		}
		return checkSweepFlags(grid.Over, options.Dir)
	}
	cmd.RunE = onEveryRank(cmd, &options.Options, func(cmd *cobra.Command, args []string) error {
		// The job may be complete only with the swept values, so it is not loaded here.
		_, err := loadJob(args, func(path string, overrides ...host.Override) (*host.Job, error) {
			grid.JobFile = path
			grid.Overrides = overrides
			return nil, nil
		})
		if err != nil {
			return err
		}
		return runSweep(cmd, grid, options)
	})
	flags.Lookup("rank-timeout").Hidden = true // ranks meet only to refuse the launch with one message
	return cmd
}

func checkSweepFlags(over []string, dir string) error {
	if len(over) == 0 {
		return errors.New("sweep needs a setting to vary, as in --over optimizer.learning_rate=0.001,0.01; with --resume, repeat the whole command")
	}
	if dir == "" {
		return errors.New("sweep needs --out, the directory for its runs")
	}
	for _, axis := range over {
		path, _, _ := strings.Cut(axis, "=")
		for _, f := range jobFlags {
			isSection := strings.HasPrefix(f.path, path+".")
			if strings.ReplaceAll(path, "_", "-") == f.name && !isSection {
				return fmt.Errorf("--over takes a key of the job, as --set does; write %s in place of %s", f.path, path)
			}
		}
	}
	return nil
}

func runSweep(cmd *cobra.Command, grid host.Grid, options host.SweepOptions) error {
	screen := newConsole(cmd.ErrOrStderr())
	meter := &sweepMeter{screen: screen}
	options.Logger = screen.logger()
	options.Download = showDownloads(screen)
	options.Report = meter.update
	options.RunEnded = meter.runEnded
	runs, err := sweepUntilInterrupted(cmd.Context(), grid, options)
	screen.showStatus("")
	if err != nil {
		return err
	}
	err = printComparison(cmd.Context(), cmd.OutOrStdout(), options.Dir)
	return errors.Join(judgeSweep(runs), err)
}

// sweepUntilInterrupted is trainUntilInterrupted for all live runs.
func sweepUntilInterrupted(interrupted context.Context, grid host.Grid, options host.SweepOptions) ([]host.SweepRun, error) {
	ctx, abandon := context.WithCancel(context.WithoutCancel(interrupted))
	defer abandon()
	defer context.AfterFunc(interrupted, func() {
		options.Logger.Info(stoppingNotice)
		abandonStuckStep(interrupted, abandon)
	})()
	options.Stop = interrupted.Done()
	runs, err := host.Sweep(ctx, grid, options)
	if runs != nil && (errors.Is(err, host.ErrStopped) || errors.Is(err, context.Canceled)) {
		ended := countRuns(runs, func(r host.SweepRun) bool { return r.Finished || r.Err != nil })
		err = fmt.Errorf("%w after %d of %d runs; to continue, repeat the command with --resume", host.ErrStopped, ended, len(runs))
	}
	return runs, err
}

// judgeSweep takes divergence for a result, unless there is no other.
func judgeSweep(runs []host.SweepRun) error {
	if failed := countRuns(runs, func(r host.SweepRun) bool { return r.Err != nil && !r.Diverged }); failed > 0 {
		return fmt.Errorf("%d of %d runs failed; --resume tries them again", failed, len(runs))
	}
	if !slices.ContainsFunc(runs, func(r host.SweepRun) bool { return r.Finished }) {
		return errors.New("every run diverged; add lower learning rates with --resume, or clip the gradients")
	}
	return nil
}

func countRuns(runs []host.SweepRun, matches func(host.SweepRun) bool) (count int) {
	for _, r := range runs {
		if matches(r) {
			count++
		}
	}
	return count
}
