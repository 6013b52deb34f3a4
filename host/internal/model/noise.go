package model

// A training step's random numbers follow the batch and the replica. At inference that would make a row's result
// depend on the batch size, so there they follow the row: each noise node of a finished trace becomes an input, which
// the host fills from the seed, the node's stream and each row's index in its source.
//
// A plugin asks for random numbers by shape, and does not say which axis counts the rows. A second trace, of twice
// the rows, shows it. Numbers that have no such axis are the same for all rows, batches and replicas.

import (
	"context"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// rowNoise says which random numbers the next batch draws at inference.
type rowNoise struct {
	// seed is nil for the job's, and rows for those from 0 on.
	seed *int64
	rows []int
}

// SetSeed replaces the job's seed for the random numbers of inference.
func (m *Model) SetSeed(seed int64) { m.noise.seed = &seed }

// SetRows gives each row of the next batch its index in its source, which decides its random numbers at inference.
func (m *Model) SetRows(rows []int) { m.noise.rows = rows }

const (
	noRowAxis = -1
	// noRow stands for the row in the key of numbers that belong to none.
	noRow = -1
)

// draw is a noise node that has become an input.
type draw struct {
	tensor.Type
	name    string
	stream  int
	rowAxis int
}

// newInferenceMode is newMode for steps whose random numbers follow the rows, and not the batches.
func newInferenceMode(trace func(ctx context.Context, shardRows int) (traced, error)) *mode {
	return &mode{trace: trace, drawsByRow: true}
}

// traceShard traces the step of one shard size, and turns its noise into inputs if the mode draws by row.
func (m *mode) traceShard(ctx context.Context, rows int) (step shardStep, err error) {
	if step.traced, err = m.trace(ctx, rows); err != nil || !m.drawsByRow {
		return step, err
	}
	nodes := noiseNodes(step.traced)
	if len(nodes) == 0 {
		return step, nil
	}
	// A model that takes only some batch sizes may refuse this one. Its rows are then taken to be on the first axis.
	var doubled map[int]*graph.Node
	if other, err := m.trace(ctx, 2*rows); err == nil {
		doubled = noiseNodes(other)
	}
	for stream, node := range nodes {
		d := draw{Type: node.Outputs[0].Type, name: fmt.Sprint("noise_", stream), stream: stream}
		d.rowAxis = findRowAxis(d.Shape, doubled[stream], rows)
		input := new(graph.Builder).Input(d.name, d.Type, node.Outputs[0].PerReplica).Node
		node.Op, node.Attrs, node.Inputs = input.Op, input.Attrs, nil
		step.draws = append(step.draws, d)
	}
	return step, ctx.Err()
}

// noiseNodes returns them by stream.
func noiseNodes(step traced) map[int]*graph.Node {
	nodes := map[int]*graph.Node{}
	for _, node := range step.Graph().Nodes {
		if node.Op.Name == "noise" {
			nodes[node.Attrs.Int("stream")] = node
		}
	}
	return nodes
}

// findRowAxis returns the first axis that grows in proportion to the rows. doubled is the same draw for twice as many, or nil.
func findRowAxis(shape tensor.Shape, doubled *graph.Node, rows int) int {
	if rows == 0 || len(shape) == 0 {
		return noRowAxis
	}
	grown := shape.With(0, 2*shape[0])
	if doubled != nil {
		grown = doubled.Outputs[0].Shape
	}
	for axis := range min(len(shape), len(grown)) {
		if shape[axis]%rows == 0 && grown[axis] == 2*shape[axis] {
			return axis
		}
	}
	return noRowAxis
}

// feedNoise fills the program's draws for the rows that SetRows gave.
func (m *Model) feedNoise(p *program) {
	seed, rows := m.config.Job.Train.Seed, m.noise.rows
	if m.noise.seed != nil {
		seed = *m.noise.seed
	}
	m.noise.rows = nil
	first, _ := m.config.Strategy.OwnRows(p.rows)
	key := func(row int) int64 {
		if row != noRow && rows != nil {
			row = rows[row]
		}
		return int64(graph.Mix(graph.Mix(uint64(seed)+graph.NoiseStep) + uint64(row)))
	}
	for replica, feed := range p.Feeds {
		shard := p.x[replica].Shape[0]
		for _, d := range p.traces[shard].draws {
			if feed[d.name] == nil {
				feed[d.name] = tensor.New(d.DType, d.Shape)
			}
			d.fill(tensor.View[float32](feed[d.name].Data), first, shard, key)
		}
		first += shard
	}
}

// fill writes the numbers of a shard's rows, which start at first in the batch.
func (d draw) fill(out []float32, first, rows int, key func(row int) int64) {
	if d.rowAxis == noRowAxis || len(out) == 0 {
		d.fillRun(out, key(noRow), 0)
		return
	}
	// For each index of the axes before the rows', every row has one run of numbers.
	length, run := d.Shape[d.rowAxis:].Size()/rows, 0
	for numbers := range slices.Chunk(out, length) {
		d.fillRun(numbers, key(first+run%rows), run/rows*length)
		run++
	}
}

func (d draw) fillRun(out []float32, key int64, offset int) {
	base := graph.NoiseBase(key, d.stream)
	for i := range out {
		out[i] = graph.Noise(base, offset+i)
	}
}
