package trace

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/plugin"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// maxKernelBuffers bounds a kernel's inputs, and its outputs.
const maxKernelBuffers = 256

// Kernel is a module's own numeric code, run as a host_call node.
type Kernel struct {
	Component plugin.Component
	Name      string

	attributes string
	limits     Limits
	// groups says which fields of the call record the node's inputs go to, in order.
	groups []bufferGroup
	// clock is nil outside a loop.
	clock *turnClock
}

type bufferGroup struct {
	field string
	count int
}

func (c *call) Kernel(name string, inputs []Handle, spec Handle) (Handle, error) {
	f := c.fieldsOf(spec)
	f.fail(plugin.CheckName("a kernel", name))
	attributes, gradient := single(f, "attributes", ""), single(f, "gradient", "")
	if gradient != "" {
		f.fail(plugin.CheckName("a kernel", gradient))
	}
	outputs := many[Handle](f, "outputs")
	if len(inputs) == 0 || len(outputs) == 0 || max(len(inputs), len(outputs)) > maxKernelBuffers {
		f.fail(fmt.Errorf("a kernel has from 1 to %d inputs and outputs, not %d and %d", maxKernelBuffers, len(inputs), len(outputs)))
	}
	if err := errors.Join(f.done(), c.spend(len(attributes))); err != nil {
		return 0, err
	}
	types := make([]tensor.Type, len(outputs))
	for i, h := range outputs {
		var err error
		if types[i], err = c.outputType(h); err != nil {
			return 0, fmt.Errorf("output %d: %w", i, err)
		}
	}
	defer c.pass.Guard()()
	values, err := c.operands(inputs, false)
	if err != nil {
		return 0, err
	}
	forward := Kernel{Component: c.use.Component, Name: name, attributes: attributes, limits: c.tracer.limits}
	forward.groups = []bufferGroup{{"inputs", len(values)}}
	results, err := c.applyKernel(forward, values, types)
	if err == nil && gradient != "" {
		backward := forward
		backward.Name = gradient
		results, err = c.withKernelGradient(backward, values, results)
	}
	return c.handOut(results, err)
}

// outputType reads an output's type from a record, or takes that of a tensor.
func (c *call) outputType(h Handle) (tensor.Type, error) {
	if of, err := c.typeOf(h); err == nil {
		return of, nil
	}
	f := c.fieldsOf(h)
	return f.tensorType(tensor.Type{DType: tensor.Float32}), f.done()
}

func (c *call) applyKernel(k Kernel, inputs []*graph.Value, types []tensor.Type) ([]*graph.Value, error) {
	k.clock = c.tracer.newTurnClock()
	return c.tracer.Apply(graph.Lookup("host_call"), inputs, graph.Attrs{"func": &k, "results": types})
}

func (c *call) withKernelGradient(k Kernel, inputs, results []*graph.Value) ([]*graph.Value, error) {
	var upstream []*graph.Value
	for _, result := range results {
		upstream = append(upstream, c.tracer.Placeholder(result.Type))
	}
	var types []tensor.Type
	for _, input := range inputs {
		types = append(types, input.Type)
	}
	k.groups = []bufferGroup{{"inputs", len(inputs)}, {"results", len(results)}, {"result_gradients", len(results)}}
	gradients, err := c.applyKernel(k, slices.Concat(inputs, results, upstream), types)
	if err != nil {
		return nil, err
	}
	return c.tracer.CustomGradient(inputs, results, upstream, gradients)
}

func (k *Kernel) String() string { return fmt.Sprintf("the Wasm kernel %q", k.Name) }

// Key implements graph.HostFunc.
func (k *Kernel) Key() string {
	return fmt.Sprintf("%s %s %s %v %q", k.Component.Module.SHA256, k.Component.Name, k.Name, k.groups, k.attributes)
}

// Call implements graph.HostFunc. An output that the guest does not write is zeros.
func (k *Kernel) Call(ctx context.Context, replica int, inputs, outputs []*tensor.Tensor) error {
	spent := 0
	run := &kernelRun{clock: k.clock, replica: replica, table: newTable(k.Component.Module, k.limits.Handles, func(bytes int) error {
		if spent += bytes; spent > k.limits.Bytes {
			return fmt.Errorf("the kernel's records take more than %d MiB", k.limits.Bytes>>20)
		}
		return nil
	})}
	call := record{
		"hook": []string{abi.HookKernel}, "component": []string{k.Component.Name},
		"kernel": []string{k.Name}, "attributes": []string{k.attributes},
	}
	for _, group := range k.groups {
		call[group.field], inputs = run.grantBuffers(inputs[:group.count], false), inputs[group.count:]
	}
	for _, output := range outputs {
		clear(output.Data)
	}
	call["outputs"] = run.grantBuffers(outputs, true)
	if err := run.run(ctx, run, &call); err != nil {
		return fmt.Errorf("kernel %q: %w", k.Name, err)
	}
	return nil
}

// kernelRun serves the host functions of the computing phase.
type kernelRun struct {
	table
	clock   *turnClock
	replica int
}

// Charge implements plugin.Timed.
func (r *kernelRun) Charge(spent, limit time.Duration) error {
	if r.clock == nil {
		return nil
	}
	return r.clock.charge(r.replica, spent, limit)
}

var _ plugin.Computing = (*kernelRun)(nil)

type buffer struct {
	*tensor.Tensor
	writable bool
}

func (*buffer) noun() string          { return "a buffer" }
func (b *buffer) typeOf() tensor.Type { return b.Type() }

func (r *kernelRun) grantBuffers(tensors []*tensor.Tensor, writable bool) []Handle {
	handles := make([]Handle, len(tensors))
	for i, t := range tensors {
		handles[i] = r.grant(&buffer{t, writable})
	}
	return handles
}

func (r *kernelRun) buffer(h Handle, size int) (*buffer, error) {
	b, err := lookup[*buffer](&r.table, h, "a buffer")
	if err == nil && len(b.Data) != size {
		err = fmt.Errorf("the buffer is %v, which takes %d bytes, not %d", b.Type(), len(b.Data), size)
	}
	return b, err
}

func (r *kernelRun) ReadBuffer(h Handle, data []byte) error {
	b, err := r.buffer(h, len(data))
	if err == nil {
		copy(data, b.Data)
	}
	return err
}

func (r *kernelRun) WriteBuffer(h Handle, data []byte) error {
	b, err := r.buffer(h, len(data))
	if err != nil {
		return err
	}
	if !b.writable {
		return errors.New("the buffer is an input; only outputs can be written")
	}
	copy(b.Data, data)
	if b.DType == tensor.Bool { // devices rely on a bool being 0 or 1
		for i, value := range b.Data {
			b.Data[i] = min(value, 1)
		}
	}
	return nil
}
