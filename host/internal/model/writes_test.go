package model_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/strategies"
)

// write is one row of the table, and a model of the rules that shares no code with the host.
type write struct {
	local, cross, integer bool
	aggregation           strategies.Aggregation
	name                  string
	// perReplica says which operands differ between replicas: nothing, values, or indices too.
	perReplica string
}

var combine = map[string]func(old, value float64) float64{
	"assign": func(_, v float64) float64 { return v }, "update": func(_, v float64) float64 { return v },
	"add": func(o, v float64) float64 { return o + v }, "sub": func(o, v float64) float64 { return o - v },
	"mul": func(o, v float64) float64 { return o * v }, "div": func(o, v float64) float64 { return o / v },
	"min": math.Min, "max": math.Max,
}

func allWrites() (all []write) {
	names := strings.Fields("assign assign_add assign_sub scatter_update scatter_add scatter_sub scatter_mul scatter_div scatter_min scatter_max")
	for flags := range 8 {
		for aggregation := range strategies.OnlyFirstReplica + 1 {
			for _, name := range names {
				for _, perReplica := range []string{"nothing", "values", "indices"} {
					w := write{flags&1 != 0, flags&2 != 0, flags&4 != 0, aggregation, name, perReplica}
					if w.scatters() || perReplica != "indices" {
						all = append(all, w)
					}
				}
			}
		}
	}
	return all
}

func (w write) scatters() bool { return strings.HasPrefix(w.name, "scatter") }

func (w write) mode() string { return w.name[strings.Index(w.name, "_")+1:] }

func (w write) layer() string {
	return fmt.Sprintf("write, local: %v, cross: %v, integer: %v, aggregation: %d, write: %s, per_replica: %s",
		w.local, w.cross, w.integer, w.aggregation, w.name, w.perReplica)
}

func (w write) refusal() string {
	switch {
	case w.integer && w.aggregation == strategies.Mean:
		return `create_variable: variable "p/v": the MEAN of int32 values is not exact; use SUM, or a float dtype`
	case w.perReplica == "nothing":
	case w.cross:
		return w.name + `: variable "p/v" cannot take a per-replica value in the cross-replica context; reduce the value first`
	case w.local:
	case w.aggregation == strategies.None:
		return w.name + `: mirrored variable "p/v" has aggregation NONE, so it cannot take a per-replica value; ` +
			"reduce the value first, or give the variable an aggregation"
	case w.perReplica == "indices" && w.aggregation != strategies.OnlyFirstReplica && w.mode() != "add" && w.mode() != "sub":
		return fmt.Sprintf(`%s: variable "p/v" has aggregation %v, which has no meaning for %[1]s at per-replica indices; `+
			"use scatter_add, mirrored indices, or ONLY_FIRST_REPLICA", w.name, w.aggregation)
	}
	return ""
}

func (w write) operands(replica int) (indices []int, values []float64) {
	for i := range 3 {
		index, value := i, float64(70*i*i+2)
		if w.perReplica != "nothing" {
			value += float64(replica)
		}
		switch {
		case w.perReplica == "indices":
			index = min((2*i+replica)%4, 2)
		case w.scatters():
			index = 2 * i % 4
		}
		indices, values = append(indices, index), append(values, value)
	}
	return indices, values
}

func (w write) apply(old []float64, indices []int, values []float64) []float64 {
	result := slices.Clone(old)
	for i, index := range indices {
		if result[index] = combine[w.mode()](result[index], values[i]); w.integer {
			result[index] = math.Trunc(result[index])
		}
	}
	return result
}

func (w write) aggregate(copies [][]float64) []float64 {
	if w.aggregation != strategies.Sum && w.aggregation != strategies.Mean {
		return copies[0]
	}
	total := make([]float64, 3)
	for _, own := range copies {
		for i, x := range own {
			if w.aggregation == strategies.Mean {
				x /= float64(len(copies))
			}
			total[i] += x
		}
	}
	return total
}

// want returns each replica's copy after the write. A replica-local variable
// that is written across replicas promises only its aggregate, which each then sees.
func (w write) want(replicas int) [][]float64 {
	var before, after, operands [][]float64
	for replica := range replicas {
		offset := 0.0
		if w.local {
			offset = 30 * float64(replica)
		}
		indices, values := w.operands(replica)
		before, operands = append(before, []float64{120 + offset, 180 + offset, 240 + offset}), append(operands, values)
		after = append(after, w.apply(before[replica], indices, values))
	}
	indices, values := w.operands(0)
	var result []float64
	switch {
	case w.aggregation == strategies.None || w.local != w.cross:
		return after
	case w.local:
		result = w.apply(w.aggregate(before), indices, values)
	case w.perReplica == "indices" && w.aggregation != strategies.OnlyFirstReplica:
		for _, own := range after { // the replicas' changes are aggregated
			for i := range own {
				own[i] -= before[0][i]
			}
		}
		result = w.aggregate(after)
		for i := range result {
			result[i] += before[0][i]
		}
	default:
		result = w.apply(before[0], indices, w.aggregate(operands))
	}
	return slices.Repeat([][]float64{result}, replicas)
}

func TestEveryAllowedWrite(t *testing.T) {
	t.Parallel()
	allowed := slices.DeleteFunc(allWrites(), func(w write) bool { return w.refusal() != "" })
	var layers strings.Builder
	for i, w := range allowed {
		fmt.Fprintf(&layers, "{name: w%d, type: %s}, ", i, w.layer())
	}
	x := floats(6, 1, 2, 3, 4, 5, 6)
	everywhere(t, probe(t, layers.String()+"{type: times}", plainSGD, x, x), func(t *testing.T, m *modeltest.Model) {
		m.Step()
		for i, w := range allowed {
			name := fmt.Sprintf("w%d/v", i)
			copies, seen := m.Copies(name), m.Copies(fmt.Sprintf("w%d/seen", i))
			for replica, want := range w.want(m.Strategy.Replicas()) {
				got, across := copies[replica], w.local && w.cross
				if across && w.aggregation != strategies.None {
					got = m.Value(name)
				}
				modeltest.Near(t, fmt.Sprintf("%+v on replica %d", w, replica), got, want, rounding)
				if !across || w.aggregation != strategies.None {
					modeltest.Near(t, fmt.Sprintf("%+v read back on replica %d", w, replica), seen[replica], want, rounding)
				}
			}
		}
	})
}

// A refusal comes while tracing, before any device is involved.
func TestEveryRefusedWrite(t *testing.T) {
	for replicas := 1; replicas <= 3; replicas++ {
		t.Run(fmt.Sprint(replicas), func(t *testing.T) {
			t.Parallel()
			for _, w := range allWrites() {
				if refusal := w.refusal(); refusal != "" {
					config := scene(t, w.layer(), 3)
					config.Replicas = replicas
					expectRefusal(t, config, refusal)
				}
			}
		})
	}
}

func TestScatterOfUnevenAndEmptyShards(t *testing.T) {
	x := floats(5, 3, 0, 3, 1, 3)
	everywhere(t, probe(t, "{type: histogram}, {type: times}", plainSGD, x, x), func(t *testing.T, m *modeltest.Model) {
		m.Step()
		m.StepOn(floats(1, 2), floats(1, 0))
		expect(t, m, "histogram/counts", 1, 1, 1, 3)
	})
}

func TestWritesCarryNoGradient(t *testing.T) {
	config := probe(t, "{type: times}, {type: through_variables}", plainSGD, floats(3, 1, 2, 3), floats(3, 1, 1, 1))
	everywhere(t, config, func(t *testing.T, m *modeltest.Model) {
		m.Step()
		expect(t, m, "times/w", 1-2)
	})
}

func TestReadIsASnapshotForTheBackwardPass(t *testing.T) {
	everywhere(t, probe(t, "{type: times}, {type: snapshot}", plainSGD, floats(1, 3), floats(1, 1)), func(t *testing.T, m *modeltest.Model) {
		m.Step()
		expect(t, m, "times/w", 1-2*3)
		expect(t, m, "snapshot/factor", 100)
	})
}
