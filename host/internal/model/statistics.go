package model

import (
	"fmt"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/job"
)

// statistic is a mean over the batch, by which a layer centers its input.
type statistic struct {
	origin graph.Origin
	// shared says that it is of all replicas' rows.
	shared bool
}

// findLoneStatistic returns the first statistic that a replica takes from a single value, or nil. Centering by it leaves only zeros.
func findLoneStatistic(nodes []*graph.Node) *statistic {
	var shared *statistic
	for _, n := range nodes {
		switch n.Op.Name {
		case "batch_norm":
			x := n.Inputs[0]
			if axis := n.Attrs.Int("axis"); x.PerReplica && axis > 0 && x.Shape.Size() == x.Shape[axis] {
				return &statistic{origin: n.Origin}
			}
		case "sub":
			reduction, isShared := reductionBehind(n.Inputs[1])
			switch {
			case reduction == nil || !isOfOneRow(reduction) || graph.Underlying(reduction.Inputs[0]) != graph.Underlying(n.Inputs[0]):
			case !isShared:
				return &statistic{origin: n.Origin}
			case shared == nil:
				shared = &statistic{origin: n.Origin, shared: true}
			}
		}
	}
	return shared
}

// reductionBehind returns the sum or the moments that a mean comes from, or nil, and whether a collective lies between.
func reductionBehind(mean *graph.Value) (reduction *graph.Node, shared bool) {
	const mostSteps = 16
	for range mostSteps {
		mean = graph.Underlying(graph.Resolve(mean))
		switch n := mean.Node; n.Op.Name {
		case "sum", "moments":
			return n, shared
		case "all_reduce":
			mean, shared = n.Inputs[mean.Index], true
		case "add", "mul", "div", "broadcast_to":
			mean = n.Inputs[0]
		}
	}
	return nil, false
}

func isOfOneRow(reduction *graph.Node) bool {
	x := reduction.Inputs[0]
	overRows := x.PerReplica && slices.Contains(reduction.Attrs.Ints("axes"), 0)
	return overRows && x.Shape.Size() > 0 && x.Shape.Size() == reduction.Outputs[0].Shape.Size()
}

// CheckStatistics refuses a prepared batch size at which a layer normalizes by a statistic of a single value.
func (m *Model) CheckStatistics(rows int) error {
	replicas := m.config.Strategy.Replicas()
	for _, shard := range slices.Compact(m.config.Strategy.Shards(rows)) {
		lone := m.loneStatistics[shard]
		if lone == nil || lone.shared && rows > 1 {
			continue
		}
		why := "make the groups of rows that it normalizes larger"
		switch {
		case shard > 1:
		case rows == 1:
			why = "a batch has one row, which even synchronized cannot help; train on larger batches"
		case rows < m.config.Job.Train.BatchSize:
			why = fmt.Sprintf("the data's batches of %d rows leave a replica one row; "+
				"set synchronized: true on it, or use fewer replicas", rows)
		default:
			why = fmt.Sprintf("a batch of %d rows on %d replicas leaves a replica one row; "+
				"set synchronized: true on it, or raise train.batch_size to at least %d", rows, replicas, 2*replicas)
		}
		pos := m.layerPosition(lone.origin.Scope)
		return pos.Errorf("layer %q: %s would take each statistic from a single value, and so lose its input: %s",
			lone.origin.Scope, lone.origin.Component, why)
	}
	return nil
}

// layerPosition returns where the job has the layer that a scope lies in.
func (m *Model) layerPosition(scope string) job.Position {
	name, _, _ := strings.Cut(scope, "/")
	for _, layer := range m.config.Job.Model {
		if layer.Name == name {
			return layer.Pos
		}
	}
	return m.heads[0].Pos
}
