package run

import (
	"cmp"
	"context"
	"sync"

	"go.uber.org/zap"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/cluster"
	"github.com/trainhost/trainhost/host/internal/report"
	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/internal/data/share"
	"github.com/trainhost/trainhost/internal/format/checkpoint"
	"github.com/trainhost/trainhost/internal/job"
)

// Options are the settings of a run that are not part of its job. host.Options documents them.
type Options struct {
	Environment
	Dir     string
	Resume  bool
	Stop    <-chan struct{}
	Plugins []job.Plugin
	// Group is nil unless an MPI launcher started the process.
	Group    *cluster.Group
	Progress func(Progress)
	// Admit, if set, can refuse the prepared run for what it has read.
	Admit func(Inputs) error
}

// Result describes a run that has ended. host.Result documents the fields.
type Result struct {
	Progress
	ModelStep    int64
	StoppedEarly bool
	Dir          string
	// Kernels has the times of ProfiledBatches, if the environment asked for a profile.
	Kernels         []devices.Kernel
	ProfiledBatches int64
}

// ending is how this process left a run.
type ending struct {
	Result
	// evaluation is that of the saved model, or else the latest, or nil.
	evaluation *checkpoint.Evaluation
	// recorder is nil if this process has no report to write.
	recorder *report.Recorder
}

// Train runs a job to its end, and changes spec on the way. If one rank fails, all do.
func Train(ctx context.Context, spec *job.Job, options Options) (Result, error) {
	var coordinator coordinator = loneProcess{}
	if options.Group != nil && options.Group.Size() > 1 {
		coordinator = &ranks{group: options.Group, holders: share.NewGroup(ctx, options.Group)}
	}
	log := notices{options.Logger}
	if !coordinator.leads() {
		log = notices{zap.NewNop()}
		options.Progress = nil
	}
	result, err := trainOnRank(ctx, spec, options, coordinator, log)
	return result, coordinator.conclude(ctx, err)
}

// trainOnRank leaves no new directory if it fails before the first step, and changes nothing in an old one until it is prepared.
func trainOnRank(ctx context.Context, spec *job.Job, options Options, c coordinator, log notices) (Result, error) {
	if err := checkLaunch(spec.Strategy, options, log); err != nil {
		return Result{}, err
	}
	prior, err := findPriorRun(spec.Strategy, options, c.leads(), log)
	if err != nil {
		return Result{}, err
	}
	defer prior.close()
	p, err := prepareUnlessStopped(ctx, spec, options, prior, c, log)
	if err != nil {
		return Result{}, err
	}
	defer p.engine.close()
	if err := p.admit(options.Admit); err != nil {
		return Result{}, err
	}
	dir, err := claimDirectory(options.Dir, p.prior, c.leads())
	if err != nil {
		return Result{}, err
	}
	defer dir.Close()

	end, err := trainInDirectory(ctx, p, dir, options, c, log)
	if err != nil && end.Step == 0 && !p.prior.exists() {
		if end.recorder != nil {
			end.recorder.Discard()
		}
		dir.Discard()
		return Result{}, err
	}
	if end.recorder != nil {
		publish(dir, p.engine, p.data, end, err, log)
	}
	end.Dir = dir.Path
	if options.Profile {
		end.Kernels, end.ProfiledBatches = p.engine.model.TrainingKernels()
	}
	return end.Result, cmp.Or(err, dir.Close())
}

// checkLaunch checks that the strategy suits the way in which the process was started.
func checkLaunch(strategy job.Strategy, options Options, log notices) error {
	group := options.Group
	spansRanks := strategy.Type == "multi_worker"
	switch {
	case group == nil && spansRanks && options.Resume && rundir.Exists(options.Dir):
		log.warn("no MPI launcher started this process, so the run goes on as a single rank")
	case group == nil && spansRanks:
		return strategy.Pos.Errorf("the multi_worker strategy needs MPI, and %w; start it with `mpirun -n N trainhost run ...` "+
			"or with srun, or use --strategy mirrored on one machine", cluster.ErrNoLauncher)
	case group == nil || group.Size() == 1:
	case !spansRanks:
		return job.Position{}.Errorf("%d ranks were launched, but the strategy is %s, so each would train the whole job alone; "+
			"add --strategy multi_worker, or set TRAINHOST_MPI=none if they are separate jobs", group.Size(), strategy.Type)
	}
	return nil
}

// prepareUnlessStopped takes Options.Stop for a cancellation, as there is nothing to save yet.
func prepareUnlessStopped(
	parent context.Context, spec *job.Job, options Options, prior priorRun, c coordinator, log notices,
) (*prepared, error) {
	ctx, cancel := context.WithCancelCause(parent)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer cancel(nil)
	watcher.Go(func() {
		select {
		case <-options.Stop:
			cancel(ErrStopped) // which the other ranks are told
		case <-ctx.Done():
		}
	})
	p, err := prepare(ctx, spec, options, prior, c, log)
	if err != nil && ctx.Err() != nil {
		return nil, cmp.Or(parent.Err(), ErrStopped)
	}
	return p, err
}

// trainInDirectory takes a prepared run from its checkpoint, or its start, to its saved model. With an error it says how far it got.
func trainInDirectory(ctx context.Context, p *prepared, dir *rundir.Dir, options Options, c coordinator, log notices) (ending, error) {
	train, state := p.engine.job.Train, p.prior.state()
	at := newPosition(train, p.data.batchesPerEpoch(), state)
	stopping := newEarlyStopping(train.EarlyStopping, p.data.watchedPrefix(), p.goal, state)
	unchanged := ending{Result: Result{Progress: at.Progress, StoppedEarly: stopping.outOfPatience()}}

	if state.End != nil {
		hasNothingLeft := at.left(state.End.Batches) == 0 || stopping.outOfPatience()
		isComplete, err := c.anyRank(ctx, c.leads() && hasNothingLeft && dir.Reached(state.End))
		if err != nil {
			return unchanged, err
		}
		if isComplete {
			log.inform("the run in %s has already finished, at step %d", dir.Path, at.Step)
			end := recallEnding(unchanged.Result, state, at, p.engine)
			if c.leads() && !dir.HasReport() { // it was killed at the very end
				end.recorder = report.NewRecorder(dir.Root())
			}
			return end, nil
		}
	}

	if err := checkLength(p.engine.job, at, p.prior, log); err != nil {
		return unchanged, err
	}
	var jobText string
	var recorder *report.Recorder
	if c.leads() {
		text, err := readyDirectory(dir, p.engine, p.prior, log)
		if err != nil {
			return unchanged, err
		}
		if err := recordConditions(dir, p, options.Threads); err != nil {
			return unchanged, err
		}
		jobText = text
		recorder = recordMetrics(dir, &at.Progress)
	}
	l := &loop{
		model:       p.engine.model,
		data:        p.data,
		dir:         dir,
		coordinator: c,
		log:         log,
		at:          at,
		interrupter: interrupter{stop: options.Stop, coordinator: c, model: p.engine.model},
		evaluator:   newEvaluator(p.engine, p.data, p.refitter, state.Latest),
		stopping:    stopping,
		checkpoints: newCheckpointer(dir, p.engine, p.data, jobText, at, c.leads()),
		journal:     newJournal(dir.Metrics, &at.Progress, recorder, options.Progress),
	}
	end, err := l.run(ctx)
	end.recorder = recorder
	return end, err
}

// recallEnding completes the result of a run that had finished before this process started.
func recallEnding(result Result, state *checkpoint.State, at *position, e *engine) ending {
	test := state.End.Test
	result.Epoch = at.epochAfter(state.End.Batches)
	result.ModelStep = result.Step
	if test != nil {
		result.ModelStep = test.Step
		result.Test = recallTestScores(test, e)
	}
	return ending{Result: result, evaluation: cmp.Or(test, state.Latest)}
}
