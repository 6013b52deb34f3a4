package model

import (
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/strategies"
)

// FixFrozen marks a pretrained model's variables that no prepared program changes, so that checkpoints and the saved model leave them out.
func (m *Model) FixFrozen() {
	written := map[string]bool{}
	for _, p := range m.programs.recent {
		for _, update := range p.Steps[0].Graph().Updates {
			written[update.Variable.Name] = true
		}
	}
	for _, v := range m.modelVariables() {
		v.Fixed = m.MayBeFixed(v) && !written[v.Name]
	}
}

// settleStorage comes before a device compiles g. New variables that nothing trains stay in their files, unless a program writes them.
func (m *Model) settleStorage(g *graph.Graph) error {
	if m.config.StoredAs == nil {
		return nil
	}
	strategy := m.config.Strategy
	mustRecompile := false
	for _, update := range g.Updates {
		mustRecompile = mustRecompile || update.Variable.Stored != 0
	}
	for _, v := range strategy.Variables()[m.settled:] {
		if m.MayBeFixed(v) {
			strategy.Freeze(v, m.config.StoredAs(v))
		}
		m.settled++
	}
	for _, update := range g.Updates {
		if update.Variable.Stored != 0 {
			strategy.Thaw(strategy.Lookup(update.Variable.Name))
		}
	}
	if !mustRecompile {
		return nil
	}
	for _, p := range m.programs.recent {
		next, err := p.Recomputing(p.recompute)
		if err != nil {
			return err
		}
		if err := p.replaceWith(next); err != nil {
			return err
		}
	}
	return nil
}

// MayBeFixed holds for the variables of a pretrained model that the job does not train.
func (m *Model) MayBeFixed(v *strategies.Variable) bool {
	return m.config.Job.Pretrained != nil && v.IsOfLayers() && !m.Trainable(v)
}

// isSaved holds for the variables that the saved model has.
func isSaved(v *strategies.Variable) bool { return v.Role == strategies.RoleModel && !v.Fixed }

// isCheckpointed holds for those that a checkpoint has.
func isCheckpointed(v *strategies.Variable) bool {
	return isSaved(v) || v.Role == strategies.RoleOptimizer
}
