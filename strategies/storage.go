package strategies

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/initializer"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Restore sets a variable's aggregate value. Before the variable is initialized,
// it replaces the initializer. The strategy may keep value.
func (s *Strategy) Restore(v *Variable, value *tensor.Tensor) error {
	return s.RestoreCopies(v, []*tensor.Tensor{value})
}

// RestoreCopies is Restore for what Copies returned. Copies from another number of replicas keep only their aggregate.
func (s *Strategy) RestoreCopies(v *Variable, copies []*tensor.Tensor) error {
	if len(copies) == 0 {
		return fmt.Errorf("variable %q has no value", v.Name)
	}
	for _, value := range copies {
		if !value.Type().Equal(v.Type) {
			return fmt.Errorf("variable %q is %v, not %v", v.Name, v.Type, value.Type())
		}
	}
	if !v.Local || len(copies) != s.Replicas() {
		copies = s.spread(v, v.aggregate(copies))
	}
	if v.share != nil { // at once, so that the rest of it can go
		return s.writeShares(v, copies[0])
	}
	if v.position >= s.initialized {
		v.restored = copies
		return nil
	}
	return s.Device().Write(v.storage, own(s, copies))
}

// Supply replaces the initializer of a variable that has not been used yet. load gives a tensor of its type, or of its Stored dtype,
// when the device is ready to take it, so that a large model is never in memory twice.
func (s *Strategy) Supply(v *Variable, load func() (*tensor.Tensor, error)) { v.supplier = load }

// Copies returns one copy of a mirrored variable, or each replica's copy of a replica-local one.
func (s *Strategy) Copies(ctx context.Context, v *Variable) ([]*tensor.Tensor, error) {
	if err := s.initialize(ctx); err != nil {
		return nil, err
	}
	return s.read(ctx, v, s.Device().Read)
}

// Views is Copies without the copying, where the device allows that. The tensors must
// not be modified, and are valid until the variable changes or the device closes.
func (s *Strategy) Views(ctx context.Context, v *Variable) ([]*tensor.Tensor, error) {
	if err := s.initialize(ctx); err != nil {
		return nil, err
	}
	return s.read(ctx, v, s.Device().View)
}

// Peek returns a variable's value as Views would. One that was restored and has yet to reach the device stays where it is.
func (s *Strategy) Peek(ctx context.Context, v *Variable) (*tensor.Tensor, error) {
	if v.restored != nil {
		return v.aggregate(v.restored), nil
	}
	if v.supplier != nil {
		value, err := v.supplier()
		if err != nil || value.DType == v.DType {
			return value, err
		}
		return value.Cast(v.DType), nil
	}
	views, err := s.Views(ctx, v)
	if err != nil {
		return nil, err
	}
	return v.aggregate(views), nil
}

// Value returns a variable's value, aggregated over the replicas. A replica-local
// variable without an aggregation gives the first replica's.
func (s *Strategy) Value(ctx context.Context, v *Variable) (*tensor.Tensor, error) {
	if err := s.initialize(ctx); err != nil {
		return nil, err
	}
	return s.load(ctx, v)
}

func (s *Strategy) load(ctx context.Context, v *Variable) (*tensor.Tensor, error) {
	copies, err := s.read(ctx, v, s.Device().Read)
	if err != nil {
		return nil, err
	}
	return v.aggregate(copies), nil
}

// reader is a device's Read or View.
type reader func(v *graph.Variable, replica int) (*tensor.Tensor, error)

func (s *Strategy) read(ctx context.Context, v *Variable, from reader) (copies []*tensor.Tensor, err error) {
	if v.share != nil {
		return s.joinShares(ctx, v)
	}
	if copies = make([]*tensor.Tensor, s.config.Replicas); !v.Local {
		copies = copies[:1]
	}
	for replica := range copies {
		if copies[replica], err = from(v.storage, replica); err != nil {
			return nil, err
		}
	}
	return s.gatherCopies(ctx, v, copies)
}

func (v *Variable) aggregate(copies []*tensor.Tensor) *tensor.Tensor {
	if len(copies) == 1 || (v.Aggregation != Sum && v.Aggregation != Mean) {
		return copies[0]
	}
	if v.DType == tensor.Int64 { // float64 would round a large sum
		total := copies[0].Clone()
		sums := tensor.View[int64](total.Data)
		for _, own := range copies[1:] {
			for i, x := range tensor.View[int64](own.Data) {
				sums[i] += x
			}
		}
		return total
	}
	total := make([]float64, v.Shape.Size())
	for _, own := range copies {
		for i := range total {
			total[i] += own.At(i)
		}
	}
	if v.Aggregation == Mean {
		for i := range total {
			total[i] /= float64(len(copies))
		}
	}
	return tensor.FromFloat64s(v.DType, v.Shape, total)
}

// spread returns a copy for each replica, whose aggregate is value. A sum goes to the
// first replica whole, which is exact for integers too.
func (s *Strategy) spread(v *Variable, value *tensor.Tensor) []*tensor.Tensor {
	rest := value
	if v.Local && v.Aggregation == Sum {
		rest = tensor.New(v.DType, v.Shape)
	}
	copies := slices.Repeat([]*tensor.Tensor{rest}, s.Replicas())
	copies[0] = value
	return copies
}

// initialize gives every waiting variable its starting value, in the order of
// creation, so that a traced initializer finds the variables that it reads.
func (s *Strategy) initialize(ctx context.Context) error {
	// The values that the device has copied are garbage as large as the variables. Training
	// allocates next to nothing, so the collector would leave it there for minutes.
	const mostGarbage = 32 << 20
	garbage, mapped := 0, 0
	for _, v := range s.variables[s.initialized:] {
		if err := s.start(ctx, v); err != nil {
			return fmt.Errorf("initializing variable %q: %w", v.Name, err)
		}
		v.recipe, v.restored, v.supplier = nil, nil, nil
		s.initialized++
		if v.Stored() == 0 {
			garbage += v.Bytes()
		} else {
			mapped += v.Bytes()
		}
		if garbage > mostGarbage {
			debug.FreeOSMemory()
			garbage = 0
		}
	}
	if mapped > mostGarbage { // what compiling a large model has left goes before its pages come in
		debug.FreeOSMemory()
	}
	return nil
}

func (s *Strategy) start(ctx context.Context, v *Variable) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if v.hasShares {
		return nil
	}
	if v.restored != nil {
		return s.Device().Write(v.storage, own(s, v.restored))
	}
	value, err := s.startingValue(ctx, v)
	if err != nil {
		return err
	}
	if v.share != nil {
		return s.writeShares(v, value)
	}
	return s.Device().Write(v.storage, own(s, s.spread(v, value)))
}

func (s *Strategy) startingValue(ctx context.Context, v *Variable) (*tensor.Tensor, error) {
	if v.supplier != nil {
		return v.supplier()
	}
	if v.recipe == nil {
		return initializer.Generate(v.Initializer, v.Type, s.config.Seed, v.Name)
	}
	interpreter := graph.Interpreter{Source: func(n *graph.Node) ([]float64, error) {
		if n.Op.Name == "input" {
			return []float64{float64(s.randomKey(initializationBatch, sharedReplica))}, nil
		}
		value, err := s.load(ctx, s.byName[n.Attrs.Variable().Name])
		if err != nil {
			return nil, err
		}
		return value.Float64s(), nil
	}}
	interpreter.Start(v.recipe)
	if err := interpreter.Run(ctx, v.recipe.Nodes); err != nil {
		return nil, err
	}
	values := interpreter.Value(v.recipe.Outputs[0])
	if len(values) != v.Shape.Size() {
		values = slices.Repeat(values, v.Shape.Size())
	}
	return tensor.FromFloat64s(v.DType, v.Shape, values), nil
}

// recipeOf extracts the graph of a traced initial value.
func recipeOf(value *graph.Value) (*graph.Graph, error) {
	recipe, err := graph.ExtractUnguarded(value)
	if err != nil {
		return nil, err
	}
	for _, node := range recipe.Nodes {
		if node.Op.Collective || (node.Op.Name == "input" && !IsRandomKey(node)) {
			return nil, errors.New("its initial value depends on the step; use only constants, random numbers, " +
				"and variables read before they are written")
		}
	}
	return recipe, nil
}
