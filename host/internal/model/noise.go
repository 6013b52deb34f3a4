package model

// A training step's random numbers follow the batch and the replica. At inference that would make a row's result
// depend on the batch size, so there they follow the row: each noise node of a finished trace becomes an input, which
// the host fills from the seed, the node's stream and each row's index in its source.
//
// A plugin asks for random numbers by shape, and does not say which axis counts the rows. A second trace, of twice
// the rows, shows it. Numbers that have no such axis are the same for all rows, batches and replicas.
//
// Inside a loop, an input would have to hold the numbers of all turns. So a body gets each row's key instead, and draws row by row.

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// SetSeed replaces the job's seed for the random numbers of inference.
func (m *Model) SetSeed(seed int64) { m.noiseSeed = seed }

const (
	noRowAxis = -1
	// noRow stands for the row in the key of numbers that belong to none.
	noRow = -1
	// keysInput holds the key of each row, and then that of noRow.
	keysInput = "noise_keys"
)

// draw is a noise node that has become an input, or keysInput.
type draw struct {
	tensor.Type
	name    string
	stream  int
	rowAxis int
}

// drawByRow turns a step's noise into inputs.
func (p *purpose) drawByRow(ctx context.Context, step traced, shard data.Signature) (_ traced, err error) {
	if len(noiseNodes(step.Graph())) == 0 {
		return step, nil
	}
	// A model that takes only some batch sizes may refuse this one. Its rows are then taken to be on the first axis.
	var doubled map[int]*graph.Node
	other, err := p.trace(ctx, data.Signature{Rows: 2 * shard.Rows, Columns: shard.Columns})
	if err == nil {
		doubled = noiseNodes(other.Graph())
	}
	r := noiseRewriter{doubled: doubled, rows: shard.Rows}
	step.Step, err = step.Rewrite(r.rewrite)
	step.draws = r.draws
	return step, cmp.Or(ctx.Err(), err)
}

type noiseRewriter struct {
	// doubled holds the noise nodes of a trace with twice the rows.
	doubled map[int]*graph.Node
	rows    int
	draws   []draw
	keys    *graph.Value
}

func (r *noiseRewriter) rewrite(b *graph.Builder, n *graph.Node, inputs []*graph.Value) ([]*graph.Value, error) {
	switch {
	case strategies.IsRandomKey(n): // what is then left of a key in a body is the number of the turn
		return []*graph.Value{b.Scalar(tensor.Int64, 0)}, nil
	case n.Op.Random:
		noise := n.Outputs[0]
		d := draw{Type: noise.Type, name: fmt.Sprint("noise_", len(r.draws)), stream: n.Attrs.Int("stream"), rowAxis: r.rowAxis(n)}
		r.draws = append(r.draws, d)
		return []*graph.Value{b.Input(d.name, d.Type, noise.PerReplica)}, nil
	case drawsInBody(n):
		if r.keys == nil {
			d := draw{Type: tensor.Type{DType: tensor.Int64, Shape: tensor.Shape{r.rows + 1}}, name: keysInput}
			r.draws = append(r.draws, d)
			r.keys = b.Input(d.name, d.Type, true)
		}
		return r.passKeys(b, n, inputs, r.keys)
	}
	return b.Clone(n, inputs), nil
}

func (r *noiseRewriter) rowAxis(noise *graph.Node) int {
	return findRowAxis(noise.Outputs[0].Shape, r.doubled[noise.Attrs.Int("stream")], r.rows)
}

func drawsInBody(n *graph.Node) bool { return n.Body() != nil && len(noiseNodes(n.Body())) > 0 }

// passKeys copies a node with a body, which gets the keys as a last input and draws from them.
func (r *noiseRewriter) passKeys(outer *graph.Builder, owner *graph.Node, inputs []*graph.Value, keys *graph.Value) ([]*graph.Value, error) {
	var parameter *graph.Value
	body, err := graph.Rewrite(owner.Body(), func(b *graph.Builder, n *graph.Node, operands []*graph.Value) ([]*graph.Value, error) {
		if parameter == nil {
			parameter = b.Parameter(len(inputs), keys.Type, true)
		}
		switch {
		case n.Op.Random:
			return r.drawFromKeys(b, n, b.Add(parameter, operands[0]))
		case drawsInBody(n):
			return r.passKeys(b, n, operands, parameter)
		}
		return b.Clone(n, operands), nil
	})
	if err != nil {
		return nil, err
	}
	return outer.Copy(owner.WithBody(body), append(inputs, keys)), nil
}

// drawFromKeys gives each row's part of a noise node the numbers of that row's key.
func (r *noiseRewriter) drawFromKeys(b *graph.Builder, n *graph.Node, keys *graph.Value) ([]*graph.Value, error) {
	shape, axis := n.Outputs[0].Shape, r.rowAxis(n)
	if axis == noRowAxis {
		last := b.Call("slice", graph.Attrs{"axis": 0, "begin": r.rows}, keys)
		return b.Copy(n, []*graph.Value{b.Reshape(last, nil)}), nil
	}
	rowKeys := b.Call("slice", graph.Attrs{"axis": 0, "end": r.rows}, keys)
	loop, err := b.BeginScan(graph.Scan{Length: r.rows, Sequences: []*graph.Value{rowKeys}})
	if err != nil {
		return nil, err
	}
	runs := tensor.Shape{shape[:axis].Size(), shape[axis:].Size() / r.rows}
	own := b.Call("noise", graph.Attrs{"shape": runs, "stream": n.Attrs.Int("stream")}, loop.Slices[0])
	_, byRow, err := loop.EndScan(nil, []*graph.Value{own})
	if err != nil {
		return nil, err
	}
	return []*graph.Value{b.Reshape(b.Call("transpose", graph.Attrs{"permutation": []int{1, 0, 2}}, byRow[0]), shape)}, nil
}

// noiseNodes returns them by stream.
func noiseNodes(g *graph.Graph) map[int]*graph.Node {
	nodes := map[int]*graph.Node{}
	graph.Walk(g.Nodes, func(n *graph.Node, _ float64) {
		if n.Op.Random {
			nodes[n.Attrs.Int("stream")] = n
		}
	})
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
		if d.name == keysInput {
			fillKeys(tensor.View[int64](feed[d.name].Data), m.noiseSeed, rows)
		} else {
			d.fill(tensor.View[float32](feed[d.name].Data), m.noiseSeed, rows)
		}
	}
}

func fillKeys(keys []int64, seed int64, rows []int) {
	const dropped = 12 // the interpreter holds a key as a float64
	for i, row := range rows {
		keys[i] = rowKey(seed, row) >> dropped
	}
	keys[len(rows)] = rowKey(seed, noRow) >> dropped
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
