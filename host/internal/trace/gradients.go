package trace

// On several replicas, `gradients` differentiates the total of y over all of them. Each replica computes the gradient of its
// own copy of a source, and a collective on the way passes gradients between them. A mirrored variable is one value, not a
// copy for each replica, so for its read the replicas' gradients are added up. The same is not done for every mirrored
// source, since zeros with a row for each row of the shard are typed mirrored too.

import (
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/strategies"
)

func (c *call) Gradients(y Handle, handles []Handle) error {
	t := c.tracer
	output, err := c.operand(y)
	if err != nil {
		return fmt.Errorf("y: %w", err)
	}
	if !output.DType.IsFloat() {
		return fmt.Errorf("y is %v, and only floats have gradients", output.Type)
	}
	refs, err := c.sources(handles)
	if err != nil {
		return err
	}
	sources := make([]*graph.Value, len(refs))
	for i, ref := range refs {
		sources[i] = ref.value
	}
	crosses := crossesReplicas(t.Nodes(), output, sources)
	if crosses {
		if err := c.checkCanCombine(); err != nil {
			return fmt.Errorf("the gradient passes through a collective, so %w", err)
		}
	}
	seed := c.seed(output, crosses)
	unguard := c.pass.Guard()
	gradients, err := t.Gradients(output, seed, sources)
	unguard()
	if err != nil {
		return err
	}
	var shared []int
	for i, ref := range refs {
		if gradients[i] == nil {
			gradients[i] = t.Fill(ref.value.Type, 0)
		}
		// In a loop's body, what depends on a carry may turn out to differ between the replicas.
		mayDiffer := output.PerReplica || crosses || (c.tracer.InLoop() && !t.InCrossReplicaContext())
		if ref.isVariable && mayDiffer {
			shared = append(shared, i)
		}
	}
	return c.replace(handles, gradients, c.addOverReplicas(gradients, shared))
}

// sources returns the tensors themselves, without the gates that a branch puts around each use of them.
func (c *call) sources(handles []Handle) ([]*tensorRef, error) {
	if err := c.spend(entryBytes * len(handles)); err != nil {
		return nil, err
	}
	refs := make([]*tensorRef, len(handles))
	for i, h := range handles {
		ref, err := c.ref(h)
		switch {
		case err != nil:
			return nil, fmt.Errorf("source %d: %w", i, err)
		case ref.value == nil:
			return nil, fmt.Errorf("source %d is a scalar without a dtype, of which each use is a constant of its own; cast it first", i)
		case !ref.value.DType.IsFloat():
			return nil, fmt.Errorf("source %d is %v, and only floats have gradients", i, ref.value.Type)
		}
		refs[i] = ref
	}
	return refs, nil
}

// seed is y's own gradient. A mirrored y counts once, however many replicas hold it.
func (c *call) seed(y *graph.Value, crossesReplicas bool) *graph.Value {
	t := c.tracer
	one := t.Like(y, 1)
	switch {
	case y.PerReplica:
		one = t.Op("per_replica", one)
	case crossesReplicas:
		one = t.Mask(t.IsFirstShard(), one)
	}
	return t.BroadcastTo(one, y.Shape)
}

// addOverReplicas replaces the gradients at those positions with their sums.
func (c *call) addOverReplicas(gradients []*graph.Value, positions []int) error {
	if len(positions) == 0 {
		return nil
	}
	if err := c.checkCanCombine(); err != nil {
		return fmt.Errorf("the gradient of a variable is a sum over the replicas, so %w; "+
			"for a gradient of each row, broadcast the variable to the rows and make that the source", err)
	}
	var parts []*graph.Value
	for _, i := range positions {
		parts = append(parts, gradients[i])
	}
	reduce := c.tracer.AllReduce
	if c.tracer.InCrossReplicaContext() {
		reduce = c.tracer.BatchReduce
	}
	sums, err := reduce(strategies.Sum, parts...)
	if err != nil {
		return err
	}
	for at, i := range positions {
		gradients[i] = sums[at]
	}
	return nil
}

// checkCanCombine refuses a place where the replicas might not all arrive together.
func (c *call) checkCanCombine() error {
	condition := c.tracer.Condition()
	switch {
	case c.tracer.InLoop():
		return errors.New("it cannot be taken inside a loop")
	case condition != nil && condition.PerReplica:
		return errors.New("it cannot be taken under a per-replica condition")
	}
	return nil
}

// crossesReplicas reports whether a gradient from y to any of the sources passes through a collective, or a method's total.
func crossesReplicas(nodes []*graph.Node, y *graph.Value, sources []*graph.Value) bool {
	// crossed has an entry for each value that depends on a source.
	crossed := map[*graph.Value]bool{}
	first := y.Node.ID
	for _, source := range sources {
		crossed[source] = false
		first = min(first, source.Node.ID)
	}
	isReached := func(v *graph.Value) bool {
		_, ok := crossed[v]
		return ok
	}
	for _, n := range nodes[first : y.Node.ID+1] {
		if n.Op.NoGradient || !slices.ContainsFunc(n.Inputs, isReached) {
			continue
		}
		hasCrossed := n.Op.Collective || n.Op.Name == "total" || slices.ContainsFunc(n.Inputs, func(v *graph.Value) bool { return crossed[v] })
		for _, output := range n.Outputs {
			if output.DType.IsFloat() {
				crossed[output] = hasCrossed
			}
		}
	}
	return crossed[y]
}
