package strategies

import (
	"cmp"
	"context"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Stand-ins for the batch and the replica in random keys.
const (
	initializationBatch = -1
	sharedReplica       = -1
)

// Program is a compiled step for batches of one size.
type Program struct {
	// Steps holds the trace of each replica in this process.
	Steps []*Step
	// Feeds holds their inputs. The caller adds its own before Run.
	Feeds    []devices.Feed
	strategy *Strategy
	// graphs holds what each replica runs: its step's, with the optimizer's state sharded.
	graphs     []*graph.Graph
	recompute  float64
	executable devices.Executable
}

// Compile makes the program for batches of that many rows. It asks trace for the
// step of each shard size, largest first; so the largest batch must be compiled first.
func (s *Strategy) Compile(rows int, trace func(shardRows int) (*Step, error)) (*Program, error) {
	return s.CompileRecomputing(rows, 0, trace)
}

// CompileRecomputing is Compile with that devices.Program.Recompute.
func (s *Strategy) CompileRecomputing(rows int, share float64, trace func(shardRows int) (*Step, error)) (*Program, error) {
	p := &Program{strategy: s}
	var step *Step
	var all []*graph.Graph
	for replica, shard := range s.Shards(rows) {
		if previous := step; previous == nil || previous.rows != shard {
			var err error
			if step, err = trace(shard); err == nil && previous != nil {
				err = s.checkAgreement(previous, step)
			}
			if err != nil {
				return nil, err
			}
			all = append(all, step.graph)
		}
		if local := replica - s.firstReplica(); local < 0 || local >= s.config.Replicas {
			continue
		}
		p.Steps = append(p.Steps, step)
		p.graphs = append(p.graphs, step.graph)
		p.Feeds = append(p.Feeds, devices.Feed{
			replicaInput:    tensor.Scalar(tensor.Int32, float64(replica)),
			localRowsInput:  tensor.Scalar(tensor.Int32, float64(shard)),
			globalRowsInput: tensor.Scalar(tensor.Int32, float64(rows)),
			keyInput:        tensor.New(tensor.Int64, nil),
			sharedKeyInput:  tensor.New(tensor.Int64, nil),
		})
	}
	var err error
	if p.graphs, err = s.sharded(p.graphs, all); err != nil {
		return nil, err
	}
	return p.Recomputing(share)
}

// Recomputing compiles the same steps, with the same feeds, for another devices.Program.Recompute. Each program is closed on its own.
func (p *Program) Recomputing(share float64) (_ *Program, err error) {
	other := &Program{Steps: p.Steps, Feeds: p.Feeds, strategy: p.strategy, graphs: p.graphs, recompute: share}
	other.executable, err = p.strategy.Device().Compile(other.Source())
	return other, err
}

// Source returns what the device has compiled.
func (p *Program) Source() devices.Program {
	return devices.Program{Replicas: p.graphs, Recompute: p.recompute}
}

// Plan describes what the device runs.
func (p *Program) Plan() devices.Plan { return p.executable.Plan() }

// Close releases what the device holds for the program.
func (p *Program) Close() error { return p.executable.Close() }

// Run runs the step with the random numbers of the given batch number, and returns
// each replica's outputs, which are valid until the device runs again.
func (p *Program) Run(ctx context.Context, batch int64) ([][]*tensor.Tensor, error) {
	return p.RunInStep(ctx, batch, batch)
}

// RunInStep is Run for one of several batches that share the mirrored random numbers of the first.
func (p *Program) RunInStep(ctx context.Context, batch, first int64) ([][]*tensor.Tensor, error) {
	if err := p.strategy.initialize(ctx); err != nil {
		return nil, err
	}
	for replica, feed := range p.Feeds {
		tensor.View[int64](feed[keyInput].Data)[0] = p.strategy.randomKey(batch, p.strategy.firstReplica()+replica)
		tensor.View[int64](feed[sharedKeyInput].Data)[0] = p.strategy.randomKey(first, sharedReplica)
	}
	p.strategy.runs.Add(1)
	if err := p.strategy.checkFrozen(); err != nil {
		return nil, err
	}
	outputs, err := p.executable.Run(ctx, p.Feeds)
	return outputs, cmp.Or(p.strategy.checkFrozen(), err)
}

// randomKey has 53 bits, so that a device that computes in float64 holds it exactly.
func (s *Strategy) randomKey(batch int64, replica int) int64 {
	var key uint64
	for _, part := range [...]int64{s.config.Seed, batch, int64(replica)} {
		key = graph.Mix(key + uint64(part) + graph.NoiseStep)
	}
	return int64(key >> 11)
}
