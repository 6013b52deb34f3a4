package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// The inputs that a model feeds.
const (
	xInput         = "x"
	yInput         = "y"
	stepInput      = "global_step"
	batchInput     = "batch_in_step"
	lossScaleInput = "loss_scale"
)

// rateInput names the learning rate of a group, where -1 is the optimizer's own.
func rateInput(group int) string { return fmt.Sprint("learning_rate_", group+1) }

// hostInputs are the scalars that change between batches.
type hostInputs struct {
	step, batch, lossScale *tensor.Tensor
	rates                  []rate
	byName                 map[string]*tensor.Tensor
}

type rate struct {
	schedule job.Schedule
	value    *tensor.Tensor
}

func newHostInputs(optimizer job.Optimizer) hostInputs {
	h := hostInputs{step: tensor.New(tensor.Int64, nil), batch: tensor.New(tensor.Int32, nil), lossScale: tensor.New(tensor.Float32, nil)}
	h.byName = map[string]*tensor.Tensor{stepInput: h.step, batchInput: h.batch, lossScaleInput: h.lossScale}
	add := func(group int, schedule job.Schedule) {
		h.rates = append(h.rates, rate{schedule, tensor.New(tensor.Float32, nil)})
		h.byName[rateInput(group)] = h.rates[len(h.rates)-1].value
	}
	add(-1, optimizer.LearningRate)
	for i, group := range optimizer.Groups {
		if group.LearningRate != nil {
			add(i, *group.LearningRate)
		}
	}
	return h
}

// traced is the step of one shard size.
type traced struct {
	*strategies.Step
	// names says what each of its outputs is.
	names []string
}

// shardStep is a traced step as a program runs it.
type shardStep struct {
	traced
	// draws lists the random numbers that it takes as inputs.
	draws []draw
}

// mode is one kind of step.
type mode struct {
	trace func(ctx context.Context, shardRows int) (traced, error)
	// drawsByRow says that random numbers follow the rows, and not the batches.
	drawsByRow bool
}

func newMode(trace func(ctx context.Context, shardRows int) (traced, error)) *mode {
	return &mode{trace: trace}
}

// program runs batches of one size.
type program struct {
	*strategies.Program
	signature
	// traces holds the step of each shard size, also those of other processes.
	traces map[int]shardStep
	names  []string
	// x and y are each replica's views of the batch.
	x, y   []*tensor.Tensor
	memory programMemory
	runs   int64
}

// program returns the mode's program for batches of that many rows. Only asking for many others closes it.
func (m *Model) program(ctx context.Context, mode *mode, rows int) (*program, error) {
	if p := m.programs.find(signature{mode, rows}); p != nil {
		return p, nil
	}
	p, err := m.compile(ctx, mode, rows)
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

func (m *Model) compile(ctx context.Context, mode *mode, rows int) (_ *program, err error) {
	strategy := m.config.Strategy
	p := &program{signature: signature{mode, rows}, traces: map[int]shardStep{}}
	size := programSize{shards: strategy.OwnShards(rows)}
	p.Program, err = strategy.Compile(rows, func(shardRows int) (_ *strategies.Step, err error) {
		step, found := m.programs.findTrace(mode, shardRows)
		if !found {
			if step, err = mode.traceShard(ctx, shardRows); err != nil {
				return nil, err
			}
		}
		p.traces[shardRows] = step
		return step.Step, m.admit(&size, shardRows, step.Graph())
	})
	if err != nil {
		return nil, err
	}
	p.names = p.traces[strategy.Shards(rows)[0]].names
	p.memory = memoryOf(p.Plan())
	view := func(row tensor.Type, shard int) *tensor.Tensor {
		return &tensor.Tensor{DType: row.DType, Shape: batchOf(row, shard).Shape}
	}
	for replica, shard := range size.shards {
		p.x, p.y = append(p.x, view(m.config.X, shard)), append(p.y, view(m.config.Y, shard))
		feed := p.Feeds[replica]
		feed[xInput], feed[yInput] = p.x[replica], p.y[replica]
		maps.Copy(feed, m.inputs.byName)
		for _, d := range p.traces[shard].draws {
			p.memory.own += float64(d.Bytes())
		}
	}
	return p, nil
}

func batchOf(row tensor.Type, rows int) tensor.Type {
	return tensor.Type{DType: row.DType, Shape: slices.Concat(tensor.Shape{rows}, row.Shape)}
}

// run feeds a batch to the mode's program for its size, and returns each replica's outputs. y is nil if the mode reads no labels.
func (m *Model) run(ctx context.Context, mode *mode, x, y *tensor.Tensor) (*program, [][]*tensor.Tensor, error) {
	p, err := m.program(ctx, mode, x.Shape[0])
	if err != nil {
		return nil, nil, err
	}
	if err := m.shard(x, x.Shape[0], m.config.X, p.x); err != nil {
		return nil, nil, err
	}
	if y != nil {
		if err := m.shard(y, x.Shape[0], m.config.Y, p.y); err != nil {
			return nil, nil, err
		}
	}
	m.feedState()
	m.feedNoise(p)
	p.runs++
	outputs, err := p.Run(ctx, m.state.Batches)
	return p, outputs, err
}

func (m *Model) feedState() {
	m.inputs.step.Set(0, float64(m.state.Step))
	m.inputs.batch.Set(0, float64(m.pending.batches))
	m.inputs.lossScale.Set(0, m.state.LossScale)
	for _, rate := range m.inputs.rates {
		rate.value.Set(0, rate.schedule.At(m.state.Step))
	}
}

// shard points each view at its consecutive rows of batch.
func (m *Model) shard(batch *tensor.Tensor, rows int, row tensor.Type, views []*tensor.Tensor) error {
	if batch.DType != row.DType || len(batch.Shape) == 0 || batch.Shape[0] != rows || !batch.Shape[1:].Equal(row.Shape) {
		return fmt.Errorf("a batch is %v, but the model takes %v", batch.Type(), batchOf(row, rows))
	}
	begin, _ := m.config.Strategy.OwnRows(rows)
	rest := batch.Data[begin*row.Bytes():]
	for _, view := range views {
		size := view.Type().Bytes()
		view.Data, rest = rest[:size], rest[size:]
	}
	return nil
}

// Digests describes every traced step, for processes to compare.
func (m *Model) Digests() (lines []string) {
	names := map[*mode]string{m.training: "training", m.evaluation: "evaluation"}
	for _, p := range m.programs.recent {
		for rows, step := range p.traces {
			lines = append(lines, fmt.Sprintf("%s on %d rows has digest %s", cmp.Or(names[p.mode], "a forward pass"), rows, step.Digest()))
		}
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

// TrainingKernels returns the kernels of the training programs that have run, and how many batches those took.
func (m *Model) TrainingKernels() (kernels []devices.Kernel, batches int64) {
	largestFirst := func(a, b *program) int { return b.rows - a.rows }
	for _, p := range slices.SortedFunc(slices.Values(m.programs.recent), largestFirst) {
		if p.mode == m.training && p.runs > 0 {
			kernels, batches = append(kernels, p.Plan().Kernels...), batches+p.runs
		}
	}
	return kernels, batches
}
