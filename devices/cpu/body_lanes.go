package cpu

// The step of a node with a body first packs the weights that its turns multiply by, and then runs the body. Where package turns has
// split the rows, that is one body for each lane. The lanes run side by side, each on one thread, and meet only at the end.

import (
	"cmp"
	"slices"
	"time"

	"github.com/trainhost/trainhost/devices/cpu/internal/fuse"
	"github.com/trainhost/trainhost/devices/cpu/internal/kernel"
	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
	"github.com/trainhost/trainhost/devices/cpu/internal/parallel"
	"github.com/trainhost/trainhost/devices/cpu/internal/turns"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// lanes is what a node with a body runs. Most have one lane, with all rows and all threads.
type lanes struct {
	all     []*lane
	weights []*packedWeight
	// workspace is the buffer of the routine around this one that holds the packed weights, and each lane's own.
	workspace *buffer
	call      *kernel.Call // during a run
	// packingTime is counted if the device profiles, or it would go to the first kernel of the body.
	packingTime time.Duration
}

type lane struct {
	*body
	// workspaceOffset and scratchOffset are those of the lane's parts.
	workspaceOffset, scratchOffset int
	err                            error
}

// packedWeight is an input of the node, as its products read it.
type packedWeight struct {
	weightInput
	packing *kernel.Packing
	storage storage // in the workspace
	offset  int
	call    kernel.Call
}

type weightInput struct {
	input      int
	transposed bool
	dtype      tensor.DType // of the products
}

// compileBody returns the step of a node that has a body, without its operands.
func (c *compiler) compileBody(n *graph.Node) (*step, error) {
	g := n.Body()
	if !turns.IsChain(n) { // whose nodes come from an optimized graph
		var err error
		g, err = optimize(g, c.machine())
		if err != nil {
			return nil, err
		}
	}
	l := &lanes{workspace: &buffer{}}
	shares := turns.SplitRows(n, g, c.kernelTarget.Threads)
	if shares == nil {
		shares = []turns.Lane{{Body: g, End: 1, Rows: 1, Split: make([]bool, len(g.Parameters))}}
	}
	for i, share := range shares {
		b := &body{share: share}
		inner := newCompiler(c.executable, &b.routine)
		inner.kernelTarget, inner.pool = c.kernelTarget, c.pool
		if len(shares) > 1 {
			inner.kernelTarget.Threads, inner.kernelTarget.Plans, inner.pool = 1, kernel.Plans{}, parallel.NewPool(1)
		}
		if i > 0 { // the first lane's times stand for all
			b.clock = nil
		}
		repeated := turns.RepeatedWeights(n, share.Body)
		inner.packer = &packer{lanes: l, kernelTarget: c.kernelTarget, parameters: share.Body.Parameters, repeated: repeated}
		if err := inner.compileLane(n, b); err != nil {
			return nil, err
		}
		l.all = append(l.all, &lane{body: b})
	}
	k := &kernel.Kernel{Name: n.Op.Name, Run: l.run, InPlace: l.inPlace()}
	k.ScratchBytes = l.planMemory()
	return &step{kernel: k, body: l}, nil
}

// packer gives the products of one lane their packed weights, which all lanes share.
type packer struct {
	*lanes
	kernelTarget kernel.Target
	parameters   []*graph.Value
	repeated     map[turns.Weight]bool
}

// weightFor returns the packed weight that a group is to read, or nil.
func (p *packer) weightFor(group *fuse.Group) *packedWeight {
	if p == nil || group.Kind != fuse.Shards {
		return nil
	}
	w, ok := turns.WeightOf(group.Nodes[0])
	if !ok || !p.repeated[w] {
		return nil
	}
	rows := 0
	for _, out := range group.Outputs {
		rows += out.Shape[0]
	}
	if rows > turns.MaxRows || !p.kernelTarget.PaysToPack(group) {
		return nil
	}
	which := weightInput{slices.Index(p.parameters, w.Value), w.Transposed, group.Outputs[0].DType}
	for _, known := range p.weights {
		if known.weightInput == which {
			return known
		}
	}
	packed := &packedWeight{weightInput: which, packing: p.kernelTarget.Pack(group)}
	packed.call = kernel.Call{In: make([][]byte, 1), Out: make([][]byte, 1)}
	p.weights = append(p.weights, packed)
	return packed
}

// compilePacked returns the step of products that read w, and makes it their group's operand.
func (c *compiler) compilePacked(group *fuse.Group, w *packedWeight) (*step, error) {
	k, err := c.kernelTarget.PackedProducts(group, w.packing)
	if err != nil {
		return nil, group.Nodes[0].Failed(err)
	}
	weight := &group.Inputs[len(group.Nodes)]
	*weight = &graph.Value{Type: tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{w.packing.Bytes() / 4}}, Node: (*weight).Node}
	c.buffers[*weight] = &buffer{bytes: w.packing.Bytes(), storage: &w.storage}
	return &step{kernel: k}, nil
}

// planMemory lays out the workspace and the scratch memory, and returns the size of the latter.
func (l *lanes) planMemory() (scratchBytes int) {
	// reserve leaves a gap after what a lane writes, or its core's prefetchers would take the next lane's lines.
	reserve := func(total *int, bytes int) (offset int) {
		offset = micro.RoundUp(*total, cacheLine)
		*total = offset + bytes
		if len(l.all) > 1 {
			*total += 4 * micro.Gap(bytes/4)
		}
		return offset
	}
	for _, w := range l.weights {
		w.offset = reserve(&l.workspace.bytes, w.packing.Bytes())
	}
	for _, own := range l.all {
		own.workspaceOffset = reserve(&l.workspace.bytes, own.workspaceBytes)
		own.scratchOffset = reserve(&scratchBytes, own.scratchBytes)
	}
	return scratchBytes
}

func (l *lanes) bind(workspace, scratch []byte) {
	for _, w := range l.weights {
		w.storage.data = workspace[w.offset:][:w.packing.Bytes()]
	}
	for _, own := range l.all {
		own.bind(workspace[own.workspaceOffset:], scratch[own.scratchOffset:])
	}
}

// inPlace asks every lane, as those with other numbers of rows may be scheduled otherwise.
func (l *lanes) inPlace() func(output, input int) bool {
	var answers []func(output, input int) bool
	for _, own := range l.all {
		answers = append(answers, own.inPlace())
	}
	return func(output, input int) bool {
		if len(l.all) > 1 && !l.all[0].share.Split[input] { // all lanes read all of it, at their own pace
			return false
		}
		return !slices.ContainsFunc(answers, func(inPlace func(int, int) bool) bool { return !inPlace(output, input) })
	}
}

func (l *lanes) run(c *kernel.Call) error {
	for _, w := range l.weights {
		w.call.Pool, w.call.In[0], w.call.Out[0] = c.Pool, c.In[w.input], w.storage.data
		if err := w.packing.Run(&w.call); err != nil {
			return err
		}
	}
	first := l.all[0]
	if first.clock != nil {
		l.packingTime += first.clock.lap()
	}
	if len(l.all) == 1 {
		return first.runTurns(c)
	}
	l.call = c
	c.Pool.Run(len(l.all), l)
	var err error
	for _, own := range l.all {
		err = cmp.Or(err, own.err)
	}
	return err
}

// Do implements parallel.Job.
func (l *lanes) Do(task, _ int) {
	own := l.all[task]
	own.err = own.runTurns(l.call)
}
