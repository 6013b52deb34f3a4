package host

import (
	"context"
	"errors"
	"fmt"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/graph"
)

func (l *loop) trainBatch(ctx context.Context, stream *data.Stream) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	p := &l.progress
	batch, err := stream.Next()
	if err != nil {
		return fmt.Errorf("step %d: reading %s: %w", p.Step+1, l.train.Name, err)
	}
	step, err := l.model.Train(ctx, batch)
	if err != nil {
		return fmt.Errorf("step %d: %w", p.Step+1, withRow(err, l.train, batch))
	}
	if step.NonFinite {
		return l.diverged(ctx, step, batch)
	}
	p.Epoch, p.Rows = int(l.batches/l.perEpoch)+1, p.Rows+int64(len(batch.Rows))
	l.batches++
	switch {
	case step.Skipped:
		return l.skipped(step)
	case step.Updated:
		return l.updated(step)
	}
	return nil
}

// diverged returns the error for a batch that gave a NaN or an infinity.
func (l *loop) diverged(ctx context.Context, step model.Step, batch *data.Batch) error {
	diverged := &DivergedError{Step: l.progress.Step + 1, Loss: step.Loss, overflowed: step.Skipped}
	cause, err := l.model.Diagnose(ctx, batch)
	if err != nil {
		return errors.Join(diverged, fmt.Errorf("looking for the cause: %w", err))
	}
	diverged.Cause = cause
	return diverged
}

func (l *loop) skipped(step model.Step) error {
	l.inform("step %d: skipped for overflow at loss scale %g", step.Step+1, step.LossScale)
	l.estimateLength()
	metrics := l.dir.Metrics
	metrics.Begin(step.Step + 1)
	metrics.Flag("skipped")
	metrics.Float("loss_scale", step.LossScale)
	return metrics.End()
}

func (l *loop) updated(step model.Step) error {
	l.progress.Step, l.progress.Loss, l.progress.LearningRate = step.Step, step.Loss, step.LearningRate
	metrics := l.dir.Metrics
	metrics.Begin(step.Step)
	metrics.Float("loss", step.Loss)
	metrics.Float("learning_rate", step.LearningRate)
	if step.LossScale != 0 {
		metrics.Float("loss_scale", step.LossScale)
	}
	for _, summary := range step.Summaries {
		metrics.Float(summary.Name, summary.Value)
	}
	l.report(nil, nil)
	return metrics.End()
}

// withRow adds the row of the data to the error for a label or an id that is out of range.
func withRow(err error, split *data.Split, batch *data.Batch) error {
	outside, ok := errors.AsType[*graph.RangeError](err)
	if !ok {
		return err
	}
	row, found := batch.Find(outside.Index, outside.IsLabel)
	if !found {
		return err
	}
	return fmt.Errorf("row %d of %s, counted from 0: %w; correct the data or widen the model", row, split.Name, err)
}
