package run

import (
	"context"

	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/format/checkpoint"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/strategies"
)

// coordinator keeps the processes of a job in step. All must make the same calls, which are listed in the order of a run.
type coordinator interface {
	// leads reports whether this process writes the run directory and tells the user about the run.
	leads() bool

	// negotiateResources settles the memory, the threads, the kernels and who divides the data, before the device opens.
	negotiateResources(ctx context.Context, own Environment, strategy job.Strategy, log notices) (Environment, error)
	// shareCheckpoint gives every process the checkpoint that the leader has found in dir.
	shareCheckpoint(ctx context.Context, own priorRun, dir string) (priorRun, error)
	// sharePulled gives every process the modules that the leader has pulled.
	sharePulled(ctx context.Context, plugins *plugins) error
	// spread extends a strategy to the other processes.
	spread(config strategies.Config) strategies.Config
	// sharePlugins gives every process's jobs the modules that only the leader's run directory has.
	sharePlugins(ctx context.Context, spec *job.Job, plugins *plugins, prior priorRun) error
	// ownRows returns the part of a batch that this process prepares.
	ownRows(strategy *strategies.Strategy) data.Share
	// checkSameRun comes once the run is prepared, and before any collective whose shape depends on the job.
	checkSameRun(ctx context.Context, e *engine, s *splits) error

	// anyRank reports whether any process says yes.
	anyRank(ctx context.Context, yes bool) (bool, error)
	// agreeToStop reports whether any process was asked to stop.
	agreeToStop(ctx context.Context, isAsked bool) (bool, error)
	// takeWarning reports, once, that the launcher may be about to kill the job.
	takeWarning() bool
	// checkMirrored keeps a state on which the processes disagree out of the checkpoints.
	checkMirrored(ctx context.Context, variables []*strategies.Variable, state *checkpoint.State) error
	// conclude gives all processes the same outcome: if one has failed, all have.
	conclude(ctx context.Context, own error) error
}

// loneProcess is the coordinator of a job that has no other process to wait for.
type loneProcess struct{}

func (loneProcess) leads() bool { return true }

func (loneProcess) negotiateResources(_ context.Context, own Environment, _ job.Strategy, _ notices) (Environment, error) {
	return own, nil
}

func (loneProcess) shareCheckpoint(_ context.Context, own priorRun, _ string) (priorRun, error) {
	return own, nil
}

func (loneProcess) sharePulled(context.Context, *plugins) error { return nil }

func (loneProcess) spread(config strategies.Config) strategies.Config { return config }

func (loneProcess) sharePlugins(context.Context, *job.Job, *plugins, priorRun) error { return nil }

func (loneProcess) ownRows(*strategies.Strategy) data.Share { return data.Share{} }

func (loneProcess) checkSameRun(context.Context, *engine, *splits) error { return nil }

func (loneProcess) anyRank(_ context.Context, yes bool) (bool, error) { return yes, nil }

func (loneProcess) agreeToStop(_ context.Context, isAsked bool) (bool, error) { return isAsked, nil }

func (loneProcess) takeWarning() bool { return false }

func (loneProcess) checkMirrored(context.Context, []*strategies.Variable, *checkpoint.State) error {
	return nil
}

func (loneProcess) conclude(_ context.Context, own error) error { return own }
