package pjrt

import (
	"cmp"
	"fmt"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/pjrt/internal/hlo"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// replica holds one replica's values during a run, and moves each to where it is asked for.
type replica struct {
	device   *device
	index    int
	graph    *graph.Graph
	onHost   map[*graph.Value]*tensor.Tensor
	onDevice map[*graph.Value]capiBuffer
}

func (d *device) startReplica(index int, g *graph.Graph, feed devices.Feed) (*replica, error) {
	r := &replica{device: d, index: index, graph: g, onHost: map[*graph.Value]*tensor.Tensor{}, onDevice: map[*graph.Value]capiBuffer{}}
	for _, n := range g.Nodes {
		if n.Op.Name != "input" {
			continue
		}
		name, input := n.Attrs.Text("name"), n.Outputs[0]
		if feed[name] == nil || !feed[name].Type().Equal(input.Type) {
			return nil, fmt.Errorf("input %q needs a tensor of type %v", name, input.Type)
		}
		r.onHost[input] = feed[name]
	}
	for _, output := range g.Outputs {
		if output.Node.Op.Name == "variable" { // its buffer may be donated before the end
			if _, err := r.tensor(output); err != nil {
				return nil, err
			}
		}
	}
	return r, nil
}

func (r *replica) tensor(v *graph.Value) (t *tensor.Tensor, err error) {
	switch {
	case r.onHost[v] != nil:
		return r.onHost[v], nil
	case v.Node.Op.Name == "literal":
		t = v.Node.Attrs.Literal()
	case v.Node.Op.Name == "variable":
		t, err = r.device.Read(v.Node.Attrs.Variable(), r.index)
	default:
		t, err = r.device.download(r.onDevice[v], v.Type)
	}
	r.onHost[v] = t
	return t, err
}

func (r *replica) tensors(values []*graph.Value) (tensors []*tensor.Tensor, err error) {
	tensors = make([]*tensor.Tensor, len(values))
	for i, v := range values {
		if tensors[i], err = r.tensor(v); err != nil {
			return nil, err
		}
	}
	return tensors, nil
}

func (r *replica) argument(p hlo.Parameter) (_ capiBuffer, err error) {
	if p.Variable != nil {
		return r.device.copyOf(p.Variable, r.index)
	}
	if r.onDevice[p.Value] == 0 {
		r.onDevice[p.Value], err = r.device.client.Upload(r.onHost[p.Value], r.index)
	}
	return r.onDevice[p.Value], err
}

// accept takes over what a stage's program returned, and reports an index that was out of range.
func (r *replica) accept(s *stage, returned []capiBuffer) (err error) {
	for i, update := range s.Updates {
		err = cmp.Or(err, r.device.replace(update.Variable, r.index, returned[i]))
	}
	for i, result := range s.Results {
		r.onDevice[result] = returned[len(s.Updates)+i]
	}
	checks := s.program.Checks
	if len(checks) == 0 {
		return err
	}
	report := returned[len(returned)-1]
	strays, failure := r.device.download(report, tensor.Type{DType: tensor.Int64, Shape: tensor.Shape{len(checks)}})
	if err = cmp.Or(err, failure, r.device.client.Release(report)); err != nil {
		return err
	}
	for i, index := range tensor.View[int64](strays.Data) {
		if index != graph.Padding {
			return checks[i].Node.IndexError(index, checks[i].Limit)
		}
	}
	return nil
}

func (r *replica) release() (err error) {
	for _, buffer := range r.onDevice {
		err = cmp.Or(err, r.device.client.Release(buffer))
	}
	return err
}
