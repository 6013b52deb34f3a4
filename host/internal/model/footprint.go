package model

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// addressable bounds the bytes of all of a program's tensors together, so that no device's sum of them overflows.
const addressable = 1 << 58

// Footprint is the memory that a prepared model will take, in bytes. They are floats, whose sums cannot overflow.
type Footprint struct {
	// Variables is their storage, and Transfer the most that initializing or saving them takes besides.
	Variables, Transfer float64
	// Step is the working memory of the programs.
	Step float64
}

// Footprint returns the memory that the programs compiled so far will need.
func (m *Model) Footprint() Footprint {
	var f Footprint
	var saved float64
	for _, v := range m.Variables() {
		stored, staging := m.config.Strategy.Footprint(v)
		f.Variables, f.Transfer = f.Variables+stored, max(f.Transfer, staging)
		if v.Role == strategies.RoleModel {
			saved += float64(v.Bytes())
		}
	}
	f.Transfer += saved
	for _, p := range slices.Concat(slices.Collect(maps.Values(m.training.programs)), slices.Collect(maps.Values(m.evaluation.programs)), []*program{m.averages}) {
		if p != nil {
			plan := p.Plan()
			f.Step = max(f.Step, float64(plan.ActivationBytes)+float64(plan.ScratchBytes))
		}
	}
	return f
}

// largest is the biggest tensor in any program.
type largest struct {
	tensor.Type
	origin graph.Origin
}

// LargestTensor says in words where most memory is likely to go.
func (m *Model) LargestTensor() string {
	if variables := m.Variables(); len(variables) > 0 {
		v := slices.MaxFunc(variables, func(a, b *strategies.Variable) int { return cmp.Compare(a.Bytes(), b.Bytes()) })
		if v.Bytes() >= m.largest.Bytes() {
			return fmt.Sprintf("the largest tensor is %v, the variable %q", v.Type, v.Name)
		}
	}
	return m.largest.String()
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
	for _, n := range g.Nodes {
		size.nodes += replicas * n.Weight()
		for _, v := range n.Outputs {
			size.bytes += float64(replicas) * float64(v.Bytes())
			if m.largest.DType == 0 || v.Bytes() > m.largest.Bytes() {
				m.largest = largest{v.Type, n.Origin}
			}
		}
	}
	switch nodes, memory := m.config.Limits.WithDefaults().Nodes, m.config.Memory; {
	case size.nodes > nodes:
		return fmt.Errorf("the step has more than %d nodes over its %d replicas, most of them from %s; use fewer replicas, or raise --max-nodes",
			nodes, len(size.shards), busiest(g))
	case memory > 0 && int64(m.largest.Bytes()) > memory:
		return fmt.Errorf("%v, which takes %s of memory, and the limit is %s; use a smaller batch or model, or raise --max-memory",
			m.largest, FormatBytes(float64(m.largest.Bytes())), FormatBytes(float64(memory)))
	case size.bytes > addressable:
		return fmt.Errorf("the step's tensors take %s, which no machine can address; %s", FormatBytes(size.bytes), m.LargestTensor())
	}
	return nil
}

// busiest names the component whose nodes weigh most.
func busiest(g *graph.Graph) (component string) {
	weights := map[string]int{}
	for _, n := range g.Nodes {
		name := cmp.Or(n.Origin.Component, "the host")
		if weights[name] += n.Weight(); weights[name] > weights[component] {
			component = name
		}
	}
	return component
}

// FormatBytes writes a size for a message.
func FormatBytes(bytes float64) string {
	if bytes < 1<<20 {
		return "less than 1 MiB"
	}
	return humanize.IBytes(uint64(min(bytes, math.MaxInt64)))
}
