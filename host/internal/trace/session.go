// Package trace runs plugins' hooks and serves their ABI calls, which record a
// step in a strategies.Trace. A guest reaches only the handles of its current call.
package trace

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/trainhost/trainhost/host/internal/plugin"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/strategies"
)

// Limits bounds what plugins can make the host hold while tracing. A zero field means its default.
type Limits struct {
	// Handles is per call (--max-handles).
	Handles int
	// Nodes is per trace (--max-nodes).
	Nodes int
	// Variables is per job (--max-variables).
	Variables int
	// Bytes covers one trace's records, constants and lists of inputs (--max-trace-memory).
	Bytes int
	// LoopNodes and LoopArithmetic bound what one trace's loops do over all their turns (--max-loop-nodes, --max-loop-arithmetic).
	LoopNodes, LoopArithmetic float64
}

// WithDefaults fills in the zero fields.
func (l Limits) WithDefaults() Limits {
	return Limits{
		Handles: cmp.Or(l.Handles, 2_000_000), Nodes: cmp.Or(l.Nodes, 500_000),
		Variables: cmp.Or(l.Variables, 100_000), Bytes: cmp.Or(l.Bytes, 256<<20),
		LoopNodes: cmp.Or(l.LoopNodes, 1e9), LoopArithmetic: cmp.Or(l.LoopArithmetic, 1e16),
	}
}

// Session is what the traces of one job share.
type Session struct {
	Plugins  *plugin.Registry
	Strategy *strategies.Strategy
	Limits   Limits
	Logger   *zap.Logger
	// Lora is nil unless the model has adapters.
	Lora *Lora
	// NoStep, if set, is why no component can read global_step.
	NoStep error

	// ties holds, by name, the variables that stand for another, so that a tie can name one.
	ties    map[string]*variableRef
	printed atomic.Int64
}

// Ties returns the variables that stand in for others so far, by the names of those.
func (s *Session) Ties() map[string]*strategies.Variable {
	ties := map[string]*strategies.Variable{}
	for name, ref := range s.ties {
		ties[name] = ref.Variable
	}
	return ties
}

// Tracer records one step for one shard size. It has no mode: components run in a Pass or a Transaction, which has.
type Tracer struct {
	*strategies.Trace

	ctx     context.Context
	session *Session
	limits  Limits
	masks   maskTracker
	bytes   int
	// givenMasks holds the masks that components have put on tensors.
	givenMasks []*graph.Value
	// loops holds the open ones, from the outermost. work is that of the loops among the first counted nodes.
	loops   []*openLoop
	work    loopWork
	counted int
	// plots holds the image and histogram summaries, and imagePixels adds up one image of each.
	plots       []requestedPlot
	imagePixels float64
	// views holds, under Lora, the matrices that stand for a variable, among the first viewed nodes.
	views  map[*graph.Value]weightView
	viewed int
}

// NewTracer starts a step for replicas with that many rows.
func (s *Session) NewTracer(ctx context.Context, rows int) *Tracer {
	if s.ties == nil {
		s.ties = map[string]*variableRef{}
	}
	t := &Tracer{Trace: s.Strategy.NewTrace(rows), ctx: ctx, session: s, limits: s.Limits.WithDefaults()}
	t.views = map[*graph.Value]weightView{}
	t.Check = t.checkGrowth
	return t
}

// Within attributes the nodes made until leave is called.
func (t *Tracer) Within(origin graph.Origin) (leave func()) {
	outer := t.Origin
	origin.OnHost = outer.OnHost
	t.Origin = origin
	return func() { t.Origin = outer }
}

// spend accounts for memory that a plugin makes the trace hold.
func (t *Tracer) spend(bytes int) error {
	if t.bytes += bytes; t.bytes > t.limits.Bytes {
		return fmt.Errorf("the trace's records and constants take more than %d MiB; raise --max-trace-memory if that is intended", t.limits.Bytes>>20)
	}
	return nil
}

// checkGraph reports an error in the host's own formulas, or a graph that has grown too large.
func (t *Tracer) checkGraph() error { return cmp.Or(t.checkGrowth(), t.Err()) }

func (t *Tracer) checkGrowth() error {
	err := t.checkWork()
	if t.Weight() > t.limits.Nodes {
		err = fmt.Errorf("the step has more than %d nodes; raise --max-nodes if that is intended", t.limits.Nodes)
	}
	if err == nil {
		return t.ctx.Err()
	}
	if t.Origin.Backward { // no hook is running that would be named
		return fmt.Errorf("the gradient of %s in %q: %w", t.Origin.Component, t.Origin.Scope, err)
	}
	return err
}
