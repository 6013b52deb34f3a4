package reference

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/graph/shard"
	"github.com/trainhost/trainhost/internal/tensor"
)

type executable struct {
	device   *device
	graphs   []*graph.Graph
	segments [][][]*graph.Node // by replica
}

func (d *device) Compile(p devices.Program) (devices.Executable, error) {
	e := &executable{device: d, graphs: p.Replicas}
	for replica, g := range p.Replicas {
		if own, first := collectives(g), collectives(p.Replicas[0]); !slices.Equal(own, first) {
			return nil, fmt.Errorf("replica %d has the collectives %v, but replica 0 has %v", replica, own, first)
		}
		e.segments = append(e.segments, g.Segments())
	}
	return e, nil
}

// collectives describes what g exchanges with other replicas.
func collectives(g *graph.Graph) (descriptions []string) {
	for _, node := range g.Nodes {
		if node.Op.Collective {
			descriptions = append(descriptions, fmt.Sprint(node.Op.Name, node.Inputs))
		}
	}
	return descriptions
}

// Plan counts every value as float64 and as alive at once, which bounds the real use.
// A body's values count twice, since a turn's carries keep some of the turn before.
func (e *executable) Plan() devices.Plan {
	var plan devices.Plan
	for _, g := range e.graphs {
		for _, node := range g.Nodes {
			plan.ActivationBytes += resultBytes(node)
			if body := node.Body(); body != nil {
				graph.Walk(body.Nodes, func(inner *graph.Node, _ float64) { plan.ActivationBytes += 2 * resultBytes(inner) })
			}
			if v := node.Attrs.Variable(); v != nil { // this replica's own copy, and two more while it is replaced
				plan.ScratchBytes += 3 * v.Bytes()
			}
		}
	}
	plan.Kernels = describe(nil, e.graphs[0], 0, 1)
	return plan
}

func resultBytes(n *graph.Node) (bytes int) {
	for _, output := range n.Outputs {
		bytes += output.Shape.Size() * tensor.Float64.Size()
	}
	return bytes
}

// describe appends a kernel for each op of a graph that lies in depth bodies and runs up to turns times.
func describe(kernels []devices.Kernel, g *graph.Graph, depth int, turns float64) []devices.Kernel {
	for _, node := range g.Nodes {
		k := devices.Kernel{Name: node.Op.Name, Ops: []string{node.Op.Name}, Origins: []graph.Origin{node.Origin}, Depth: depth}
		if depth > 0 {
			k.Turns = turns
		}
		switch {
		case node.Body() != nil:
			kernels = append(kernels, k)
			kernels = describe(kernels, node.Body(), depth+1, turns*float64(node.Turns()))
		case len(node.Inputs) > 0 && len(node.Outputs) > 0:
			k.Shape = node.Outputs[0].Shape
			kernels = append(kernels, k)
		}
	}
	return kernels
}

func (e *executable) Close() error { return nil }

func (e *executable) Run(ctx context.Context, feeds []devices.Feed) ([][]*tensor.Tensor, error) {
	var sent [][][]float64 // each replica's inputs to the current collective
	replicas := make([]*graph.Interpreter, len(e.graphs))
	for r, g := range e.graphs {
		replicas[r] = &graph.Interpreter{
			Replica:    r,
			Source:     func(n *graph.Node) ([]float64, error) { return e.source(n, r, feeds[r]) },
			Collective: func(n *graph.Node, _ [][]float64) ([][]float64, error) { return combine(n, sent, r), nil },
		}
		replicas[r].Start(g)
	}
	last := len(e.segments[0]) - 1
	for s := range last {
		sent = make([][][]float64, len(replicas))
		for r, replica := range replicas {
			nodes := e.segments[r][s]
			if err := replica.Run(ctx, nodes[:len(nodes)-1]); err != nil {
				return nil, err
			}
			for _, input := range nodes[len(nodes)-1].Inputs {
				sent[r] = append(sent[r], replica.Value(input))
			}
		}
		for r, replica := range replicas {
			nodes := e.segments[r][s]
			if err := replica.Run(ctx, nodes[len(nodes)-1:]); err != nil {
				return nil, err
			}
		}
	}
	outputs := make([][]*tensor.Tensor, len(replicas))
	for r, replica := range replicas {
		if err := replica.Run(ctx, e.segments[r][last]); err != nil {
			return nil, err
		}
		for _, output := range e.graphs[r].Outputs {
			outputs[r] = append(outputs[r], tensor.FromFloat64s(output.DType, output.Shape, replica.Value(output)))
		}
	}
	return outputs, e.commit(replicas)
}

func (e *executable) source(n *graph.Node, replica int, feed devices.Feed) ([]float64, error) {
	if v := n.Attrs.Variable(); v != nil {
		value, err := e.device.Read(v, replica)
		if err != nil {
			return nil, err
		}
		return value.Float64s(), nil
	}
	name, want := n.Attrs.Text("name"), n.Outputs[0].Type
	if fed := feed[name]; fed != nil && fed.Type().Equal(want) {
		return fed.Float64s(), nil
	}
	return nil, fmt.Errorf("input %q needs a tensor of type %v", name, want)
}

// combine computes a collective's results from what each replica sent.
func combine(n *graph.Node, sent [][][]float64, replica int) [][]float64 {
	results := make([][]float64, len(n.Inputs))
	for i := range results {
		for r, inputs := range sent {
			if r == 0 || n.Op.Name == "all_gather" {
				results[i] = append(results[i], inputs[i]...)
				continue
			}
			for at, x := range inputs[i] {
				results[i][at] += x
			}
		}
		if n.Op == shard.ReduceScatter {
			length := n.Outputs[i].Shape.Size()
			results[i] = results[i][replica*length:][:length]
		}
	}
	return results
}

// commit stores each replica's updates, and checks that mirrored ones agree bit for bit.
func (e *executable) commit(replicas []*graph.Interpreter) error {
	updated := map[*graph.Variable][]*tensor.Tensor{}
	for r, replica := range replicas {
		for _, update := range e.graphs[r].Updates {
			v := update.Variable
			if updated[v] == nil {
				updated[v] = make([]*tensor.Tensor, len(replicas))
			}
			updated[v][r] = tensor.FromFloat64s(v.DType, v.Shape, replica.Value(update.Value))
		}
	}
	for v, copies := range updated {
		for r := range copies {
			if copies[r] == nil {
				unchanged, err := e.device.Read(v, r)
				if err != nil {
					return err
				}
				copies[r] = unchanged
			}
			if !v.Local && !bytes.Equal(copies[r].Data, copies[0].Data) {
				return fmt.Errorf("mirrored variable %q differs between replicas 0 and %d", v.Name, r)
			}
		}
		if err := e.device.Write(v, copies); err != nil {
			return err
		}
	}
	return nil
}
