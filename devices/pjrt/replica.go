package pjrt

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/pjrt/internal/hlo"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// replica holds one replica's values during a run, or during some turns of a body, and moves each to where it is asked for.
type replica struct {
	device   *device
	index    int
	graph    *graph.Graph
	isInBody bool
	values   map[*graph.Value]*storage
	// evaluated has the last use of each host op by any replica of the run.
	evaluated map[*graph.Node]evaluation
}

// storage has a value's elements on the host, on the device or on both. A body's values share it with those around the body.
type storage struct {
	tensor *tensor.Tensor
	buffer capiBuffer
	// variable is set if the elements are those of a variable, which owns their buffer.
	variable *graph.Variable
	// isLent says that the tensor's memory is a host function's, and lasts only until the run ends.
	isLent bool
	users  int
}

// leave releases the buffer with its last user.
func (s *storage) leave(client *capiClient) error {
	s.users--
	if s.users > 0 {
		return nil
	}
	return client.Release(s.buffer)
}

// enter returns the same replica for a body, with no values yet.
func (r *replica) enter(body *graph.Graph) *replica {
	return &replica{
		device: r.device, index: r.index, graph: body, isInBody: true, values: map[*graph.Value]*storage{}, evaluated: r.evaluated,
	}
}

// start gives the replica its inputs.
func (r *replica) start(feed devices.Feed) error {
	for _, n := range r.graph.Nodes {
		if n.Op.Name != "input" {
			continue
		}
		name, input := n.Attrs.Text("name"), n.Outputs[0]
		if feed[name] == nil || !feed[name].Type().Equal(input.Type) {
			return fmt.Errorf("input %q needs a tensor of type %v", name, input.Type)
		}
		fed, err := r.device.inputs.storageOf(inputKey{replica: r.index, name: name}, feed[name])
		if err != nil {
			return err
		}
		r.share(input, fed)
	}
	for _, output := range r.graph.Outputs {
		if output.Node.Op.Name == "variable" { // its buffer may be donated before the end
			if _, err := r.tensor(output); err != nil {
				return err
			}
		}
	}
	return nil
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
	return old.leave(r.device.client)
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

// tensors downloads together those that are only on the device.
func (r *replica) tensors(values []*graph.Value) ([]*tensor.Tensor, error) {
	return r.borrowTensors(values, nil)
}

// borrowTensors is tensors, but downloads into the memory that lender offers, unless that is nil.
func (r *replica) borrowTensors(values []*graph.Value, lender graph.Lender) (tensors []*tensor.Tensor, err error) {
	tensors = make([]*tensor.Tensor, len(values))
	var transfers []transfer
	downloaded := map[*storage]*tensor.Tensor{}
	for i, v := range values {
		s := r.storageOf(v)
		switch {
		case s.tensor != nil || s.buffer == 0:
			if tensors[i], err = r.tensor(v); err != nil {
				return nil, err
			}
			continue
		case lender != nil && lender.LendInput(i) != nil: // it will change, so it cannot stand for the value
			tensors[i] = &tensor.Tensor{DType: v.DType, Shape: v.Shape, Data: lender.LendInput(i)()[:v.Bytes()]}
		default:
			tensors[i] = tensor.New(v.DType, v.Shape)
			downloaded[s] = tensors[i]
		}
		transfers = append(transfers, transfer{from: s.buffer, to: tensors[i]})
	}
	if err := r.device.client.Download(transfers...); err != nil {
		return nil, err
	}
	for s, t := range downloaded {
		s.tensor = t
	}
	return tensors, nil
}

// outputs returns those of the run.
func (r *replica) outputs() ([]*tensor.Tensor, error) {
	outputs, err := r.tensors(r.graph.Outputs)
	for i := range outputs {
		if r.values[r.graph.Outputs[i]].isLent {
			outputs[i] = outputs[i].Clone()
		}
	}
	return outputs, err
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

// hostCopies has a tensor for each result of a stage's program that the run is sure to read, and nil for the others.
func (r *replica) hostCopies(s *stage) []*tensor.Tensor {
	copies := make([]*tensor.Tensor, s.returns())
	for i, result := range s.Results {
		if !r.isInBody && slices.Contains(r.graph.Outputs, result) {
			copies[len(s.Updates)+i] = tensor.New(result.DType, result.Shape)
		}
	}
	if checks := len(s.program.Checks); checks > 0 {
		copies[len(copies)-1] = tensor.New(tensor.Int64, tensor.Shape{checks})
	}
	return copies
}

// accept takes over what a stage's program returned, and reports an index that was out of range.
func (r *replica) accept(s *stage, returned []capiBuffer, hostCopies []*tensor.Tensor) (err error) {
	for i, update := range s.Updates {
		err = cmp.Or(err, r.device.replace(update.Variable, r.index, returned[i]))
	}
	for i, result := range s.Results {
		at := len(s.Updates) + i
		r.share(result, &storage{buffer: returned[at], tensor: hostCopies[at]})
	}
	checks := s.program.Checks
	if len(checks) == 0 {
		return err
	}
	report := len(returned) - 1
	if err = cmp.Or(err, r.device.client.Release(returned[report])); err != nil {
		return err
	}
	for i, index := range tensor.View[int64](hostCopies[report].Data) {
		if index != graph.Padding {
			return checks[i].Node.IndexError(index, checks[i].Limit)
		}
	}
	return nil
}

func releaseAll(replicas []*replica) (err error) {
	for _, r := range replicas {
		for _, s := range r.values {
			err = cmp.Or(err, s.leave(r.device.client))
		}
	}
	return err
}
