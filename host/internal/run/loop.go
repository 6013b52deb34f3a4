package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/format/checkpoint"
	"github.com/trainhost/trainhost/internal/tensor"
)

// loop takes a prepared run from its first batch to its saved model. Its parts know nothing of it.
type loop struct {
	model       *model.Model
	data        *splits
	dir         *rundir.Dir
	coordinator coordinator
	log         notices

	at          *position
	interrupter interrupter
	evaluator   *evaluator
	stopping    *earlyStopping
	checkpoints *checkpointer
	journal     *journal
}

// finalModel is the weights that a run ends with.
type finalModel struct {
	weights map[string]*tensor.Tensor
	step    int64
	// test is their evaluation. It is nil without a test split, and if the last evaluation failed.
	test *checkpoint.Evaluation
}

// run also says how far it got if it fails.
func (l *loop) run(ctx context.Context) (ending, error) {
	stream := l.data.train.Stream(l.data.trainPlan, l.at.batches)
	defer stream.Close()
	var final finalModel
	err := l.takeSteps(ctx, stream)
	switch {
	case err == nil:
		final, err = l.finish(ctx, stream)
	case errors.Is(err, ErrStopped):
		err = cmp.Or(l.checkpoint(context.WithoutCancel(ctx)), err) // a large one outlasts the patience for a stuck step
	}
	writeErr := l.checkpoints.wait()
	if writeErr != nil && (err == nil || errors.Is(err, ErrStopped)) {
		err = writeErr
	}
	result := Result{Progress: l.at.Progress, ModelStep: final.step, StoppedEarly: l.stopping.outOfPatience()}
	return ending{Result: result, evaluation: cmp.Or(final.test, l.evaluator.latest)}, err
}

// takeSteps returns between two steps, unless it fails with anything but ErrStopped.
func (l *loop) takeSteps(ctx context.Context, stream *data.Stream) error {
	for {
		if err := l.endEpoch(ctx); err != nil {
			return err
		}
		if l.model.BetweenSteps() {
			if !l.at.hasAnotherStep() || l.stopping.outOfPatience() {
				return nil
			}
			if err := l.interrupter.check(ctx); err != nil {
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

func (l *loop) trainBatch(ctx context.Context, stream *data.Stream) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	batch, err := stream.Next()
	if err != nil {
		return fmt.Errorf("step %d: reading %s: %w", l.at.Step+1, l.data.train.Name, err)
	}
	if l.journal.plotsAreDue() {
		l.model.RequestPlots()
	}
	l.model.Prefetch(stream.Peek)
	step, err := l.model.Train(ctx, batch)
	if err != nil {
		return fmt.Errorf("step %d: %w", l.at.Step+1, withRow(err, l.data.train, batch))
	}
	if step.NonFinite {
		return l.diverged(ctx, step, batch)
	}
	l.at.countBatch(len(batch.Rows))
	switch {
	case step.Skipped:
		l.log.inform("step %d: skipped for overflow at loss scale %g", step.Step+1, step.LossScale)
		l.at.estimateLength()
		return l.journal.skipped(step)
	case step.Updated:
		l.at.Step = step.Step
		l.at.Loss = step.Loss
		l.at.LearningRate = step.LearningRate
		return l.journal.updated(step, l.model.TakePlots())
	}
	return nil
}

// diverged returns the error for a batch that gave a NaN or an infinity.
func (l *loop) diverged(ctx context.Context, step model.Step, batch *data.Batch) error {
	diverged := &DivergedError{Step: l.at.Step + 1, Loss: step.Loss, Overflowed: step.Skipped}
	cause, err := l.model.Diagnose(ctx, batch)
	if err != nil {
		return errors.Join(diverged, fmt.Errorf("looking for the cause: %w", err))
	}
	diverged.Cause = cause
	return diverged
}

// endEpoch evaluates at the end of any epoch but the run's last, which is left to finish.
func (l *loop) endEpoch(ctx context.Context) error {
	if !l.at.isBetweenEpochs() || !l.evaluator.isDue(l.at) {
		return nil
	}
	restore, err := l.evaluator.fitStatistics(ctx, l.at)
	if err != nil {
		return err
	}
	err = l.evaluate(ctx)
	return cmp.Or(restore(), err)
}

// evaluate scores the watched split, logs that, and shows it to early stopping. The statistics must be fitted.
func (l *loop) evaluate(ctx context.Context) error {
	scores, err := l.evaluator.scoreWatched(ctx, l.at, l.interrupter.check)
	if err != nil {
		return err
	}
	if err := l.journal.evaluated(l.data.watchedPrefix(), scores); err != nil {
		return err
	}
	if l.stopping.wantsWeights(l.evaluator.latest) {
		if err := l.evaluator.addTestScores(ctx, l.at); err != nil {
			return err
		}
		if err := l.stopping.keepWeights(ctx, l.model); err != nil {
			return err
		}
	}
	ranOut := l.stopping.judge(l.evaluator.latest)
	if ranOut && l.at.hasAnotherBatch() {
		l.log.inform("stopping early: %s has not improved in %d evaluations", l.stopping.score, l.stopping.watch.Waited)
	}
	return nil
}

func (l *loop) checkpointIfDue(ctx context.Context) error {
	if l.coordinator.takeWarning() { // the write gets the cores to itself
		return cmp.Or(l.checkpoint(ctx), l.checkpoints.wait())
	}
	if l.checkpoints.isDue(l.at) {
		return l.checkpoint(ctx)
	}
	return l.checkpoints.poll()
}

// checkpoint saves the run as it is, unless that is already saved.
func (l *loop) checkpoint(ctx context.Context) error {
	if l.checkpoints.has(l.at) {
		return nil
	}
	if err := l.checkpoints.makeRoom(); err != nil {
		return err
	}
	state, err := l.snapshot(ctx)
	if err != nil {
		return err
	}
	return l.checkpoints.save(state)
}

// snapshot returns the state of the run, which must be between steps. It is valid until the next batch.
func (l *loop) snapshot(ctx context.Context) (*checkpoint.State, error) {
	state, err := l.model.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	state.Loss = checkpoint.Number(l.at.Loss)
	state.LearningRate = checkpoint.Number(l.at.LearningRate)
	state.Records = l.dir.Metrics.Records()
	state.Latest = l.evaluator.latest
	state.Watch = l.stopping.watch
	state.BestWeights = l.stopping.bestWeights
	return state, l.coordinator.checkMirrored(ctx, l.model.Variables(), state)
}

// finish does all that follows the last update. Its checkpoint is from before that, so that
// a longer run goes on from there just as if it had never been meant to end.
func (l *loop) finish(ctx context.Context, stream *data.Stream) (finalModel, error) {
	state, err := l.snapshot(ctx)
	if err != nil {
		return finalModel{}, err
	}
	l.model.Pin(state)
	l.checkpoints.secure(state)
	if err := l.trainLastBatches(ctx, stream); err != nil {
		return finalModel{}, err
	}
	weights, scoreErr, err := l.scoreLastWeights(ctx)
	if err != nil {
		return finalModel{}, err
	}
	final := finalModel{weights: weights, step: l.at.Step, test: l.evaluator.latest}
	if l.stopping.bestWeights != nil {
		best := l.stopping.watch.Best
		final = finalModel{weights: l.stopping.bestWeights, step: best.Step, test: best}
	}
	if scoreErr == nil && l.stopping.sawNoNumber() {
		l.log.warn("%s was undefined in every evaluation, as when the rows have only one class, so the saved model is the last one; "+
			"hold out more rows, or watch another score", l.stopping.score)
	}
	scores := l.evaluator.testScores(final.test)
	if scoreErr == nil && l.data.validation != nil {
		scoreErr = l.journal.evaluated(testPrefix, scores)
	}
	if scoreErr == nil {
		l.at.Test = scores
		l.at.Validation = nil
		state.End = &checkpoint.End{
			Batches: l.at.batches, Records: l.dir.Metrics.Records(), Model: checkpoint.Sum(final.weights), Test: final.test,
		}
	} else {
		final.test = nil
	}
	// Whatever became of the evaluation, both are saved. The model comes second, since a resume refuses to overwrite
	// one that has no checkpoint.
	checkpointErr := l.checkpoints.saveLast(state)
	modelErr := l.dir.WriteModel(final.weights)
	statisticsErr := l.evaluator.warnOfStaleStatistics(ctx, l.at, l.log)
	return final, cmp.Or(checkpointErr, modelErr, scoreErr, statisticsErr)
}

// trainLastBatches uses those that are too few for a step. They still move statistics.
func (l *loop) trainLastBatches(ctx context.Context, stream *data.Stream) error {
	for l.at.hasAnotherBatch() && !l.stopping.outOfPatience() {
		if err := l.trainBatch(ctx, stream); err != nil {
			return err
		}
		if err := l.endEpoch(ctx); err != nil {
			return err
		}
	}
	if l.at.batches > 0 && l.at.Step == 0 {
		return errors.New("every update was skipped for overflow; train for longer, so that the loss scale can settle")
	}
	return nil
}

// scoreLastWeights evaluates the model as it is now. The weights are good even with a scoreErr. They are nil
// if early stopping holds a model, since the memory check has not counted the last weights beside the best.
func (l *loop) scoreLastWeights(ctx context.Context) (weights map[string]*tensor.Tensor, scoreErr, err error) {
	restore, err := l.evaluator.fitStatistics(ctx, l.at)
	if err != nil {
		return nil, nil, err
	}
	if l.stopping.bestWeights == nil {
		weights, err = l.model.Weights(ctx)
		if err != nil {
			return nil, nil, cmp.Or(restore(), err)
		}
	}
	if l.evaluator.isDue(l.at) {
		scoreErr = l.evaluate(ctx)
	}
	if scoreErr == nil && l.stopping.bestWeights == nil {
		scoreErr = l.evaluator.addTestScores(ctx, l.at)
	}
	return weights, scoreErr, restore()
}
