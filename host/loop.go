package host

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/format/checkpoint"
	"github.com/trainhost/trainhost/internal/tensor"
)

// loop takes a prepared run from its first batch to its saved model.
type loop struct {
	*run
	reporting
	progress Progress
	started  time.Time
	// batches counts those used so far, across epochs of perEpoch each.
	batches, perEpoch int64

	checkpoints checkpointer
	latest      *checkpoint.Evaluation
	watch       checkpoint.Watch
	bestWeights map[string]*tensor.Tensor
	modelStep   int64
}

func newLoop(r *run) *loop {
	l := &loop{run: r, perEpoch: int64(r.trainPlan().Batches(r.train.Rows())), watch: checkpoint.Watch{Goal: r.goal}}
	if r.resumed != nil {
		l.continueFrom(r.resumed.State)
	}
	l.estimateLength()
	return l
}

// estimateLength derives the steps from the epochs or the reverse. A skipped update changes the relation.
func (l *loop) estimateLength() {
	p, t := &l.progress, l.job.Train
	if accumulate := int64(t.Accumulate); t.Epochs > 0 {
		p.Epochs, p.Steps = t.Epochs, p.Step+(int64(t.Epochs)*l.perEpoch-l.batches)/accumulate
	} else {
		p.Steps = int64(t.Steps)
		p.Epochs = int((l.batches + (p.Steps-p.Step)*accumulate + l.perEpoch - 1) / l.perEpoch)
	}
}

// left returns what remains of the run after that many batches: in batches, or in steps if the job counts those.
func (l *loop) left(batches int64) int64 {
	if epochs := int64(l.job.Train.Epochs); epochs > 0 {
		return epochs*l.perEpoch - batches
	}
	return l.progress.Steps - l.progress.Step
}

// hasAnotherStep is asked between steps. The last epoch can end in batches that are too few for one.
func (l *loop) hasAnotherStep() bool {
	needed := int64(1)
	if l.job.Train.Epochs > 0 {
		needed = int64(l.job.Train.Accumulate)
	}
	return l.left(l.batches) >= needed && !l.outOfPatience()
}

func (l *loop) complete(ctx context.Context) error {
	if complete, err := l.isComplete(ctx); err != nil {
		return err
	} else if complete {
		if l.leads() && !l.dir.HasReport() { // it was killed at the very end
			l.replayMetrics()
		}
		return nil
	}
	if err := l.begin(); err != nil {
		return err
	}
	if l.leads() {
		l.followMetrics()
	}
	stream := l.train.Stream(l.trainPlan(), l.batches)
	defer stream.Close()
	l.started = time.Now()
	err := l.takeSteps(ctx, stream)
	switch {
	case err == nil:
		err = l.finish(ctx, stream)
	case errors.Is(err, ErrStopped):
		err = cmp.Or(l.checkpoint(ctx), err)
	}
	if failure := l.checkpoints.wait(); failure != nil && (err == nil || errors.Is(err, ErrStopped)) {
		return failure
	}
	return err
}

// takeSteps returns between two steps, unless it fails with anything but ErrStopped.
func (l *loop) takeSteps(ctx context.Context, stream *data.Stream) error {
	for {
		if err := l.endEpoch(ctx); err != nil {
			return err
		}
		if l.model.BetweenSteps() {
			if !l.hasAnotherStep() {
				return nil
			}
			if err := l.interruption(ctx); err != nil {
				return err
			}
			if err := l.checkpointIfDue(ctx); err != nil {
				return err
			}
		}
		if err := l.trainBatch(ctx, stream); err != nil {
			return err
		}
	}
}

// endEpoch evaluates at the end of any epoch but the run's last, which is left to finish.
func (l *loop) endEpoch(ctx context.Context) error {
	if l.batches%l.perEpoch != 0 || l.batches == 0 || l.left(l.batches) == 0 {
		return nil
	}
	return l.score(ctx)
}

// finish does all that follows the last update. Its checkpoint is from before that, so that
// a longer run goes on from there just as if it had never been meant to end.
func (l *loop) finish(ctx context.Context, stream *data.Stream) error {
	state, err := l.snapshot(ctx)
	if err != nil {
		return err
	}
	for l.left(l.batches) > 0 && !l.outOfPatience() {
		if err := l.trainBatch(ctx, stream); err != nil {
			return err
		}
		if err := l.endEpoch(ctx); err != nil {
			return err
		}
	}
	if l.batches > 0 && l.progress.Step == 0 {
		return errors.New("every update was skipped for overflow; train for longer, so that the loss scale can settle")
	}
	// Whatever becomes of the evaluation, the checkpoint and the model are saved.
	weights := l.bestWeights
	var scoreErr error
	err = l.withFittedStatistics(ctx, func() (err error) {
		if weights == nil { // the memory check has not counted the last weights beside the best
			if weights, err = l.model.Weights(ctx); err != nil {
				return err
			}
		}
		scoreErr = l.score(ctx)
		if scoreErr == nil && l.latest != nil && l.bestWeights == nil {
			scoreErr = l.addTestScores(ctx)
		}
		return nil
	})
	if err != nil {
		return err
	}
	test := l.latest
	if l.modelStep = l.progress.Step; l.bestWeights != nil {
		weights, test, l.modelStep = l.bestWeights, l.watch.Best, l.watch.Best.Step
	}
	if scoreErr == nil && l.validation != nil {
		l.report(l.evaluationOf(test), nil)
		scoreErr = l.logScores(scorePrefix, l.progress.Test)
	}
	if scoreErr == nil {
		l.progress.Test, l.progress.Validation, l.saved = l.evaluationOf(test), nil, test
		state.End = &checkpoint.End{Batches: l.batches, Records: l.dir.Metrics.Records(), Model: checkpoint.Sum(weights), Test: test}
	}
	// The model comes second, since a resume refuses to overwrite one that has no checkpoint.
	saveErr := cmp.Or(l.checkpoints.add(state), l.checkpoints.wait())
	return cmp.Or(saveErr, l.dir.WriteModel(weights), scoreErr, l.warnOfStaleStatistics(ctx))
}

// interruption returns why the run should not go on now, if it should not.
func (l *loop) interruption(ctx context.Context) error {
	if ctx.Err() != nil || !l.model.BetweenSteps() {
		return ctx.Err()
	}
	var asked bool
	select {
	case <-l.options.Stop:
		asked = true
	default:
	}
	stop, err := l.anyRank(ctx, asked)
	if l.stoppedTogether = stop; stop {
		return ErrStopped
	}
	return err
}

// report tells the caller of an update, or of an evaluation if one is given.
func (l *loop) report(test, validation *Evaluation) {
	l.progress.Test, l.progress.Validation, l.progress.Elapsed = test, validation, time.Since(l.started)
	if l.options.Progress != nil {
		l.options.Progress(l.progress)
	}
}
