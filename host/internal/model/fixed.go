package model

import (
	"strings"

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

// MayBeFixed holds for the variables of a pretrained model that the job does not train.
func (m *Model) MayBeFixed(v *strategies.Variable) bool {
	isOfArchitecture := m.config.Job.Pretrained != nil && v.Role == strategies.RoleModel && !strings.Contains(v.Name, ":")
	return isOfArchitecture && !m.Trainable(v)
}

// isSaved holds for the variables that the saved model has.
func isSaved(v *strategies.Variable) bool { return v.Role == strategies.RoleModel && !v.Fixed }

// isCheckpointed holds for those that a checkpoint has.
func isCheckpointed(v *strategies.Variable) bool {
	return isSaved(v) || v.Role == strategies.RoleOptimizer
}
