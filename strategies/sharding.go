package strategies

// Under Config.ShardOptimizer the optimizer's slots are divided among the ranks, or among the replicas of a process whose device
// gives each a copy. Traces know nothing of that: package shard rewrites each graph on its way to the device.

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/graph/shard"
	"github.com/trainhost/trainhost/internal/tensor"
)

// streamBytes is how much of a sharded variable travels at once.
const streamBytes = 1 << 20

var errShardingDiffers = errors.New("replicas with different numbers of rows use the updated weights or the slots in different ways, " +
	"so they cannot share the optimizer's state; take the same steps whatever the number of rows, or turn strategy.shard_optimizer off")

// holders returns nil if there is nothing to divide: the key is off, or there is only one copy of the state anyway.
func (s *Strategy) holders() shard.Holders {
	config := s.config
	switch {
	case !config.ShardOptimizer:
	case config.Workers.Size() > 1:
		return shard.Ranks{Rank: config.Workers.Rank(), Size: config.Workers.Size(), Replicas: config.Replicas}
	case config.Replicas == 1, s.Device().Storage() == devices.Shared:
	case s.kind.place == nil || s.Device().Storage() != devices.Placed:
		return shard.Replicas(config.Replicas)
	}
	return nil
}

// Holders returns how many ranks, or else replicas, have a share of the optimizer's state. It is 1 where nothing is sharded.
func (s *Strategy) Holders() int {
	if s.sharding == nil {
		return 1
	}
	return s.sharding.Holders().Count()
}

// PlanSharding divides the state that a whole training step uses. Only the first call counts, and it must
// come before a program with that state is compiled.
func (s *Strategy) PlanSharding(step *Step) {
	holders := s.holders()
	if holders == nil || s.sharding != nil {
		return
	}
	kinds := map[*graph.Variable]shard.Kind{}
	for _, v := range s.variables[s.initialized:] {
		switch {
		case v.Local || v.restored != nil:
		case v.Role == RoleTransient:
			kinds[v.storage] = shard.Accumulator
		case v.Role == RoleOptimizer && v.ColocateWith != nil:
			kinds[v.storage] = shard.Slot
		}
	}
	s.sharding = shard.NewPlan(step.graph, holders, kinds)
	for _, v := range s.variables {
		v.share = s.sharding.Share(v.storage)
	}
}

// Sharding says what became of a variable.
type Sharding struct {
	// Bytes has what each holder keeps. It is nil for a variable that is not sharded, and for a slot Reason then says why.
	Bytes  []int
	Reason string
	// IsSplit is false where one holder has all of it.
	IsSplit bool
}

// Sharding returns the zero value where nothing is sharded.
func (s *Strategy) Sharding(v *Variable) Sharding {
	switch {
	case s.sharding == nil:
	case v.share != nil:
		sharding := Sharding{IsSplit: v.share.IsSplit()}
		for holder := range s.Holders() {
			begin, end := v.byteRange(holder)
			sharding.Bytes = append(sharding.Bytes, end-begin)
		}
		return sharding
	case v.Role != RoleOptimizer:
	case v.Local:
		return Sharding{Reason: "each replica has its own"}
	default:
		return Sharding{Reason: cmp.Or(s.sharding.WhyMirrored(v.storage), "it is not a slot")}
	}
	return Sharding{}
}

// OptimizerBytes returns the size of the optimizer's state, and how much of it each holder keeps.
// A replica-local variable counts as one copy.
func (s *Strategy) OptimizerBytes() (total int, held []int) {
	held = make([]int, s.Holders())
	for _, v := range s.variables {
		if v.Role != RoleOptimizer {
			continue
		}
		total += v.Bytes()
		for holder := range held {
			begin, end := v.byteRange(holder)
			held[holder] += end - begin
		}
	}
	return total, held
}

// byteRange returns the part of the variable that a holder keeps.
func (v *Variable) byteRange(holder int) (begin, end int) {
	if v.share == nil {
		return 0, v.Bytes()
	}
	begin, end = v.share.Range(holder, v.Shape.Size())
	return begin * v.DType.Size(), end * v.DType.Size()
}

// IsOnRanks reports whether the variable is divided among processes, so that none should hold it beside others. Stream reads it.
func (s *Strategy) IsOnRanks(v *Variable) bool { return v.share != nil && s.config.Workers.Size() > 1 }

// sharded returns what the device is to run for the graphs of this process's replicas.
// all has those of every shard size in the job, which must still agree on their collectives.
func (s *Strategy) sharded(own, all []*graph.Graph) ([]*graph.Graph, error) {
	if s.sharding == nil {
		return own, nil
	}
	rewritten := map[*graph.Graph]*graph.Graph{}
	for _, g := range all {
		var err error
		if rewritten[g], err = s.sharding.Rewrite(g); err != nil {
			return nil, err
		}
		if !slices.EqualFunc(collectivesOf(rewritten[g]), collectivesOf(rewritten[all[0]]), isSameExchange) {
			return nil, errShardingDiffers
		}
	}
	graphs := make([]*graph.Graph, len(own))
	for i, g := range own {
		graphs[i] = rewritten[g]
	}
	return graphs, nil
}

func isSameExchange(a, b *graph.Node) bool {
	haveSameType := func(x, y *graph.Value) bool { return x.Equal(y.Type) }
	return a.Op == b.Op && a.Attrs.Key() == b.Attrs.Key() && slices.EqualFunc(a.Outputs, b.Outputs, haveSameType)
}

// writeShares gives the device this process's shares of a value.
func (s *Strategy) writeShares(v *Variable, value *tensor.Tensor) error {
	storage := v.share.Storage
	v.hasShares = true
	if storage == nil {
		return nil
	}
	var shares []*tensor.Tensor
	for _, holder := range s.sharding.Holders().Own() {
		begin, end := v.byteRange(holder)
		share := &tensor.Tensor{DType: storage.DType, Shape: storage.Shape, Data: value.Data[begin:end]}
		if end-begin < storage.Bytes() { // the rest is padding
			share = tensor.New(storage.DType, storage.Shape)
			copy(share.Data, value.Data[begin:end])
		}
		shares = append(shares, share)
	}
	return s.Device().Write(storage, slices.Repeat(shares, s.config.Replicas/len(shares)))
}

// Stream writes the bytes of a sharded variable to w, a piece at a time. All processes must call it together.
// It goes on to the end if w fails, so that they stay in step.
func (s *Strategy) Stream(ctx context.Context, v *Variable, w io.Writer) error {
	if err := s.initialize(ctx); err != nil {
		return err
	}
	return s.stream(ctx, v, w)
}

func (s *Strategy) stream(ctx context.Context, v *Variable, w io.Writer) error {
	own, first, err := s.readShares(v)
	if err != nil {
		return err
	}
	if s.streamBuffer == nil {
		s.streamBuffer = make([]byte, streamBytes)
	}
	var writeErr error
	for at := 0; at < v.Bytes(); at += streamBytes {
		begin := min(max(at-first, 0), len(own))
		end := min(max(at+streamBytes-first, 0), len(own))
		parts, err := s.config.Workers.GatherInto(ctx, s.streamBuffer, own[begin:end])
		if err != nil {
			s.streamBuffer = nil
			return err
		}
		for _, part := range parts {
			if writeErr == nil {
				_, writeErr = w.Write(part)
			}
		}
	}
	return writeErr
}

// readShares returns the bytes of a variable that this process holds, and where they begin.
func (s *Strategy) readShares(v *Variable) (own []byte, first int, err error) {
	if v.share.Storage == nil {
		return nil, 0, nil
	}
	holders := s.sharding.Holders().Own()
	first, _ = v.byteRange(holders[0])
	for replica, holder := range holders {
		share, err := s.Device().View(v.share.Storage, replica)
		if err != nil {
			return nil, 0, err
		}
		if len(holders) == 1 {
			return share.Data, first, nil
		}
		begin, end := v.byteRange(holder)
		own = append(own, share.Data[:end-begin]...)
	}
	return own, first, nil
}

// joinShares returns the whole of a sharded variable.
func (s *Strategy) joinShares(ctx context.Context, v *Variable) ([]*tensor.Tensor, error) {
	whole := tensor.New(v.DType, v.Shape)
	err := s.stream(ctx, v, bytes.NewBuffer(whole.Data[:0]))
	return []*tensor.Tensor{whole}, err
}

// footprintOfShares completes the Footprint that a sharded variable would have if it were not.
func (s *Strategy) footprintOfShares(v *Variable, f Footprint) Footprint {
	f.Stored, f.Viewed = 0, 0
	if v.share.Storage != nil {
		f.Stored, f.Viewed = s.Device().Footprint(v.share.Storage, s.config.Replicas)
	}
	f.Staging += f.Viewed + streamBytes
	if s.IsOnRanks(v) { // it goes to a checkpoint in pieces
		f.Copied, f.Viewed = 0, 0
		return f
	}
	f.Staging += f.Copied
	f.Viewed = f.Copied
	return f
}
