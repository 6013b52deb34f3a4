package model

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// addressable bounds the bytes of all of a program's tensors together, so that no device's sum of them overflows.
const addressable = 1 << 58

// ErrMemory is wrapped by the error for a job or a program that does not fit in Config.Memory.
var ErrMemory = errors.New("use a smaller batch or model, or raise --max-memory")

// Use is what the host holds beside a model's variables and programs. Its sizes are floats, whose sums cannot overflow.
type Use struct {
	// Data is the bytes of the rows and their batches.
	Data float64
	// Loading is the bytes that reading starting weights takes.
	Loading float64
	// Weights counts the results of Model.Weights that are alive at once. It is 0 for a model that saves nothing.
	Weights int

	// results is the bytes that metrics tally, and take to compute their results.
	results float64
}

// programMemory is the bytes of a program's tensors.
type programMemory struct {
	// shared is needed only during a run, and own for as long as the program is open.
	shared, own float64
}

func memoryOf(plan devices.Plan) programMemory {
	return programMemory{shared: float64(plan.ActivationBytes-plan.OutputBytes) + float64(plan.ScratchBytes), own: float64(plan.OutputBytes)}
}

// footprint is the bytes that a model takes with the programs compiled so far.
type footprint struct {
	// variables is their storage, and transfer the most that initializing, loading or saving them takes besides.
	variables, transfer float64
	step, data          float64
	// weights is the size of a saved model, and checkpoint that of the variables in a checkpoint. Neither is part of the total.
	weights, checkpoint float64
}

func (f footprint) total() float64 { return f.variables + f.transfer + f.step + f.data }

func (m *Model) footprint(use Use) footprint {
	f := footprint{data: use.Data + use.results}
	var initializing, staging, viewed float64
	for _, v := range m.Variables() {
		own := m.config.Strategy.Footprint(v)
		f.variables += own.Stored
		initializing = max(initializing, own.Loaded+own.Staging)
		staging = max(staging, own.Staging)
		if isCheckpointed(v) {
			f.checkpoint += own.Copied
			viewed += own.Viewed
		}
		if isSaved(v) {
			f.weights += float64(v.Bytes())
		}
	}
	f.transfer = max(initializing, use.Loading)
	if use.Weights > 0 {
		saving := float64(use.Weights)*f.weights + viewed + staging
		for v := range m.writtenWithinStep() {
			saving += m.config.Strategy.Footprint(v).Copied
		}
		// A resumed run holds its best weights while it initializes.
		f.transfer = max(f.transfer, initializing+f.weights, saving)
	}
	var programs programMemory
	if m.averages != nil {
		programs = memoryOf(m.averages.Plan())
	}
	for _, p := range m.programs.recent {
		programs.shared = max(programs.shared, p.memory.shared)
		programs.own += p.memory.own
	}
	f.step = programs.shared + programs.own
	return f
}

// Reserve refuses a use that does not fit beside the variables and the programs. Every later program must fit too.
func (m *Model) Reserve(use Use) error {
	m.programs.use = &use
	return m.checkMemory()
}

// reserveResults counts that many bytes for the results of metrics from now on, and reports whether they fit.
func (m *Model) reserveResults(bytes float64) (bool, error) {
	use := m.programs.use
	if use == nil || bytes <= use.results {
		return true, nil
	}
	err := m.makeRoom(bytes - use.results)
	if err != nil || !m.HasRoom(bytes-use.results) {
		return false, err
	}
	use.results = bytes
	return true, nil
}

func (m *Model) checkMemory() error {
	if err := m.makeRoom(0); err != nil {
		return err
	}
	if m.HasRoom(0) {
		return nil
	}
	if err := m.recomputeAll(); err != nil {
		return err
	}
	f, purpose := m.footprint(*m.programs.use), "initialize and save"
	if m.programs.use.Weights == 0 {
		purpose = "load"
	}
	return job.Position{}.Errorf("the job needs %s of memory, and the limit is %s: "+
		"%s for variables, %s to %s them, %s for a step and %s for data; %s; %w",
		FormatBytes(f.total()), FormatBytes(float64(m.config.Memory)), FormatBytes(f.variables), FormatBytes(f.transfer), purpose,
		FormatBytes(f.step), FormatBytes(f.data), m.largestTensor(f.step), ErrMemory)
}

// HasRoom reports whether that many more bytes fit within the limit.
func (m *Model) HasRoom(bytes float64) bool {
	use, limit := m.programs.use, float64(m.config.Memory)
	return use == nil || limit == 0 || m.footprint(*use).total()+bytes <= limit
}

// Memory returns the bytes that count against the limit, and the part of them that a step works on. Call it after Reserve.
func (m *Model) Memory() (total, ofStep float64) {
	f := m.footprint(*m.programs.use)
	return f.total(), f.variables + f.step
}

// HasRoomForCheckpoints reports whether that many copies of a checkpoint fit within the limit. Call it after Reserve.
func (m *Model) HasRoomForCheckpoints(count int) bool {
	use := *m.programs.use
	f := m.footprint(use)
	bestWeights := float64(use.Weights-1) * f.weights // which may be older than those that the run holds
	return m.HasRoom(float64(count) * (f.checkpoint + bestWeights))
}

// largest is the biggest tensor in any program.
type largest struct {
	tensor.Type
	origin graph.Origin
}

func (l *largest) consider(v *graph.Value) {
	if l.DType == 0 || v.Bytes() > l.Bytes() {
		*l = largest{v.Type, v.Node.Origin}
	}
}

// largestTensor says in words where most memory is likely to go.
func (m *Model) largestTensor(stepBytes float64) string {
	own := m.largest
	if scores := m.largestScores; scores.Bytes() > own.Bytes() && float64(scores.Bytes()) <= stepBytes { // or they are not stored
		own = scores
	}
	if variables := m.Variables(); len(variables) > 0 {
		v := slices.MaxFunc(variables, func(a, b *strategies.Variable) int { return cmp.Compare(a.Bytes(), b.Bytes()) })
		if v.Bytes() >= own.Bytes() {
			return fmt.Sprintf("the largest tensor is %v, the variable %q", v.Type, v.Name)
		}
	}
	return own.String()
}

func (l largest) String() string {
	text := fmt.Sprintf("the largest tensor is %v", l.Type)
	if origin := l.origin; origin.Component != "" {
		text += fmt.Sprintf(", from %s in %q", origin.Component, origin.Scope)
	}
	return text
}

// programSize adds up a program's replicas.
type programSize struct {
	shards []int
	nodes  int
	bytes  float64
}

// admit adds the replicas with that many rows to size, and refuses a program that is too large to hand to a device.
func (m *Model) admit(size *programSize, shardRows int, g *graph.Graph) error {
	replicas := 0
	for _, rows := range size.shards {
		if rows == shardRows {
			replicas++
		}
	}
	ofAttention := attentionValues(g)
	graph.Walk(g.Nodes, func(n *graph.Node, _ float64) {
		size.nodes += replicas * n.Weight()
		for _, v := range n.Outputs {
			size.bytes += float64(replicas) * float64(v.Bytes())
			if ofAttention[v] {
				m.largestScores.consider(v)
			} else {
				m.largest.consider(v)
			}
		}
	})
	switch nodes, memory := m.config.Limits.WithDefaults().Nodes, m.config.Memory; {
	case size.nodes > nodes:
		return fmt.Errorf("the step has more than %d nodes over its %d replicas, most of them from %s; use fewer replicas, or raise --max-nodes",
			nodes, len(size.shards), busiest(g))
	case memory > 0 && int64(m.largest.Bytes()) > memory:
		return job.Position{}.Errorf("%v, which takes %s of memory, and the limit is %s; %w",
			m.largest, FormatBytes(float64(m.largest.Bytes())), FormatBytes(float64(memory)), ErrMemory)
	case size.bytes > addressable:
		return fmt.Errorf("the step's tensors take %s, which no machine can address; %s", FormatBytes(size.bytes), m.largestTensor(size.bytes))
	}
	return nil
}

// busiest names the component whose nodes weigh most.
func busiest(g *graph.Graph) (component string) {
	weights := map[string]int{}
	graph.Walk(g.Nodes, func(n *graph.Node, _ float64) {
		name := cmp.Or(n.Origin.Component, "the host")
		if weights[name] += n.Weight(); weights[name] > weights[component] {
			component = name
		}
	})
	return component
}

// FormatBytes writes a size for a message.
func FormatBytes(bytes float64) string {
	if bytes < 1<<20 {
		return "less than 1 MiB"
	}
	return humanize.IBytes(uint64(min(bytes, math.MaxInt64)))
}
