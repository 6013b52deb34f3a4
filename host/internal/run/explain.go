package run

import (
	"cmp"
	"context"
	"slices"

	"github.com/trainhost/trainhost/devices/cluster"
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

// mostExplainedRanks bounds the lists of an explanation, which have an item for each rank.
const mostExplainedRanks = 1 << 16

// LargestStep prepares a job as Train does on the first of that many ranks. It needs no other process, and writes nothing.
func LargestStep(ctx context.Context, spec *job.Job, ranks int, options Options) (*Step, error) {
	switch {
	case ranks < 1 || ranks > mostExplainedRanks:
		return nil, job.Position{}.Errorf("the number of ranks must be from 1 to %d, not %d", mostExplainedRanks, ranks)
	case ranks > 1 && spec.Strategy.Type != "multi_worker":
		return nil, job.Position{}.Errorf("the %s strategy runs in one process, not on %d ranks; add --strategy multi_worker",
			spec.Strategy.Type, ranks)
	}
	p, err := prepare(ctx, spec, options, priorRun{}, firstRank{size: ranks}, notices{options.Logger})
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

// firstRank is the coordinator and the strategies.Workers of a process that prepares a step as if it had other ranks, all like itself.
type firstRank struct {
	loneProcess
	size int
}

func (r firstRank) spread(config strategies.Config) strategies.Config {
	config.Device = cluster.SpreadAlone(config.Device, r.size)
	config.Workers = r
	return config
}

func (firstRank) Rank() int   { return 0 }
func (r firstRank) Size() int { return r.size }

func (r firstRank) Gather(_ context.Context, own []byte) ([][]byte, error) {
	return slices.Repeat([][]byte{own}, r.size), nil
}

func (r firstRank) GatherInto(ctx context.Context, _, own []byte) ([][]byte, error) {
	return r.Gather(ctx, own)
}
