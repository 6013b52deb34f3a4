package trace

import (
	"cmp"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// Mode is all that a component's run depends on, besides its inputs and its options.
type Mode struct {
	strategies.Mode
	// Compute is the dtype that layers take and return. The default is float32.
	Compute tensor.DType
	// Cache is set in generation, where an architecture keeps what it has computed for earlier tokens.
	Cache *Cache
}

// Pass runs components in one mode, and collects what they report.
type Pass struct {
	*strategies.Pass
	Reports

	tracer *Tracer
	mode   Mode
	// summarized holds the names of its summaries, of all kinds.
	summarized []string
	// cached holds the names of the caches that it has asked for.
	cached map[string]bool
}

// Reports is what components give besides their outputs.
type Reports struct {
	// Losses holds this replica's share of each auxiliary loss.
	Losses []*graph.Value
	// LossOwners names the job's component behind each of Losses.
	LossOwners []string
	// Summaries holds this replica's share of each scalar for the metrics.
	Summaries []Summary
}

// Add appends the reports of another pass.
func (r *Reports) Add(other Reports) {
	r.Losses = append(r.Losses, other.Losses...)
	r.LossOwners = append(r.LossOwners, other.LossOwners...)
	r.Summaries = append(r.Summaries, other.Summaries...)
}

// Summary is a named float32 scalar whose sum over the replicas goes to the metrics.
type Summary struct {
	Name  string
	Share *graph.Value
}

// NewPass starts a pass. A trace can have any number, in different modes.
func (t *Tracer) NewPass(mode Mode) *Pass { return t.wrap(t.Trace.NewPass(mode.Mode), mode) }

func (t *Tracer) wrap(pass *strategies.Pass, mode Mode) *Pass {
	mode.Compute = cmp.Or(mode.Compute, tensor.Float32)
	return &Pass{Pass: pass, tracer: t, mode: mode, cached: map[string]bool{}}
}
