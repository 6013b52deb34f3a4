// Package strategies spreads a training step over replicas, with the semantics
// of TensorFlow's DistributionStrategy: variables, contexts, placement and reductions.
//
// A Strategy owns a job's variables. A Trace records one replica's step and
// refuses whatever would not be right on every replica count. Within it, a Pass reads
// and writes variables in one mode, and a Transaction makes the step's updates all or nothing.
// A Program runs the traces of a batch's shards together. None of them is safe for concurrent use.
package strategies

import (
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/graph/shard"
	"github.com/trainhost/trainhost/internal/suggest"
)

// maxReplicas bounds the replicas of one process, each of which adds to the compiled program.
const maxReplicas = 1024

// Config chooses a strategy.
type Config struct {
	// Name is the job's strategy.type.
	Name string
	// Replicas counts those of this process.
	Replicas int
	// Workers, if set, are processes with that many replicas each, all of which Device's collectives must reach.
	Workers Workers
	// Device stays the caller's to close.
	Device devices.Device
	// Seed decides initial values and random numbers.
	Seed int64
	// ShardOptimizer divides the optimizer's state, where there would be several copies of it. See PlanSharding.
	ShardOptimizer bool
}

// kind is what differs between strategies.
type kind struct {
	// checkReplicas refuses a replica count that the strategy cannot have.
	checkReplicas func(replicas int) error
	// place says where a new mirrored variable lives. Nil means on every replica.
	place func(s *Strategy, v *Variable) []graph.Part
	// replicates says that steps are traced inside a TPU replicate context.
	replicates bool
}

var kinds = map[string]kind{
	"default":         defaultKind,
	"mirrored":        mirroredKind,
	"central_storage": centralStorageKind,
	"tpu":             tpuKind,
	"multi_worker":    multiWorkerKind,
}

// Strategy holds the variables of one job on one device.
type Strategy struct {
	config    Config
	kind      kind
	variables []*Variable
	byName    map[string]*Variable
	// initialized counts the variables, from the first, that the device has.
	initialized int
	// storedBytes is what central storage has put on each replica's device.
	storedBytes []int
	// sparseLengths holds the static length of each sparse collective's operand.
	sparseLengths map[string]int
	// plan says how a method's step goes over several batches.
	plan roundPlan
	// sharding is nil unless PlanSharding has divided the optimizer's state.
	sharding *shard.Plan
	// streamBuffer serves every piece of a sharded variable, which would otherwise leave garbage as large as the state.
	streamBuffer []byte
	runs         atomic.Int64
	// frozenCheck is nil until WatchFrozen.
	frozenCheck func() error
}

// Runs counts the runs of all its programs. It can be called while one is running.
func (s *Strategy) Runs() int64 { return s.runs.Load() }

// New returns a strategy with no variables.
func New(config Config) (*Strategy, error) {
	kind, known := kinds[config.Name]
	if !known {
		return nil, fmt.Errorf("there is no strategy %q%s", config.Name, suggest.Hint(config.Name, slices.Collect(maps.Keys(kinds))))
	}
	if config.Replicas < 1 || config.Replicas > maxReplicas {
		return nil, fmt.Errorf("the replica count must be from 1 to %d, not %d", maxReplicas, config.Replicas)
	}
	if kind.checkReplicas != nil {
		if err := kind.checkReplicas(config.Replicas); err != nil {
			return nil, err
		}
	}
	if config.Workers == nil {
		config.Workers = alone{}
	}
	return (&Strategy{config: config, kind: kind}).Blank(), nil
}

// Blank returns a strategy like s with no variables, for a trace that will not run.
func (s *Strategy) Blank() *Strategy {
	return &Strategy{
		config: s.config, kind: s.kind, byName: map[string]*Variable{},
		storedBytes: make([]int, s.config.Replicas), sparseLengths: map[string]int{},
		plan: roundPlan{rounds: map[*graph.Variable]int{}},
	}
}

// Name returns the strategy's name in a job file.
func (s *Strategy) Name() string { return s.config.Name }

// Replicas returns the number of replicas in all processes together.
func (s *Strategy) Replicas() int { return s.config.Replicas * s.config.Workers.Size() }

// Device returns the device that the strategy runs on.
func (s *Strategy) Device() devices.Device { return s.config.Device }

// Shards returns how many consecutive rows of a batch each replica takes. They never increase.
func (s *Strategy) Shards(rows int) []int { return evenSplit(rows, s.Replicas()) }

// evenSplit divides total into parts, of which the first total mod parts get one more.
func evenSplit(total, parts int) []int {
	sizes := make([]int, parts)
	for i := range sizes {
		sizes[i] = total / parts
		if i < total%parts {
			sizes[i]++
		}
	}
	return sizes
}
