package strategies

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

// multiWorkerKind is mirroredKind over several processes. Each traces the steps of all replicas and runs its own.
var multiWorkerKind = kind{}

// Workers is the processes that share a job. Each must use its Strategy as all the others do.
type Workers interface {
	Rank() int
	Size() int
	// Gather returns what each process gave, in rank order.
	Gather(ctx context.Context, own []byte) ([][]byte, error)
	// GatherInto is Gather, and may put the parts in buffer.
	GatherInto(ctx context.Context, buffer, own []byte) ([][]byte, error)
}

// alone is the Workers of a single process.
type alone struct{}

func (alone) Rank() int                                              { return 0 }
func (alone) Size() int                                              { return 1 }
func (alone) Gather(_ context.Context, own []byte) ([][]byte, error) { return [][]byte{own}, nil }

func (a alone) GatherInto(ctx context.Context, _, own []byte) ([][]byte, error) {
	return a.Gather(ctx, own)
}

// firstReplica is the number of this process's first replica.
func (s *Strategy) firstReplica() int { return s.config.Workers.Rank() * s.config.Replicas }

// own returns this process's part of a list with an item for each replica.
func own[T any](s *Strategy, all []T) []T { return all[s.firstReplica():][:s.config.Replicas] }

// OwnShards returns the part of Shards that this process's replicas take.
func (s *Strategy) OwnShards(rows int) []int { return own(s, s.Shards(rows)) }

// OwnRows returns the rows of a batch that this process's replicas take.
func (s *Strategy) OwnRows(rows int) (begin, end int) { return s.RowsOf(s.config.Workers.Rank(), rows) }

// RowsOf is OwnRows for any rank.
func (s *Strategy) RowsOf(rank, rows int) (begin, end int) {
	before := func(replica int) int { return replica*(rows/s.Replicas()) + min(replica, rows%s.Replicas()) }
	return before(rank * s.config.Replicas), before((rank + 1) * s.config.Replicas)
}

// JoinShards takes a tensor from each of this process's replicas, and returns the bytes of those of all replicas, in their order.
func (s *Strategy) JoinShards(ctx context.Context, local []*tensor.Tensor) ([]byte, error) {
	var joined []byte
	for _, value := range local {
		joined = append(joined, value.Data...)
	}
	parts, err := s.config.Workers.Gather(ctx, joined)
	return slices.Concat(parts...), err
}

// gatherCopies completes this process's copies of a replica-local variable with those of the others.
func (s *Strategy) gatherCopies(ctx context.Context, v *Variable, local []*tensor.Tensor) ([]*tensor.Tensor, error) {
	if !v.Local || s.config.Workers.Size() == 1 {
		return local, nil
	}
	rest, err := s.JoinShards(ctx, local)
	if err != nil {
		return nil, err
	}
	copies := make([]*tensor.Tensor, s.Replicas())
	for replica := range copies {
		copies[replica] = tensor.New(v.DType, v.Shape)
		rest = rest[copy(copies[replica].Data, rest):]
	}
	return copies, nil
}

// Digest returns a hash of all that the step computes, for processes to compare.
func (s *Step) Digest() string {
	hash := sha256.New()
	for _, n := range s.graph.Nodes {
		fmt.Fprintln(hash, n.Op.Name, n.Attrs.Key())
		for _, input := range n.Inputs {
			fmt.Fprintln(hash, input.Node.ID, input.Index)
		}
	}
	for _, output := range s.graph.Outputs {
		fmt.Fprintln(hash, "output", output.Node.ID, output.Index)
	}
	for _, update := range s.graph.Updates {
		fmt.Fprintln(hash, update.Variable.Name, update.Value.Node.ID, update.Value.Index)
	}
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}
