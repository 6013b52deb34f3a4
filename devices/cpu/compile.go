package cpu

import (
	"errors"
	"slices"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/cpu/internal/fuse"
	"github.com/trainhost/trainhost/devices/cpu/internal/kernel"
	"github.com/trainhost/trainhost/devices/internal/merge"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// compiler connects kernels through buffers.
type compiler struct {
	*executable
	steps     []*step
	tasks     []*task // each one's id is the index of its step
	buffers   map[*graph.Value]*buffer
	writers   map[*buffer]*fuse.Group
	variables map[merge.Copy]*buffer
	newValues []*buffer // of the variables
}

func (d *device) Compile(p devices.Program) (devices.Executable, error) {
	if d.closed {
		return nil, errClosed
	}
	merged, err := merge.Replicas(p)
	if err != nil {
		return nil, err
	}
	g, err := simplify(merged.Graph)
	if err != nil {
		return nil, err
	}
	c := &compiler{
		executable: &executable{device: d, replicas: len(p.Replicas)},
		buffers:    map[*graph.Value]*buffer{}, writers: map[*buffer]*fuse.Group{},
		variables: map[merge.Copy]*buffer{},
	}
	groups := fuse.JoinPipelines(g, fuse.Groups(g), len(p.Replicas))
	if len(p.Replicas) > 1 && d.target.Threads > 1 {
		groups = fuse.JoinTwins(g, groups)
	}
	if err := c.addGroups(groups); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	for i, update := range g.Updates {
		c.addUpdate(merged.Updated[i], update.Value)
	}
	for _, v := range g.Outputs {
		c.addOutput(v)
	}
	c.borrow(groups)
	c.arrange()
	d.executables[c.executable] = true
	return c.executable, nil
}

func (c *compiler) addGroups(groups []*fuse.Group) error {
	if err := checkTables(groups); err != nil {
		return err
	}
	tasks := make(map[*fuse.Group]*task, len(groups))
	for _, group := range groups {
		k, err := c.device.target.New(group)
		if err != nil {
			return group.Nodes[0].Failed(err)
		}
		c.kernels = append(c.kernels, k)
		s := &step{kernel: k, description: describe(k, group), in: c.operands(group.Inputs), out: c.operands(group.Outputs)}
		for _, out := range s.out {
			c.writers[out.buffer] = group
		}
		tasks[group] = c.addStep(s, group.Rank)
	}
	for group, t := range tasks {
		t.after = tasks[group.After]
	}
	return nil
}

func (c *compiler) addStep(s *step, rank int) *task {
	t := &task{id: len(c.steps), rank: rank, inPlace: s.inPlace}
	seen := make(map[*buffer]bool, len(s.in))
	for _, in := range s.in {
		if !seen[in.buffer] {
			seen[in.buffer] = true
			t.reads = append(t.reads, in.buffer)
		}
	}
	for _, out := range s.out {
		t.writes = append(t.writes, out.buffer)
	}
	c.steps = append(c.steps, s)
	c.tasks = append(c.tasks, t)
	return t
}

func (c *compiler) addCopy(from operand, to *buffer) *task {
	k := c.device.target.Copy(from.bytes)
	description := devices.Kernel{Name: k.Name, Shape: tensor.Shape{from.bytes}}
	return c.addStep(&step{kernel: k, description: description, in: []operand{from}, out: []operand{whole(to)}}, 0)
}

func (c *compiler) operands(values []*graph.Value) []operand {
	operands := make([]operand, len(values))
	for i, v := range values {
		operands[i] = c.operand(v)
	}
	return operands
}

func (c *compiler) operand(v *graph.Value) operand {
	base, offset := fuse.Base(v)
	if c.buffers[base] == nil {
		c.buffers[base] = c.newBuffer(base)
	}
	return operand{buffer: c.buffers[base], offset: offset, bytes: v.Bytes()}
}

func (c *compiler) newBuffer(v *graph.Value) *buffer {
	b := &buffer{bytes: v.Bytes()}
	switch n := v.Node; n.Op.Name {
	case "variable":
		b = c.variable(merge.CopyOf(n.Attrs.Variable(), merge.ReplicaOf(n)))
		b.storage.read = true
	case "literal":
		c.assignStorage(b, &storage{data: n.Attrs.Literal().Data})
	case "input":
		c.inputs = append(c.inputs, &input{name: n.Attrs.Text("name"), replica: merge.ReplicaOf(n), Type: v.Type})
		c.assignStorage(b, &storage{input: c.inputs[len(c.inputs)-1]})
	}
	return b
}

func (c *compiler) variable(which merge.Copy) *buffer {
	if c.variables[which] == nil {
		c.variables[which] = &buffer{bytes: which.Variable.Bytes()}
		c.assignStorage(c.variables[which], &storage{variable: which})
	}
	return c.variables[which]
}

// assignStorage puts a buffer outside the arena.
func (c *compiler) assignStorage(b *buffer, s *storage) {
	b.storage = s
	c.storages = append(c.storages, s)
}

// unclaimed reports whether a kernel computes o as a whole, and may still be told where to put it.
func unclaimed(o operand) bool {
	return o.buffer.storage == nil && o.buffer.replaces == nil && o.bytes == o.buffer.bytes
}

// addUpdate asks for a variable's new value to be computed in the variable's own memory.
func (c *compiler) addUpdate(which merge.Copy, value *graph.Value) {
	variable, result := c.variable(which), c.operand(value)
	if result.buffer == variable {
		return
	}
	newValue := result.buffer
	if unclaimed(result) {
		c.claimScatters(result, variable)
	} else {
		newValue = &buffer{bytes: variable.bytes}
		c.addCopy(result, newValue)
	}
	newValue.replaces = variable
	c.newValues = append(c.newValues, newValue)
}

// claimScatters keeps a chain of scatters that leads from a variable to last in the variable's memory.
func (c *compiler) claimScatters(last operand, variable *buffer) {
	var chain []*buffer
	for link := last; link.buffer != variable; link = c.operand(c.writers[link.buffer].Inputs[0]) {
		if !unclaimed(link) || c.writers[link.buffer].Nodes[0].Op.Name != "scatter" {
			return
		}
		chain = append(chain, link.buffer)
	}
	for _, b := range chain {
		b.replaces = variable
	}
}

// addOutput keeps outputs out of the arena, which can be unmapped while the caller still holds them.
func (c *compiler) addOutput(v *graph.Value) {
	result := c.operand(v)
	b := result.buffer
	if !unclaimed(result) {
		b = &buffer{bytes: result.bytes}
		c.addCopy(result, b)
	}
	output := &tensor.Tensor{DType: v.DType, Shape: v.Shape}
	c.assignStorage(b, &storage{output: output})
	c.outputs = append(c.outputs, output)
	c.outputBytes += b.bytes
}

// arrange fixes the order of the steps and the place of every buffer.
func (c *compiler) arrange() {
	order := schedule(c.tasks)
	for _, b := range c.newValues {
		if b.storage == nil {
			order = append(order, c.addCopy(whole(b), b.replaces))
		}
	}
	c.activationBytes = planArena(order)
	for _, t := range order {
		s := c.steps[t.id]
		s.call = kernel.Call{Pool: c.device.pool, In: make([][]byte, len(s.in)), Out: make([][]byte, len(s.out))}
		c.executable.steps, c.scratchBytes = append(c.executable.steps, s), max(c.scratchBytes, s.kernel.ScratchBytes)
		for i, in := range s.in {
			outside := in.buffer.storage
			if outside != nil && outside.input != nil {
				outside.input.uses = append(outside.input.uses, use{in, &s.call.In[i]})
			}
		}
	}
	for own := range slices.Chunk(c.outputs, max(1, len(c.outputs)/c.replicas)) {
		c.results = append(c.results, own)
	}
	c.results = append(c.results, make([][]*tensor.Tensor, c.replicas-len(c.results))...)
}

func describe(k *kernel.Kernel, group *fuse.Group) devices.Kernel {
	if group.Kind == fuse.Twins {
		group = group.Members[0]
	}
	description := devices.Kernel{Name: k.Name, Shape: group.Loop.Shape}
	switch {
	case group.Kind == fuse.Pipeline:
		description.Shape = group.Members[0].Outputs[0].Shape
	case group.Kind != fuse.Loop && len(group.Outputs) > 0:
		description.Shape = group.Outputs[0].Shape
	}
	for _, n := range group.Nodes {
		description.Ops = append(description.Ops, n.Op.Name)
		if !slices.Contains(description.Origins, n.Origin) {
			description.Origins = append(description.Origins, n.Origin)
		}
	}
	if group.Bias != nil || group.Residuals != nil {
		description.Ops = append(description.Ops, "add")
	}
	return description
}
