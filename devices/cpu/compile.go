package cpu

import (
	"errors"
	"slices"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/cpu/internal/fuse"
	"github.com/trainhost/trainhost/devices/cpu/internal/kernel"
	"github.com/trainhost/trainhost/devices/cpu/internal/schedule"
	"github.com/trainhost/trainhost/devices/cpu/internal/simplify"
	"github.com/trainhost/trainhost/devices/internal/merge"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// compiler connects kernels through buffers.
type compiler struct {
	*executable
	steps     []*step
	tasks     []*schedule.Task // each one's ID is the index of its step
	buffers   map[*graph.Value]*schedule.Buffer
	writers   map[*schedule.Buffer]*fuse.Group
	variables map[merge.Copy]*schedule.Buffer
	newValues []*schedule.Buffer // of the variables
}

func (d *device) Compile(p devices.Program) (devices.Executable, error) {
	if d.closed {
		return nil, errClosed
	}
	merged, err := merge.Replicas(p)
	if err != nil {
		return nil, err
	}
	g, err := simplify.Graph(merged.Graph)
	if err != nil {
		return nil, err
	}
	c := &compiler{
		executable: &executable{device: d, replicas: len(p.Replicas), homes: map[*schedule.Buffer]*home{}},
		buffers:    map[*graph.Value]*schedule.Buffer{}, writers: map[*schedule.Buffer]*fuse.Group{},
		variables: map[merge.Copy]*schedule.Buffer{},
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
	tasks := make(map[*fuse.Group]*schedule.Task, len(groups))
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
	for group, task := range tasks {
		task.After = tasks[group.After]
	}
	return nil
}

func (c *compiler) addStep(s *step, rank int) *schedule.Task {
	task := &schedule.Task{ID: len(c.steps), Rank: rank, InPlace: s.inPlace}
	seen := make(map[*schedule.Buffer]bool, len(s.in))
	for _, in := range s.in {
		if !seen[in.buffer] {
			seen[in.buffer], task.Reads = true, append(task.Reads, in.buffer)
		}
	}
	for _, out := range s.out {
		task.Writes = append(task.Writes, out.buffer)
	}
	c.steps, c.tasks = append(c.steps, s), append(c.tasks, task)
	return task
}

func (c *compiler) addCopy(from operand, to *schedule.Buffer) *schedule.Task {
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

func (c *compiler) newBuffer(v *graph.Value) *schedule.Buffer {
	b := &schedule.Buffer{Bytes: v.Bytes()}
	switch n := v.Node; n.Op.Name {
	case "variable":
		b = c.variable(merge.CopyOf(n.Attrs.Variable(), merge.ReplicaOf(n)))
		c.homes[b].read = true
	case "literal":
		c.house(b, &home{data: n.Attrs.Literal().Data})
	case "input":
		c.inputs = append(c.inputs, &input{name: n.Attrs.Text("name"), replica: merge.ReplicaOf(n), Type: v.Type})
		c.house(b, &home{input: c.inputs[len(c.inputs)-1]})
	}
	return b
}

func (c *compiler) variable(which merge.Copy) *schedule.Buffer {
	if c.variables[which] == nil {
		c.variables[which] = &schedule.Buffer{Bytes: which.Variable.Bytes()}
		c.house(c.variables[which], &home{variable: which})
	}
	return c.variables[which]
}

// house puts a buffer outside the arena.
func (c *compiler) house(b *schedule.Buffer, h *home) {
	b.Home, c.homes[b] = b, h
	c.homeOrder = append(c.homeOrder, b)
}

// unclaimed reports whether a kernel computes o as a whole, and may still be told where to put it.
func unclaimed(o operand) bool {
	return o.buffer.Home == nil && o.buffer.Replaces == nil && o.bytes == o.buffer.Bytes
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
		newValue = &schedule.Buffer{Bytes: variable.Bytes}
		c.addCopy(result, newValue)
	}
	newValue.Replaces = variable
	c.newValues = append(c.newValues, newValue)
}

// claimScatters keeps a chain of scatters that leads from a variable to last in the variable's memory.
func (c *compiler) claimScatters(last operand, variable *schedule.Buffer) {
	var chain []*schedule.Buffer
	for link := last; link.buffer != variable; link = c.operand(c.writers[link.buffer].Inputs[0]) {
		if !unclaimed(link) || c.writers[link.buffer].Nodes[0].Op.Name != "scatter" {
			return
		}
		chain = append(chain, link.buffer)
	}
	for _, b := range chain {
		b.Replaces = variable
	}
}

// addOutput keeps outputs out of the arena, which can be unmapped while the caller still holds them.
func (c *compiler) addOutput(v *graph.Value) {
	result := c.operand(v)
	b := result.buffer
	if !unclaimed(result) {
		b = &schedule.Buffer{Bytes: result.bytes}
		c.addCopy(result, b)
	}
	h := &home{output: &tensor.Tensor{DType: v.DType, Shape: v.Shape}}
	c.house(b, h)
	c.outputs, c.outputBytes = append(c.outputs, h.output), c.outputBytes+b.Bytes
}

// arrange fixes the order of the steps and the place of every buffer.
func (c *compiler) arrange() {
	order := schedule.Order(c.tasks)
	for _, b := range c.newValues {
		if b.Home == nil {
			order = append(order, c.addCopy(whole(b), b.Replaces))
		}
	}
	c.activationBytes = schedule.Pack(order)
	for _, task := range order {
		s := c.steps[task.ID]
		s.call = kernel.Call{Pool: c.device.pool, In: make([][]byte, len(s.in)), Out: make([][]byte, len(s.out))}
		c.executable.steps, c.scratchBytes = append(c.executable.steps, s), max(c.scratchBytes, s.kernel.ScratchBytes)
		for i, in := range s.in {
			if h := c.homes[in.buffer]; h != nil && h.input != nil {
				h.input.uses = append(h.input.uses, use{in, &s.call.In[i]})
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
