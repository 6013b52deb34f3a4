package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/cpu"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/graph/shard"
	"github.com/trainhost/trainhost/internal/tensor"
)

func sentBytes(rounds []round) (sent int64) {
	for _, r := range rounds {
		sent += int64(r.send.length())
	}
	return sent
}

func TestScatteringAndSpreadingIsASum(t *testing.T) {
	for _, size := range []int{2, 3, 4, 5, 6, 7, 8, 11} {
		parts, end := make([]span, size), 0
		for _, rank := range newButterfly(0, size).scatterOrder() {
			parts[rank] = span{end, end + (rank+1)%4*halvingBytes} // uneven, and some empty
			end = parts[rank].end
		}
		var plainBytes, shardedBytes atomic.Int64
		err := errors.Join(onAll(size, time.Minute, func(g *Group) error {
			plain := g.newSum(tensor.AlignedBytes(end), tensor.Float32)
			for i := range end / 4 {
				tensor.View[float32](plain.data)[i] = float32(math.Sin(float64(g.rank*31 + i)))
			}
			b, data := newButterfly(g.rank, size), tensor.AlignedBytes(end)
			copy(data, plain.data)
			scatter := &exchange{data: data, rounds: b.scatterRounds(parts), add: plain.add, done: make(chan struct{}, 1)}
			spread := &exchange{data: data, rounds: b.spreadRounds(parts), done: make(chan struct{}, 1)}
			plainBytes.Add(sentBytes(plain.rounds))
			shardedBytes.Add(sentBytes(scatter.rounds) + sentBytes(spread.rounds))
			for _, x := range []*exchange{plain, scatter, spread} {
				if err := g.run(t.Context(), x); err != nil {
					return err
				}
			}
			if !bytes.Equal(data, plain.data) {
				return fmt.Errorf("rank %d has other bits than the sum's", g.rank)
			}
			return nil
		})...)
		if err != nil || shardedBytes.Load() > plainBytes.Load() {
			t.Errorf("%d ranks sent %d bytes, and %d for the sum: %v", size, shardedBytes.Load(), plainBytes.Load(), err)
		}
	}
}

// A step of momentum, whose weight takes several turns to gather, and whose memory has room for only one whole tensor.
func TestAShardedStepIsSmallAndDoesNotAllocate(t *testing.T) {
	const ranks, runs = 5, 5
	large := tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{1031, 821}}
	start := tensor.New(large.DType, large.Shape)
	for i := range large.Shape.Size() {
		start.Set(i, float64(i%1000))
	}
	err := errors.Join(onAll(ranks, time.Minute, func(group *Group) error {
		weight, slot := &graph.Variable{Type: large, Name: "w"}, &graph.Variable{Type: large, Name: "m"}
		var b graph.Builder
		momentum := b.Add(b.Variable(slot), b.Op("all_reduce", b.Op("neg", b.Input("x", large, true))))
		moved := b.Sub(b.Variable(weight), momentum)
		step, err := b.Finish(nil, []graph.Update{{Variable: slot, Value: momentum}, {Variable: weight, Value: moved}})
		if err != nil {
			return err
		}
		plan := shard.NewPlan(step, shard.Ranks{Rank: group.rank, Size: ranks, Replicas: 1}, map[*graph.Variable]shard.Kind{slot: shard.Slot})
		if step, err = plan.Rewrite(step); err != nil {
			return err
		}
		local, err := cpu.New(cpu.Config{Threads: 1})
		if err != nil {
			return err
		}
		defer local.Close()
		compiled, err := group.Spread(local).Compile(devices.Program{Replicas: []*graph.Graph{step}})
		if err != nil {
			return err
		}
		if taken := group.buffers.reserved() + compiled.Plan().ActivationBytes; taken >= large.Bytes()*3/2+turnBytes {
			return fmt.Errorf("the step takes %d bytes for a weight of %d", taken, large.Bytes())
		}
		share := plan.Share(slot).Storage
		zeros := tensor.New(share.DType, share.Shape)
		err = errors.Join(local.Write(weight, []*tensor.Tensor{start}), local.Write(share, []*tensor.Tensor{zeros}))
		ctx, feeds := t.Context(), []devices.Feed{{"x": start}}
		run := func() {
			if err == nil {
				_, err = compiled.Run(ctx, feeds)
			}
		}
		run()
		if _, failure := group.Any(ctx, false); failure != nil { // every rank has made its buffers
			return failure
		}
		if group.rank > 0 {
			for range runs - 1 {
				run()
			}
		} else if allocations := testing.AllocsPerRun(runs-2, run); allocations > 0 {
			return fmt.Errorf("a step allocates %v times", allocations)
		}
		if _, failure := group.Any(ctx, false); err != nil || failure != nil {
			return errors.Join(err, failure)
		}
		got, err := local.View(weight, 0)
		for i := 0; err == nil && i < large.Shape.Size(); i++ {
			if want := start.At(i) * (1 + ranks*runs*(runs+1)/2); got.At(i) != want {
				err = fmt.Errorf("element %d is %v on rank %d, want %v", i, got.At(i), group.rank, want)
			}
		}
		return err
	})...)
	if err != nil {
		t.Error(err)
	}
}
