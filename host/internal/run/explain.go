package run

import (
	"cmp"
	"context"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/strategies"
)

// Step is the training step for a job's largest batch. Its model and program last until Close.
type Step struct {
	Model   *model.Model
	Program *strategies.Program
	Rows    int
	Device  string

	engine *engine
}

// LargestStep prepares a job as Train does, for this process alone, and writes nothing.
func LargestStep(ctx context.Context, spec *job.Job, options Options) (*Step, error) {
	p, err := prepare(ctx, spec, options, priorRun{}, loneProcess{}, notices{options.Logger})
	if err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	e, batch := p.engine, p.data.largestBatch()
	program, err := e.model.TrainingProgram(ctx, batch)
	if err != nil {
		e.close()
		return nil, err
	}
	return &Step{Model: e.model, Program: program, Rows: batch.Rows, Device: e.platform.device.Name(), engine: e}, nil
}

// Close frees the plugins and the device.
func (s *Step) Close() { s.engine.close() }
