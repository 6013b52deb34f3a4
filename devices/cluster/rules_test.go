package cluster

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/cpu"
	"github.com/trainhost/trainhost/devices/reference"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/graph/shard"
	"github.com/trainhost/trainhost/internal/tensor"
)

var matrix = tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{5, 5}}

// ruleStep is a step of two weights with a slot each, for rules that no stock optimizer has.
type ruleStep struct {
	graph.Builder
	w, m [2]*graph.Value
}

// gradient sums something that depends on the replica and on at.
func (s *ruleStep) gradient(at *graph.Value) *graph.Value {
	replica := s.Cast(s.Input(graph.ReplicaInput, tensor.Type{DType: tensor.Int32}, true), tensor.Float32)
	return s.Op("all_reduce", s.Op("sin", s.Add(at, replica)))
}

func (s *ruleStep) momentum(i int, gradient *graph.Value) {
	s.m[i] = s.Add(s.Scale(s.m[i], 0.5), gradient)
	s.w[i] = s.Sub(s.w[i], s.m[i])
}

// negate is a kernel.
type negate struct{}

func (negate) Key() string { return "negate" }

func (negate) Call(_ context.Context, _ int, inputs, outputs []*tensor.Tensor) error {
	for i, x := range inputs[0].Float64s() {
		outputs[0].Set(i, -x)
	}
	return nil
}

// Each rule changes the first weight. onRanks and onReplicas say what becomes of its slot.
var rules = map[string]struct {
	update              func(s *ruleStep)
	onRanks, onReplicas string
}{
	"two updates, with a pass between them": {func(s *ruleStep) {
		s.momentum(0, s.gradient(s.w[0]))
		s.momentum(0, s.gradient(s.Call("transpose", graph.Attrs{"permutation": []int{1, 0}}, s.w[0])))
	}, "split", "split"},
	"a pass that reads the slot": {func(s *ruleStep) {
		s.momentum(0, s.gradient(s.Sub(s.w[0], s.m[0])))
	}, "mirrored", "mirrored"},
	"a pass that reads the new slot": {func(s *ruleStep) {
		s.momentum(0, s.gradient(s.w[0]))
		s.w[0] = s.Sub(s.w[0], s.gradient(s.m[0]))
	}, "mirrored", "mirrored"},
	"the largest and the smallest element": {func(s *ruleStep) {
		s.momentum(0, s.gradient(s.w[0]))
		negative := s.Sub(s.Like(s.m[0], -1), s.Op("abs", s.m[0])) // which padding of zeros would outdo
		s.w[0] = s.Add(s.w[0], s.Mul(s.Op("max", negative), s.Op("min", s.Op("neg", negative))))
	}, "split", "split"},
	"a row that is broadcast": {func(s *ruleStep) {
		row := s.Literal(tensor.FromFloat64s(tensor.Float32, tensor.Shape{5}, []float64{1, 2, 3, 4, 5}))
		s.momentum(0, s.Mul(s.gradient(s.w[0]), row))
	}, "split", "split"},
	"a slot that takes the weight": {func(s *ruleStep) {
		s.w[0], s.m[0] = s.Sub(s.m[0], s.gradient(s.w[0])), s.w[0]
	}, "split", "split"},
	"coupled variables": {func(s *ruleStep) {
		s.momentum(0, s.Op("matmul", s.gradient(s.w[0]), s.Op("tanh", s.m[1])))
	}, "whole", "split"},
	"random numbers": {func(s *ruleStep) {
		noise := s.Call("noise", graph.Attrs{"shape": matrix.Shape, "stream": 1}, s.Scalar(tensor.Int64, 7))
		s.momentum(0, s.Add(s.gradient(s.w[0]), noise))
	}, "whole", "split"},
	"a kernel": {func(s *ruleStep) {
		s.m[0] = s.Call("host_call", graph.Attrs{"func": negate{}, "results": []tensor.Type{matrix}}, s.m[0])
		s.momentum(0, s.gradient(s.w[0]))
	}, "whole", "split"},
}

// runRule returns the weights after three steps, and what became of the first slot. With nil holders nothing is sharded.
func runRule(
	ctx context.Context, update func(*ruleStep), device devices.Device, replicas []int, holders shard.Holders,
) ([]float64, string, error) {
	var s ruleStep
	var weights, slots [2]*graph.Variable
	kinds := map[*graph.Variable]shard.Kind{}
	for i := range weights {
		weights[i], slots[i] = &graph.Variable{Type: matrix, Name: fmt.Sprint("w", i)}, &graph.Variable{Type: matrix, Name: fmt.Sprint("m", i)}
		s.w[i], s.m[i] = s.Variable(weights[i]), s.Variable(slots[i])
		kinds[slots[i]] = shard.Slot
	}
	update(&s)
	s.momentum(1, s.gradient(s.w[1]))
	var updates []graph.Update
	for i := range weights {
		updates = append(updates, graph.Update{Variable: weights[i], Value: s.w[i]}, graph.Update{Variable: slots[i], Value: s.m[i]})
	}
	step, err := s.Finish(nil, updates)
	if err != nil {
		return nil, "", err
	}
	fate := "mirrored"
	if holders != nil {
		plan := shard.NewPlan(step, holders, kinds)
		if share := plan.Share(slots[0]); share != nil {
			fate = map[bool]string{true: "split", false: "whole"}[share.IsSplit()]
		}
		if step, err = plan.Rewrite(step); err != nil {
			return nil, "", err
		}
	}
	for _, update := range step.Updates {
		v := update.Variable
		start := tensor.New(v.DType, v.Shape)
		for i := range v.Shape.Size() {
			if slices.Contains(weights[:], v) {
				start.Set(i, math.Cos(float64(i)))
			}
		}
		err = errors.Join(err, device.Write(v, slices.Repeat([]*tensor.Tensor{start}, len(replicas))))
	}
	compiled, compileErr := device.Compile(devices.Program{Replicas: slices.Repeat([]*graph.Graph{step}, len(replicas))})
	var feeds []devices.Feed
	for _, replica := range replicas {
		feeds = append(feeds, devices.Feed{graph.ReplicaInput: tensor.Scalar(tensor.Int32, float64(replica))})
	}
	err = errors.Join(err, compileErr)
	for i := 0; i < 3 && err == nil; i++ {
		_, err = compiled.Run(ctx, feeds)
	}
	var values []float64
	for _, w := range weights {
		if err != nil {
			break
		}
		var value *tensor.Tensor
		if value, err = device.Read(w, 0); err == nil {
			values = append(values, value.Float64s()...)
		}
	}
	return values, fate, err
}

func TestShardedRulesKeepTheirBits(t *testing.T) {
	for name, rule := range rules {
		compare := func(open func() devices.Device, replicas []int, holders shard.Holders, wantFate string) error {
			plain, sharded := open(), open()
			defer plain.Close()
			defer sharded.Close()
			want, _, err := runRule(t.Context(), rule.update, plain, replicas, nil)
			if err != nil {
				return err
			}
			got, fate, err := runRule(t.Context(), rule.update, sharded, replicas, holders)
			if err == nil && (fate != wantFate || !slices.Equal(got, want)) {
				err = fmt.Errorf("the slot is %s, want %s; the weights are\n%v, want\n%v", fate, wantFate, got, want)
			}
			return err
		}
		errs := onAll(3, time.Minute, func(g *Group) error {
			open := func() devices.Device {
				local, err := cpu.New(cpu.Config{Threads: 1})
				if err != nil {
					panic(err)
				}
				return g.Spread(local)
			}
			return compare(open, []int{2 * g.rank, 2*g.rank + 1}, shard.Ranks{Rank: g.rank, Size: g.size, Replicas: 2}, rule.onRanks)
		})
		if err := errors.Join(errs...); err != nil {
			t.Errorf("%s, on ranks: %v", name, err)
		}
		if err := compare(reference.New, []int{0, 1, 2}, shard.Replicas(3), rule.onReplicas); err != nil {
			t.Errorf("%s, on replicas: %v", name, err)
		}
	}
}
