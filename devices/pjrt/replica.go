package pjrt

import (
	"cmp"
	"fmt"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/pjrt/internal/hlo"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// replica holds one replica's values during a run, or during some turns of a body, and moves each to where it is asked for.
type replica struct {
	device *device
	index  int
	graph  *graph.Graph
	values map[*graph.Value]*storage
	// evaluated has the last use of each host op by any replica of the run.
	evaluated map[*graph.Node]evaluation
}

// storage has a value's elements on the host, on the device or on both. A body's values share it with those around the body.
type storage struct {
	tensor *tensor.Tensor
	buffer capiBuffer
	// variable is set if the elements are those of a variable, which owns their buffer.
	variable *graph.Variable
	users    int
}

// enter returns the same replica for a body, with no values yet.
func (r *replica) enter(body *graph.Graph) *replica {
	return &replica{device: r.device, index: r.index, graph: body, values: map[*graph.Value]*storage{}, evaluated: r.evaluated}
}

func (d *device) startReplica(index int, g *graph.Graph, feed devices.Feed, evaluated map[*graph.Node]evaluation) (*replica, error) {
	r := &replica{device: d, index: index, graph: g, values: map[*graph.Value]*storage{}, evaluated: evaluated}
	for _, n := range g.Nodes {
		if n.Op.Name != "input" {
			continue
		}
		name, input := n.Attrs.Text("name"), n.Outputs[0]
		if feed[name] == nil || !feed[name].Type().Equal(input.Type) {
			return nil, fmt.Errorf("input %q needs a tensor of type %v", name, input.Type)
		}
		r.setTensor(input, feed[name])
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

// share gives storage to a value that has none.
func (r *replica) share(v *graph.Value, s *storage) {
	s.users++
	r.values[v] = s
}

func (r *replica) setTensor(v *graph.Value, t *tensor.Tensor) { r.share(v, &storage{tensor: t}) }

// storageOf also serves the values that no stage gives: literals, variables and empty tensors.
func (r *replica) storageOf(v *graph.Value) *storage {
	if r.values[v] == nil {
		r.share(v, &storage{tensor: v.Node.Attrs.Literal(), variable: v.Node.Attrs.Variable()})
	}
	return r.values[v]
}

// takeOver gives result the elements of a value of from, in place of any that it has.
func (r *replica) takeOver(result *graph.Value, from *replica, v *graph.Value) error {
	old, taken := r.values[result], from.storageOf(v)
	if taken.variable != nil { // its buffer may be donated while the result is still needed
		copied, err := from.tensor(v)
		if err != nil {
			return err
		}
		taken = &storage{tensor: copied}
	}
	r.share(result, taken)
	if old == nil {
		return nil
	}
	return r.leave(old)
}

// leave releases the buffer with its last user.
func (r *replica) leave(s *storage) error {
	s.users--
	if s.users > 0 {
		return nil
	}
	return r.device.client.Release(s.buffer)
}

func (r *replica) tensor(v *graph.Value) (_ *tensor.Tensor, err error) {
	s := r.storageOf(v)
	switch {
	case s.tensor != nil:
	case s.variable != nil:
		s.tensor, err = r.device.Read(s.variable, r.index)
	default:
		s.tensor, err = r.device.download(s.buffer, v.Type)
	}
	return s.tensor, err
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
	s := r.storageOf(p.Value)
	if s.variable != nil {
		return r.device.copyOf(s.variable, r.index)
	}
	if s.buffer == 0 {
		s.buffer, err = r.device.client.Upload(s.tensor, r.index)
	}
	return s.buffer, err
}

// accept takes over what a stage's program returned, and reports an index that was out of range.
func (r *replica) accept(s *stage, returned []capiBuffer) (err error) {
	for i, update := range s.Updates {
		err = cmp.Or(err, r.device.replace(update.Variable, r.index, returned[i]))
	}
	for i, result := range s.Results {
		r.share(result, &storage{buffer: returned[len(s.Updates)+i]})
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

func releaseAll(replicas []*replica) (err error) {
	for _, r := range replicas {
		for _, s := range r.values {
			err = cmp.Or(err, r.leave(s))
		}
	}
	return err
}
