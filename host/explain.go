package host

import (
	"context"
	"slices"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/pjrt"
	"github.com/trainhost/trainhost/host/internal/run"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/strategies"
)

// Explanation says how one training step on a job's largest batch runs.
type Explanation struct {
	Strategy string `json:"strategy"`
	Device   string `json:"device"`
	// Storage says how the device keeps a mirrored variable: "shared" is one copy for all replicas, "copied" a whole copy for
	// each, and "placed" a copy for each unless the variable has Parts.
	Storage string `json:"storage"`
	// Ranks counts the processes. The kernels and the memory are those of the first.
	Ranks int `json:"ranks"`
	// Sharding is set if the job has strategy.shard_optimizer.
	Sharding *ExplainedSharding `json:"sharding,omitempty"`
	// Shards holds the number of rows on each replica.
	Shards []int `json:"shards"`
	// Variables are in the order of their creation. Collectives and Kernels are in the order in which they run.
	// The kernels of a loop's or a branch's body follow the kernel scan, while or if, once.
	Variables   []ExplainedVariable   `json:"variables"`
	Collectives []ExplainedCollective `json:"collectives"`
	Kernels     []ExplainedKernel     `json:"kernels"`
	Memory      ExplainedMemory       `json:"memory"`
}

// ExplainedVariable is a variable and its placement.
type ExplainedVariable struct {
	Name  string `json:"name"`
	DType string `json:"dtype"`
	Shape []int  `json:"shape"`
	// Role is "model", "optimizer" or "transient", and Kind "mirrored" or "replica-local".
	Role          string   `json:"role"`
	Kind          string   `json:"kind"`
	Aggregation   string   `json:"aggregation"`
	Trainable     bool     `json:"trainable"`
	Collections   []string `json:"collections"`
	ColocatedWith string   `json:"colocated_with,omitempty"`
	// Parts is empty for a variable that every replica reads whole. Only the reference device splits one, under central_storage.
	Parts []ExplainedPart `json:"parts"`
	// Sharded is "elements" if strategy.shard_optimizer splits the variable, and "whole" if it gives it to one rank.
	// Held then has the bytes that each rank or replica holds. NotSharded says why a variable of the optimizer was left as it is.
	Sharded    string `json:"sharded,omitempty"`
	Held       []int  `json:"held,omitempty"`
	NotSharded string `json:"not_sharded,omitempty"`
}

// ExplainedSharding is what strategy.shard_optimizer does with the optimizer's state.
type ExplainedSharding struct {
	// Bytes is the size of the whole state.
	Bytes int `json:"bytes"`
	// Held has the bytes that each rank holds, or in a single process each replica, with what is not sharded.
	// It has one item where there is only one copy of the state anyway, so that nothing changes.
	Held []int `json:"held"`
}

// ExplainedPart is the rows from Begin up to End, kept on one replica's device.
type ExplainedPart struct {
	Replica int `json:"replica"`
	Begin   int `json:"begin"`
	End     int `json:"end"`
}

// ExplainedCollective is one exchange between the replicas.
type ExplainedCollective struct {
	Op string `json:"op"`
	// Scope is the layer, "loss" or "optimizer" that it belongs to.
	Scope string `json:"scope"`
	// Tensors and Bytes are what each replica contributes.
	Tensors int `json:"tensors"`
	Bytes   int `json:"bytes"`
}

// ExplainedKernel is one unit of a device's work, with the ops that were fused into it and the scopes that they came from.
type ExplainedKernel struct {
	Name   string   `json:"name"`
	Shape  []int    `json:"shape"`
	Ops    []string `json:"ops"`
	Scopes []string `json:"scopes"`
	// Depth is the number of bodies around the kernel. Where that is not 0, Turns is how often
	// the kernel runs for a batch: at most in an [Explanation], and on average in a [Profile].
	Depth int     `json:"depth,omitempty"`
	Turns float64 `json:"turns,omitempty"`
}

// ExplainedMemory is the planned memory, in bytes.
type ExplainedMemory struct {
	// Variables counts a mirrored variable once, and a replica-local one for each replica. Of a sharded one it counts the first share.
	Variables int `json:"variables"`
	// Activations are the tensors between kernels, and Scratch the working memory inside them.
	Activations int `json:"activations"`
	Scratch     int `json:"scratch"`
	// Recomputed is the size of the activations that the backward pass computes again, instead of keeping them.
	Recomputed int `json:"recomputed,omitempty"`
}

// Explain prepares a job as [Train] does, with the same errors, but trains and writes nothing. It ignores options.Dir.
func Explain(ctx context.Context, j *Job, options Options) (Explanation, error) {
	return ExplainOnRanks(ctx, j, 1, options)
}

// ExplainOnRanks is [Explain] for a multi_worker job on that many ranks. It needs no launcher and no other process.
func ExplainOnRanks(ctx context.Context, j *Job, ranks int, options Options) (Explanation, error) {
	spec := j.clone()
	step, err := run.LargestStep(ctx, spec, ranks, options.forRun())
	if err != nil {
		return Explanation{}, publicError(err)
	}
	defer step.Close()
	program := step.Program
	strategy, plan := step.Model.Strategy(), program.Plan()
	e := Explanation{
		Strategy: strategy.Name(), Device: step.Device, Storage: string(strategy.Device().Storage()), Shards: strategy.Shards(step.Rows),
		Ranks: ranks, Collectives: explainCollectives(program.Source().Replicas[0]), Kernels: explainKernels(plan.Kernels),
		Memory: ExplainedMemory{Activations: plan.ActivationBytes, Scratch: plan.ScratchBytes, Recomputed: plan.RecomputedBytes},
	}
	for _, v := range step.Model.Variables() {
		explained := explainVariable(v, step.Model.Trainable(v), strategy.Sharding(v))
		e.Variables = append(e.Variables, explained)
		switch {
		case explained.Held != nil:
			e.Memory.Variables += explained.Held[0]
		case v.Local:
			e.Memory.Variables += strategy.Replicas() / ranks * v.StoredBytes()
		default:
			e.Memory.Variables += v.StoredBytes()
		}
	}
	if spec.Strategy.ShardOptimizer {
		e.Sharding = &ExplainedSharding{}
		e.Sharding.Bytes, e.Sharding.Held = strategy.OptimizerBytes()
	}
	return e, nil
}

// StableHLO returns the text that the pjrt device compiles for the step that [Explain] describes. It loads no library.
func StableHLO(ctx context.Context, j *Job, options Options) (string, error) {
	spec := j.clone()
	spec.Strategy.Device = "cpu"      // every device gets the same graphs
	if spec.Strategy.ShardOptimizer { // but for this, which needs one that gives each replica a copy
		spec.Strategy.Device = "reference"
		if spec.Strategy.Type == "central_storage" {
			spec.Strategy.Type = "mirrored"
		}
	}
	step, err := run.LargestStep(ctx, spec, 1, options.forRun())
	if err != nil {
		return "", publicError(err)
	}
	defer step.Close()
	return pjrt.StableHLO(step.Program.Source())
}

// listed copies items to a slice that is never nil, so that JSON has a list where there are none.
func listed[T any](items []T) []T { return append([]T{}, items...) }

func explainVariable(v *strategies.Variable, trainable bool, sharding strategies.Sharding) ExplainedVariable {
	e := ExplainedVariable{
		Name: v.Name, DType: v.DType.String(), Shape: listed(v.Shape), Role: string(v.Role), Kind: v.Kind(),
		Aggregation: v.Aggregation.String(), Trainable: trainable, Collections: listed(v.Collections), Parts: []ExplainedPart{},
		Held: sharding.Bytes, NotSharded: sharding.Reason,
	}
	switch {
	case sharding.IsSplit:
		e.Sharded = "elements"
	case sharding.Bytes != nil:
		e.Sharded = "whole"
	}
	if v.ColocateWith != nil {
		e.ColocatedWith = v.ColocateWith.Name
	}
	for _, part := range v.Parts() {
		e.Parts = append(e.Parts, ExplainedPart(part))
	}
	return e
}

func explainCollectives(g *graph.Graph) []ExplainedCollective {
	collectives := []ExplainedCollective{}
	for _, n := range g.Nodes {
		if !n.Op.Collective {
			continue
		}
		c := ExplainedCollective{Op: n.Op.Name, Scope: n.Origin.Scope, Tensors: len(n.Inputs)}
		for _, input := range n.Inputs {
			c.Bytes += input.Bytes()
		}
		collectives = append(collectives, c)
	}
	return collectives
}

func explainKernels(kernels []devices.Kernel) []ExplainedKernel {
	explained := make([]ExplainedKernel, len(kernels))
	for i, k := range kernels {
		scopes := []string{}
		for _, origin := range k.Origins {
			if origin.Scope != "" && !slices.Contains(scopes, origin.Scope) {
				scopes = append(scopes, origin.Scope)
			}
		}
		explained[i] = ExplainedKernel{
			Name: k.Name, Shape: listed(k.Shape), Ops: listed(k.Ops), Scopes: scopes, Depth: k.Depth, Turns: k.Turns,
		}
	}
	return explained
}
