package cpu

import (
	"errors"
	"slices"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/cpu/internal/attention/find"
	"github.com/trainhost/trainhost/devices/cpu/internal/fuse"
	"github.com/trainhost/trainhost/devices/cpu/internal/kernel"
	"github.com/trainhost/trainhost/devices/cpu/internal/parallel"
	"github.com/trainhost/trainhost/devices/cpu/internal/turns"
	"github.com/trainhost/trainhost/devices/internal/merge"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// compiler makes one routine of an executable. It connects kernels through buffers.
type compiler struct {
	*executable
	target *routine
	// kernelTarget and pool are the device's, but in a lane, which has one thread.
	kernelTarget kernel.Target
	pool         *parallel.Pool
	packer       *packer // in a body
	steps        []*step
	tasks        []*task // each one's id is the index of its step
	buffers      map[*graph.Value]*buffer
	writers      map[*buffer]*fuse.Group
	variables    map[merge.Copy]*buffer
}

func newCompiler(e *executable, target *routine) *compiler {
	target.clock = e.clock
	kernelTarget := e.device.target
	kernelTarget.Plans = e.plans
	return &compiler{
		executable: e, target: target, kernelTarget: kernelTarget, pool: e.device.pool,
		buffers: map[*graph.Value]*buffer{}, writers: map[*buffer]*fuse.Group{}, variables: map[merge.Copy]*buffer{},
	}
}

func (d *device) Compile(p devices.Program) (devices.Executable, error) {
	if d.closed {
		return nil, errClosed
	}
	p, err := joinSums(p)
	if err != nil {
		return nil, err
	}
	merged, err := merge.Replicas(p)
	if err != nil {
		return nil, err
	}
	if err := checkUpdates(merged.Graph.Updates); err != nil {
		return nil, err
	}
	g, err := optimize(merged.Graph, fuse.Machine{Threads: d.target.Threads, Replicas: len(p.Replicas)})
	if err != nil {
		return nil, err
	}
	g = absorbWeightCasts(turns.FindChains(g))
	e := &executable{device: d, replicas: len(p.Replicas), plans: kernel.Plans{}}
	if d.profile {
		e.clock = &stopwatch{}
	}
	c := newCompiler(e, &e.program)
	groups := c.fuseGroups(g)
	if len(p.Replicas) > 1 && d.target.Threads > 1 {
		groups = fuse.JoinTwins(g, groups)
	}
	if err := c.addGroups(groups); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	if err := c.addReplays(g, groups, p.Recompute); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	var newValues []*buffer
	for i, update := range g.Updates {
		newValues = append(newValues, c.replace(c.variable(merged.Updated[i]), update.Value))
	}
	for _, v := range g.Outputs {
		c.addOutput(v)
	}
	c.borrow(groups)
	order := schedule(c.tasks)
	for _, b := range newValues {
		if b != nil && b.storage == nil {
			order = append(order, c.addCopy(whole(b), b.replaces))
		}
	}
	c.arrange(order)
	e.groupOutputs()
	d.executables[e] = true
	return e, nil
}

// joinSums comes before the replicas are merged, so that it leaves the sums over them alone.
func joinSums(p devices.Program) (devices.Program, error) {
	replicas := slices.Clone(p.Replicas)
	for i, g := range p.Replicas {
		if i > 0 && g == p.Replicas[i-1] {
			replicas[i] = replicas[i-1]
			continue
		}
		joined, err := turns.JoinSums(g)
		if err != nil {
			return p, err
		}
		replicas[i] = joined
	}
	p.Replicas = replicas
	return p, nil
}

// optimize runs the passes that come before fusion, on a program or a body.
func optimize(g *graph.Graph, machine fuse.Machine) (*graph.Graph, error) {
	simple, err := simplify(g, machine)
	if err != nil {
		return nil, err
	}
	return find.Attention(simple, machine.Threads)
}

func (c *compiler) fuseGroups(g *graph.Graph) []*fuse.Group {
	groups := fuse.JoinPipelines(g, fuse.Groups(g), c.replicas)
	return fuse.JoinConvs(g, groups, c.machine())
}

func (c *compiler) machine() fuse.Machine {
	return fuse.Machine{Threads: c.kernelTarget.Threads, Replicas: c.replicas}
}

func (c *compiler) addGroups(groups []*fuse.Group) error {
	if err := c.checkTables(groups); err != nil {
		return err
	}
	tasks := make(map[*fuse.Group]*task, len(groups))
	for _, group := range groups {
		s, err := c.compileGroup(group)
		if err != nil {
			return err
		}
		s.description = describe(s.kernel, group)
		s.in = c.operands(group.Inputs)
		s.out = c.operands(group.Outputs)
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

// compileGroup returns the step of a group, without its operands.
func (c *compiler) compileGroup(group *fuse.Group) (*step, error) {
	n := group.Nodes[0]
	if n.Body() != nil {
		return c.compileBody(n)
	}
	if w := c.packer.weightFor(group); w != nil {
		return c.compilePacked(group, w)
	}
	k, err := c.kernelTarget.New(group)
	if err != nil {
		return nil, n.Failed(err)
	}
	c.kernels = append(c.kernels, k)
	return &step{kernel: k}, nil
}

// mostSharingOperands bounds the loops and branches whose results may take their inputs' memory, since the search for
// such pairs takes cubic time. A recurrent layer's gradient has a few dozen operands.
const mostSharingOperands = 256

func (c *compiler) addStep(s *step, rank int) *task {
	t := &task{id: len(c.steps), rank: rank, reads: buffersOf(s.in), inPlace: s.inPlace}
	for _, out := range s.out {
		t.writes = append(t.writes, out.buffer)
	}
	if s.body != nil {
		t.writes = append(t.writes, s.body.workspace)
		t.separate = len(s.in)+len(s.out) > mostSharingOperands
	}
	c.steps = append(c.steps, s)
	c.tasks = append(c.tasks, t)
	return t
}

// buffersOf returns each once.
func buffersOf(operands []operand) []*buffer {
	var buffers []*buffer
	seen := make(map[*buffer]bool, len(operands))
	for _, o := range operands {
		if !seen[o.buffer] {
			seen[o.buffer] = true
			buffers = append(buffers, o.buffer)
		}
	}
	return buffers
}

func (c *compiler) addCopy(from operand, to *buffer) *task {
	k := c.kernelTarget.Copy(from.bytes)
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
		in := &input{name: n.Attrs.Text("name"), replica: merge.ReplicaOf(n), Type: v.Type}
		c.inputs = append(c.inputs, in)
		c.assignStorage(b, &storage{port: &in.port})
	}
	return b
}

func (c *compiler) variable(which merge.Copy) *buffer {
	if c.variables[which] == nil {
		c.variables[which] = &buffer{bytes: storedType(which.Variable).Bytes()}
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

// replace asks for the new value of a variable or a carry to be computed in the old one's memory. It returns the new
// value's buffer, which has no storage if the scheduler then refuses, or nil if the value does not change.
func (c *compiler) replace(variable *buffer, value *graph.Value) *buffer {
	result := c.operand(value)
	if result.buffer == variable {
		return nil
	}
	newValue := result.buffer
	if unclaimed(result) {
		c.claimScatters(result, variable)
	} else {
		newValue = &buffer{bytes: variable.bytes}
		c.addCopy(result, newValue)
	}
	newValue.replaces = variable
	return newValue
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

// ownBuffer returns a buffer that holds just v and has yet to be placed: that of v's kernel if possible, or else a copy.
func (c *compiler) ownBuffer(v *graph.Value) *buffer {
	result := c.operand(v)
	if unclaimed(result) {
		return result.buffer
	}
	b := &buffer{bytes: result.bytes}
	c.addCopy(result, b)
	return b
}

// addOutput keeps outputs out of the arena, which can be unmapped while the caller still holds them.
func (c *compiler) addOutput(v *graph.Value) {
	b := c.ownBuffer(v)
	output := &tensor.Tensor{DType: v.DType, Shape: v.Shape}
	c.assignStorage(b, &storage{output: output})
	c.outputs = append(c.outputs, output)
	c.outputBytes += b.bytes
}

// arrange makes the routine of the tasks in that order, and gives every buffer its place.
func (c *compiler) arrange(order []*task) {
	r := c.target
	r.activationBytes = planArena(order)
	for _, t := range order {
		s := c.steps[t.id]
		s.call = kernel.Call{Pool: c.pool, In: make([][]byte, len(s.in)), Out: make([][]byte, len(s.out))}
		connectPorts(s.in, s.call.In)
		connectPorts(s.out, s.call.Out)
		r.steps = append(r.steps, s)
		r.scratchBytes = max(r.scratchBytes, s.kernel.ScratchBytes)
	}
}

// connectPorts tells each port which slots of a call follow it.
func connectPorts(operands []operand, slots [][]byte) {
	for i, o := range operands {
		if p := o.buffer.port(); p != nil {
			p.uses = append(p.uses, use{o, &slots[i]})
		}
	}
}

// groupOutputs divides the outputs among the replicas.
func (e *executable) groupOutputs() {
	for own := range slices.Chunk(e.outputs, max(1, len(e.outputs)/e.replicas)) {
		e.results = append(e.results, own)
	}
	e.results = append(e.results, make([][]*tensor.Tensor, e.replicas-len(e.results))...)
}

func describe(k *kernel.Kernel, group *fuse.Group) devices.Kernel {
	if group.Kind == fuse.Twins {
		group = group.Members[0]
	}
	description := devices.Kernel{Name: k.Name, Shape: group.Loop.Shape}
	switch {
	case group.Nodes[0].Body() != nil: // its work is that of the body's kernels
	case group.Kind == fuse.Chain:
		description.Shape = group.Members[0].Loop.Shape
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
