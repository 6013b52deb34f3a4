package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/format/checkpoint"
)

// A refit reads about refitRows rows, in at least fewestRefitBatches batches, unless the training split has fewer.
const (
	refitRows          = 2048
	fewestRefitBatches = 4
)

// evaluator scores the model while it trains.
type evaluator struct {
	engine *engine
	data   *splits
	// refitter is nil unless the moving statistics are measured anew.
	refitter *model.Refitter
	// latest is nil before the first evaluation. It is replaced and never changed, as a checkpoint that is being written may hold it.
	latest *checkpoint.Evaluation
}

func newEvaluator(e *engine, s *splits, refitter *model.Refitter, latest *checkpoint.Evaluation) *evaluator {
	if s.test == nil { // a resumed job may have dropped it
		latest = nil
	}
	return &evaluator{engine: e, data: s, refitter: refitter, latest: latest}
}

// isDue reports whether there is a split to score, and the model has changed since that was done.
func (v *evaluator) isDue(at *position) bool {
	return v.data.test != nil && (v.latest == nil || v.latest.Batches != at.batches)
}

// scoreWatched evaluates the watched split. It asks interruption before each batch.
func (v *evaluator) scoreWatched(ctx context.Context, at *position, interruption func(context.Context) error) (Scores, error) {
	totals, err := v.measure(ctx, v.data.watched(), at, interruption)
	if err != nil {
		return nil, err
	}
	scores := v.engine.model.Scores(totals)
	v.latest = &checkpoint.Evaluation{Step: at.Step, Batches: at.batches, Scores: storeScores(v.data.watchedPrefix(), scores)}
	if v.data.validation == nil {
		v.latest.Classes = totals.Confusion.Classes
		v.latest.Confusion = totals.Confusion.Counts
	}
	return scores, nil
}

// addTestScores completes the latest evaluation, if that was of a validation split, for a model that may be the one to save.
// Nothing shows or uses those scores until the run has ended.
func (v *evaluator) addTestScores(ctx context.Context, at *position) error {
	if v.latest == nil {
		return nil
	}
	if _, ok := v.latest.Scores[testPrefix+LossScore]; ok {
		return nil
	}
	totals, err := v.measure(ctx, v.data.test, at, context.Context.Err)
	if err != nil {
		return err
	}
	completed := *v.latest
	completed.Scores = storeScores(testPrefix, v.engine.model.Scores(totals))
	maps.Copy(completed.Scores, v.latest.Scores)
	completed.Classes = totals.Confusion.Classes
	completed.Confusion = totals.Confusion.Counts
	v.latest = &completed
	return nil
}

// testScores returns nil for no evaluation.
func (v *evaluator) testScores(stored *checkpoint.Evaluation) Scores {
	if stored == nil {
		return nil
	}
	return recallTestScores(stored, v.engine)
}

func (v *evaluator) measure(
	ctx context.Context, split *data.Split, at *position, interruption func(context.Context) error,
) (model.Totals, error) {
	totals, err := v.engine.measure(ctx, split, v.data.testPlan, interruption)
	if err != nil && !errors.Is(err, ErrStopped) {
		err = cmp.Or(ctx.Err(), fmt.Errorf("evaluating after step %d: %w", at.Step, err))
	}
	return totals, err
}

// fitStatistics makes the moving statistics those of the weights to evaluate, until restore gives training its own back.
func (v *evaluator) fitStatistics(ctx context.Context, at *position) (restore func() error, err error) {
	if v.refitter == nil {
		return func() error { return nil }, nil
	}
	plan, train := v.data.refitPlan, v.data.train
	batches := min(max(refitRows/plan.BatchSize, fewestRefitBatches), plan.Batches(train.Rows()))
	stream := train.Stream(plan, 0)
	defer stream.Close()
	if err := v.refitter.Apply(ctx, batches, stream.Next); err != nil {
		return nil, cmp.Or(ctx.Err(), fmt.Errorf("measuring the moving statistics after step %d: %w", at.Step, err))
	}
	return v.refitter.Undo, nil
}

// warnOfStaleStatistics is for a run so short that its moving statistics still hold much of their start, and of earlier weights.
func (v *evaluator) warnOfStaleStatistics(ctx context.Context, at *position, log notices) error {
	if v.refitter != nil || v.engine.job.Train.RefitStatistics != nil || at.batches == 0 {
		return nil
	}
	statistics, err := v.engine.model.MovingStatistics(ctx, v.data.largestBatch())
	const timeConstants = 10
	for _, s := range statistics {
		if float64(at.batches)*(1-s.Momentum) < timeConstants {
			log.warn("at a momentum of %.4g, %d batches are too few for moving statistics such as %s to fit the weights, so the model "+
				"may do much worse than in training; train.refit_statistics: true measures them anew",
				s.Momentum, at.batches, s.Variable.Name)
			break
		}
	}
	return err
}
