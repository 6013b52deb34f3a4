package strategies

import (
	"cmp"

	"github.com/trainhost/trainhost/internal/graph"
)

// Observe returns a step that computes outputs and nothing else: it writes no variable and prints nothing.
func (t *Trace) Observe(outputs ...*graph.Value) (*Step, error) {
	g, err := graph.Extract(outputs...)
	if err := cmp.Or(t.Err(), err); err != nil {
		return nil, err
	}
	return &Step{graph: g, rows: t.rows, requested: t.requested}, nil
}
