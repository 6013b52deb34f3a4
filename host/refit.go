package host

import (
	"cmp"
	"context"
	"fmt"

	"github.com/trainhost/trainhost/internal/data"
)

// A refit reads about refitRows rows, in at least fewestRefitBatches batches, unless the training split has fewer.
const (
	refitRows          = 2048
	fewestRefitBatches = 4
)

// refitPlan gives full batches that are shuffled whatever the job says, since sorted rows would not stand for all.
func (r *run) refitPlan() data.Plan {
	t := r.job.Train
	return data.Plan{BatchSize: min(t.BatchSize, r.train.Rows()), Shuffle: true, DropRemainder: true, Seed: t.Seed, Share: r.share()}
}

// prepareRefit settles train.refit_statistics, and compiles what it needs.
func (r *run) prepareRefit(ctx context.Context) (err error) {
	t := r.job.Train
	refits := t.HasSteps() && r.model.SuppliesWeights() && !r.encoding.BeganWithVersion1() // such a run goes on as it began
	if t.RefitStatistics != nil {
		refits = *t.RefitStatistics
	}
	if refits {
		r.refitter, err = r.model.NewRefitter(ctx, r.largestBatch(), r.train.Signatures(r.refitPlan())[0])
	}
	return err
}

// withFittedStatistics does work while the moving statistics are those of the weights to evaluate. Training keeps its own.
func (l *loop) withFittedStatistics(ctx context.Context, work func() error) error {
	if l.refitter == nil || l.refitter.IsApplied() {
		return work()
	}
	plan := l.refitPlan()
	batches := min(max(refitRows/plan.BatchSize, fewestRefitBatches), plan.Batches(l.train.Rows()))
	stream := l.train.Stream(plan, 0)
	err := l.refitter.Apply(ctx, batches, stream.Next)
	stream.Close()
	if err != nil {
		return cmp.Or(ctx.Err(), fmt.Errorf("measuring the moving statistics after step %d: %w", l.progress.Step, err))
	}
	err = work()
	return cmp.Or(l.refitter.Undo(), err)
}

// warnOfStaleStatistics is for a run so short that its moving statistics still hold much of their start, and of earlier weights.
func (l *loop) warnOfStaleStatistics(ctx context.Context) error {
	if l.refitter != nil || l.job.Train.RefitStatistics != nil || l.batches == 0 {
		return nil
	}
	statistics, err := l.model.MovingStatistics(ctx, l.largestBatch())
	const timeConstants = 10
	for _, s := range statistics {
		if float64(l.batches)*(1-s.Momentum) < timeConstants {
			l.warn("at a momentum of %.4g, %d batches are too few for moving statistics such as %s to fit the weights, so the model may do "+
				"much worse than in training; train.refit_statistics: true measures them anew", s.Momentum, l.batches, s.Variable.Name)
			break
		}
	}
	return err
}
