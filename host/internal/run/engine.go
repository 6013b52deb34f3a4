package run

import (
	"context"
	"errors"
	"fmt"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/job"
)

// engine is a job's model, with its variables, on a platform. Training, `explain` and a saved model each have one.
type engine struct {
	job      *job.Job
	encoding *data.Encoding
	platform *platform
	model    *model.Model
}

// newEngine takes a job that is bound to the platform's plugins, and an encoding that was fitted to it. It traces nothing.
func newEngine(spec *job.Job, encoding *data.Encoding, p *platform) (*engine, error) {
	m, err := model.New(model.Config{
		Job:             spec,
		Plugins:         p.plugins.registry,
		Strategy:        p.strategy,
		Columns:         encoding.Columns,
		AveragesBatches: encoding.BeganWithVersion1(),
		Limits:          p.limits.trace(),
		Memory:          p.limits.JobMemory,
		Logger:          p.logger,
		StoredAs:        p.storedAs(spec),
	})
	if err != nil {
		return nil, err
	}
	return &engine{job: spec, encoding: encoding, platform: p, model: m}, nil
}

func (e *engine) close() { e.platform.close() }

// measure evaluates a split. It asks interruption before each batch.
func (e *engine) measure(
	ctx context.Context, split *data.Split, plan data.Plan, interruption func(context.Context) error,
) (model.Totals, error) {
	if err := e.model.PrepareResults(ctx, split.Rows()); err != nil {
		return model.Totals{}, err
	}
	var totals model.Totals
	err := eachBatch(split, plan, func(batch *data.Batch) error {
		if err := interruption(ctx); err != nil {
			return err
		}
		sums, err := e.model.Evaluate(ctx, batch)
		if err == nil {
			totals.Add(sums)
		}
		return err
	})
	if err == nil {
		err = e.model.Conclude(ctx, &totals)
	}
	return totals, err
}

// nameMetricClasses says which class each metric of one class is about.
func (e *engine) nameMetricClasses(log notices) {
	for _, metric := range e.job.Metrics {
		class, ok := e.model.MetricClass(metric)
		if !ok {
			continue
		}
		names := e.encoding.Column(metric.Target).Classes
		if class < len(names) {
			log.inform("%s%s is that of the class %.80q (class_id: %d)", testPrefix, metric.Name, names[class], class)
		} else {
			log.inform("%s%s is that of the class %d (class_id: %[3]d)", testPrefix, metric.Name, class)
		}
	}
}

// eachBatch visits one epoch of a split.
func eachBatch(split *data.Split, plan data.Plan, visit func(*data.Batch) error) error {
	stream := split.Stream(plan, 0)
	defer stream.Close()
	for range plan.Batches(split.Rows()) {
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

// withRow adds the row of the data to the error for a label or an id that is out of range.
func withRow(err error, split *data.Split, batch *data.Batch) error {
	outside, ok := errors.AsType[*graph.RangeError](err)
	if !ok || outside.IsOffset {
		return err
	}
	if held, ok := errors.AsType[*model.HeldBatchError](err); ok {
		batch = held.Batch
	}
	row, found := batch.Find(outside.Index, outside.IsLabel)
	if !found {
		return err
	}
	return fmt.Errorf("row %d of %s, counted from 0: %w; correct the data or widen the model", split.FileRow(row), split.Name, err)
}
