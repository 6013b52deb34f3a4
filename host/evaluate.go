package host

import (
	"context"
	"fmt"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/internal/data"
)

// eachBatch visits a split's rows in order.
func (r *run) eachBatch(split *data.Split, visit func(*data.Batch) error) error {
	stream := split.Stream(r.testPlan(), 0)
	defer stream.Close()
	for range r.testPlan().Batches(split.Rows()) {
		batch, err := stream.Next()
		if err != nil {
			return fmt.Errorf("reading %s: %w", split.Name, err)
		}
		if err := visit(batch); err != nil {
			return withRow(err, split, batch)
		}
	}
	return nil
}

// measure evaluates a split. It asks interruption before each batch.
func (r *run) measure(ctx context.Context, split *data.Split, interruption func(context.Context) error) (totals model.Totals, err error) {
	err = r.eachBatch(split, func(batch *data.Batch) error {
		if err := interruption(ctx); err != nil {
			return err
		}
		sums, err := r.model.Evaluate(ctx, batch.X, batch.Y)
		if err == nil {
			totals.Add(sums)
		}
		return err
	})
	return totals, err
}

// evaluation turns sums into means. A job's metric called accuracy or mae replaces the host's.
func (r *run) evaluation(totals model.Totals) *Evaluation {
	e := &Evaluation{
		Loss: totals.Loss / totals.Count, Accuracy: totals.Correct / totals.Classified,
		MeanAbsoluteError: totals.AbsoluteError / totals.Estimated, Metrics: map[string]float64{},
	}
	for i, metric := range r.job.Metrics {
		e.Metrics[metric.Name] = totals.Metrics[i].Sum / totals.Metrics[i].Count
	}
	if own, replaced := e.Metrics["accuracy"]; replaced {
		e.Accuracy = own
	}
	if own, replaced := e.Metrics["mae"]; replaced {
		e.MeanAbsoluteError = own
	}
	return e
}
