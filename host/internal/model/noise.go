package model

// A training step's random numbers follow the batch and the replica. At inference that would make a row's result
// depend on the batch size, so there they follow the row: each noise node of a finished trace becomes an input, which
// the host fills from the seed, the node's stream and each row's index in its source.
//
// A plugin asks for random numbers by shape, and does not say which axis counts the rows. A second trace, of twice
// the rows, shows it. Numbers that have no such axis are the same for all rows, batches and replicas.

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// SetSeed replaces the job's seed for the random numbers of inference.
func (m *Model) SetSeed(seed int64) { m.noiseSeed = seed }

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

// drawByRow turns a step's noise into inputs.
func (p *purpose) drawByRow(ctx context.Context, step traced, shard data.Signature) (_ traced, err error) {
	if len(noiseNodes(step)) == 0 {
		return step, nil
	}
	// A model that takes only some batch sizes may refuse this one. Its rows are then taken to be on the first axis.
	var doubled map[int]*graph.Node
	other, err := p.trace(ctx, data.Signature{Rows: 2 * shard.Rows, Columns: shard.Columns})
	if err == nil {
		doubled = noiseNodes(other)
	}
	step.Step, err = step.Rewrite(func(b *graph.Builder, n *graph.Node, inputs []*graph.Value) ([]*graph.Value, error) {
		if !n.Op.Random {
			return b.Clone(n, inputs), nil
		}
		noise, stream := n.Outputs[0], n.Attrs.Int("stream")
		d := draw{Type: noise.Type, name: fmt.Sprint("noise_", len(step.draws)), stream: stream}
		d.rowAxis = findRowAxis(d.Shape, doubled[stream], shard.Rows)
		step.draws = append(step.draws, d)
		return []*graph.Value{b.Input(d.name, d.Type, noise.PerReplica)}, nil
	})
	return step, cmp.Or(ctx.Err(), err)
}

// noiseNodes returns them by stream.
func noiseNodes(step traced) map[int]*graph.Node {
	nodes := map[int]*graph.Node{}
	for _, node := range step.Graph().Nodes {
		if node.Op.Random {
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

// feedNoise fills a replica's draws. rows holds the index that each of its rows has in its source.
func (m *Model) feedNoise(feed devices.Feed, draws []draw, rows []int) {
	for _, d := range draws {
		if feed[d.name] == nil {
			feed[d.name] = tensor.New(d.DType, d.Shape)
		}
		d.fill(tensor.View[float32](feed[d.name].Data), m.noiseSeed, rows)
	}
}

func rowKey(seed int64, row int) int64 {
	return int64(graph.Mix(graph.Mix(uint64(seed)+graph.NoiseStep) + uint64(row)))
}

func (d draw) fill(out []float32, seed int64, rows []int) {
	if d.rowAxis == noRowAxis || len(out) == 0 {
		d.fillRun(out, rowKey(seed, noRow), 0)
		return
	}
	// For each index of the axes before the rows', every row has one run of numbers.
	length := d.Shape[d.rowAxis:].Size() / len(rows)
	run := 0
	for numbers := range slices.Chunk(out, length) {
		d.fillRun(numbers, rowKey(seed, rows[run%len(rows)]), run/len(rows)*length)
		run++
	}
}

func (d draw) fillRun(out []float32, key int64, offset int) {
	base := graph.NoiseBase(key, d.stream)
	for i := range out {
		out[i] = graph.Noise(base, offset+i)
	}
}
