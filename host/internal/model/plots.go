package model

import (
	"context"
	"fmt"

	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/data"
)

// plotter computes the image and histogram summaries of training, with a program of their own.
type plotter struct {
	// purpose is nil if no component writes any.
	purpose     *purpose
	isRequested bool
	latest      []trace.Plot
}

// RequestPlots makes the next batch that ends a step compute the image and histogram summaries, if there are any.
func (m *Model) RequestPlots() { m.plotter.isRequested = m.plotter.purpose != nil }

// TakePlots returns those that were requested, once.
func (m *Model) TakePlots() []trace.Plot {
	plots := m.plotter.latest
	m.plotter.latest = nil
	return plots
}

// withPlots completes a training step that t has finished.
func (m *Model) withPlots(t *trace.Tracer, step traced) (_ traced, err error) {
	step.plots, err = t.TracePlots()
	if step.plots != nil && m.plotter.purpose == nil {
		m.plotter.purpose = &purpose{name: "plotting", trace: m.tracePlots}
	}
	return step, err
}

func (m *Model) tracePlots(ctx context.Context, shard data.Signature) (traced, error) {
	training, err := m.traceShard(ctx, m.training, shard)
	if err != nil {
		return traced{}, err
	}
	if training.plots == nil {
		return traced{}, fmt.Errorf("with %d rows on a replica the step has no image or histogram summary, "+
			"but with others it has; write summaries whatever the batch size", shard.Rows)
	}
	return traced{Step: training.plots.Step, plots: training.plots}, nil
}

func (m *Model) preparePlots(ctx context.Context, training []data.Signature) error {
	if m.plotter.purpose == nil {
		return nil
	}
	return m.prepare(ctx, m.plotter.purpose, training)
}

// plotIfRequested goes just before the training program, and so sees the same variables and draws the same random numbers.
func (m *Model) plotIfRequested(ctx context.Context, batch *data.Batch, at place) error {
	if !m.plotter.isRequested || m.pending.batches+1 < m.config.Job.Train.Accumulate {
		return nil
	}
	m.plotter.isRequested = false
	p, outputs, err := m.runAt(ctx, m.plotter.purpose, batch, at)
	if err != nil {
		return err
	}
	m.plotter.latest = p.traces[p.shards[0]].plots.Read(outputs[0])
	return nil
}
