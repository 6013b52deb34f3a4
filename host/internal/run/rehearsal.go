package run

import (
	"cmp"
	"context"

	"github.com/trainhost/trainhost/internal/job"
)

// Rehearsal describes a job that could take its first step.
type Rehearsal struct {
	// Job is complete and bound.
	Job    *job.Job
	Inputs Inputs
	// Memory is the bytes that count against the limit, and StepMemory those of them that a step works on.
	Memory, StepMemory float64
}

// Rehearse prepares a job as Train does for a new run, and so has the same reasons to refuse it. It writes nothing.
func Rehearse(ctx context.Context, spec *job.Job, options Options) (Rehearsal, error) {
	p, err := prepareUnlessStopped(ctx, spec, options, priorRun{}, loneProcess{}, notices{options.Logger})
	if err != nil {
		return Rehearsal{}, cmp.Or(ctx.Err(), err)
	}
	defer p.engine.close()
	r := Rehearsal{Job: p.engine.job}
	r.Memory, r.StepMemory = p.engine.model.Memory()
	r.Inputs, err = p.inputs()
	return r, err
}
