package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/trainhost/trainhost/host"
)

// onEveryRank runs work, with a cluster in options if an MPI launcher started this process.
func onEveryRank(cmd *cobra.Command, options *host.Options, work func(cmd *cobra.Command, args []string) error) func(*cobra.Command, []string) error {
	timeout := host.DefaultRankTimeout
	cmd.Flags().Var((*timeLimit)(&timeout), "rank-timeout", "under MPI, end the job when one rank keeps another waiting this long")
	return action(func(cmd *cobra.Command, args []string) (err error) {
		if options.Cluster, err = host.JoinCluster(cmd.Context(), timeout); errors.Is(err, host.ErrNoLauncher) {
			return work(cmd, args)
		} else if err != nil {
			return err
		}
		isRank.Store(true)
		if err := work(cmd, args); err != nil {
			return &rankFailure{err, options.Cluster}
		}
		_, err = options.Cluster.Close()
		return err
	})
}

// loadOnRank loads the job, which for a resume without a job file is the one in rank 0's run directory.
func loadOnRank(cmd *cobra.Command, args []string, options host.Options, load jobLoader) (*host.Job, error) {
	read, c := host.LoadJob, options.Cluster
	if options.Resume && len(args) == 0 {
		read = func(_ string, overrides ...host.Override) (*host.Job, error) {
			if c == nil {
				return host.LoadJob(host.RunJobFile(options.Dir), overrides...)
			}
			return c.LoadRunJob(cmd.Context(), options.Dir, overrides...)
		}
	}
	job, err := load(args, read)
	if err != nil && c != nil {
		err = c.Fail(err)
	}
	return job, err
}

// rankFailure is an error of a process that has yet to leave its cluster.
type rankFailure struct {
	error
	cluster *host.Cluster
}

func (f *rankFailure) Unwrap() error { return f.error }

// showOnce has one rank show a job's error, before the launcher can kill it for another's exit.
func showOnce(err error, show func()) {
	f, ok := errors.AsType[*rankFailure](err)
	if !ok {
		show()
	} else if f.cluster.Rank() == 0 {
		show()
		_, _ = f.cluster.Close()
	} else if shown, _ := f.cluster.Close(); !shown {
		show()
	}
}
