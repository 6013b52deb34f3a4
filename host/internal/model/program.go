package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// purpose is one kind of program, such as training.
type purpose struct {
	name string
	// trace records the step of a replica whose shard has that signature.
	trace func(ctx context.Context, shard data.Signature) (traced, error)
	// drawsByRow says that random numbers follow the rows, and not the batches.
	drawsByRow bool
}

// traced is the step of one shard size.
type traced struct {
	*strategies.Step
	// figures describes the outputs of a training step.
	figures []reportedFigure
	// draws lists the random numbers that it takes as inputs.
	draws []draw
	// plots computes the image and histogram summaries of a training step, if it has any.
	plots *trace.Plots
	// whole is the trace that a training step under a method and accumulation is the final part of.
	whole *strategies.Step
}

// program runs batches of one signature.
type program struct {
	*strategies.Program
	purpose   *purpose
	signature data.Signature
	// traces holds the step of each shard size, also those of other processes.
	traces  map[int]traced
	figures []reportedFigure
	// shards and views hold the rows and the feed of each replica in this process.
	shards []int
	views  []shardViews
	memory programMemory
	runs   int64
	// recompute is the largest share of its activations that it has been compiled to recompute.
	recompute float64
}

// program returns the one for such batches, which has passed the memory check. Only asking for many others closes it.
func (m *Model) program(ctx context.Context, purpose *purpose, signature data.Signature) (*program, error) {
	p := m.programs.find(purpose, func(s data.Signature) bool { return s.Rows == signature.Rows && haveSameColumns(s, signature) })
	if p != nil {
		return p, nil
	}
	p, err := m.compile(ctx, purpose, signature)
	if err != nil {
		return nil, err
	}
	if err := m.programs.add(p); err != nil {
		return nil, err
	}
	if err := m.checkMemory(); err != nil {
		return nil, errors.Join(err, m.programs.remove(p))
	}
	return p, nil
}

func (m *Model) compile(ctx context.Context, purpose *purpose, signature data.Signature) (_ *program, err error) {
	strategy := m.config.Strategy
	p := &program{purpose: purpose, signature: signature, traces: map[int]traced{}, shards: strategy.OwnShards(signature.Rows)}
	p.recompute = m.recomputeShare(purpose)
	size := programSize{shards: p.shards}
	p.Program, err = strategy.CompileRecomputing(signature.Rows, p.recompute, func(rows int) (*strategies.Step, error) {
		step, err := m.traceShard(ctx, purpose, data.Signature{Rows: rows, Columns: signature.Columns})
		if err != nil {
			return nil, err
		}
		p.traces[rows] = step
		if purpose == m.training {
			strategy.PlanSharding(cmp.Or(step.whole, step.Step))
		}
		blocked, err := step.InBlocks()
		if err != nil {
			return nil, err
		}
		if err := m.settleStorage(blocked.Graph()); err != nil {
			return nil, err
		}
		return blocked, m.admit(&size, rows, blocked.Graph())
	})
	if err != nil {
		return nil, err
	}
	p.figures = p.traces[strategy.Shards(signature.Rows)[0]].figures
	p.memory = memoryOf(p.Plan())
	if purpose == m.training && m.runsInRounds() && !slices.ContainsFunc(m.programs.recent, m.isTraining) { // the largest batch
		p.memory.own += m.heldBytes(signature)
	}
	for replica, rows := range p.shards {
		feed := p.Feeds[replica]
		p.views = append(p.views, newShardViews(feed, signature.Columns, rows))
		maps.Copy(feed, m.inputs.byName)
		for _, d := range p.traces[rows].draws {
			p.memory.own += float64(d.Bytes())
		}
	}
	return p, nil
}

// replaceWith closes what p has compiled, and takes another compilation of the same steps.
func (p *program) replaceWith(next *strategies.Program) error {
	err := p.Close()
	*p.Program = *next
	p.memory.shared = memoryOf(next.Plan()).shared
	return err
}

func (m *Model) traceShard(ctx context.Context, purpose *purpose, shard data.Signature) (traced, error) {
	step, found := m.programs.findTrace(purpose, shard)
	if found {
		return step, nil
	}
	step, err := purpose.trace(ctx, shard)
	if err != nil || !purpose.drawsByRow {
		return step, err
	}
	return purpose.drawByRow(ctx, step, shard)
}

// run feeds a batch to the program for it. It returns the first replica's outputs, which are valid until the device runs again.
func (m *Model) run(ctx context.Context, purpose *purpose, batch *data.Batch) (*program, []*tensor.Tensor, error) {
	p, outputs, err := m.runReplicas(ctx, purpose, batch)
	if err != nil {
		return nil, nil, err
	}
	return p, outputs[0], nil
}

// runReplicas is run with the outputs of each of this process's replicas.
func (m *Model) runReplicas(ctx context.Context, purpose *purpose, batch *data.Batch) (*program, [][]*tensor.Tensor, error) {
	return m.runAt(ctx, purpose, batch, place{first: m.state.Batches})
}

// place is where a batch lies among those that share their mirrored random numbers, which only a method's step has several of.
type place struct {
	// first is the number of the first one.
	first    int64
	position int
}

func (m *Model) runAt(ctx context.Context, purpose *purpose, batch *data.Batch, at place) (p *program, _ [][]*tensor.Tensor, err error) {
	p = m.programs.find(purpose, func(s data.Signature) bool { return s.Fits(batch) })
	if p == nil {
		p, err = m.program(ctx, purpose, batch.Signature())
		if err != nil {
			return nil, nil, err
		}
	}
	first, _ := m.config.Strategy.OwnRows(len(batch.Rows))
	for replica, rows := range p.shards {
		p.views[replica].point(batch, first)
		m.feedNoise(p.Feeds[replica], p.traces[rows].draws, batch.Rows[first:first+rows])
		first += rows
	}
	m.feedState()
	if m.runsInRounds() {
		m.inputs.batch.Set(0, float64(at.position))
	}
	p.runs++
	outputs, err := p.RunInStep(ctx, at.first+int64(at.position), at.first)
	return p, outputs, err
}

// Digests describes every traced step, for processes to compare.
func (m *Model) Digests() (lines []string) {
	for _, p := range m.programs.recent {
		for rows, step := range p.traces {
			lines = append(lines, fmt.Sprintf("%s on %d rows has digest %s", p.purpose.name, rows, step.Digest()))
		}
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

// TrainingKernels returns the kernels of the training programs that have run, and how many batches those took.
func (m *Model) TrainingKernels() (kernels []devices.Kernel, batches int64) {
	largestFirst := func(a, b *program) int { return b.signature.Rows - a.signature.Rows }
	for _, p := range slices.SortedFunc(slices.Values(m.programs.recent), largestFirst) {
		if !m.isTraining(p) || p.runs == 0 {
			continue
		}
		kernels = append(kernels, p.Plan().Kernels...)
		if len(m.rounds) == 0 || p.purpose == m.rounds[0] {
			batches += p.runs
		}
	}
	return kernels, batches
}
