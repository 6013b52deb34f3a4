package model

import (
	"cmp"
	"slices"
)

// recomputeSteps is in how many equal steps a program goes from keeping all its activations to recomputing all that it can.
const recomputeSteps = 4

// recomputeShare returns the devices.Program.Recompute that a new program starts with.
func (m *Model) recomputeShare(p *purpose) float64 {
	forced := m.config.Job.Train.Recompute
	if forced != nil && *forced && m.takesGradients(p) {
		return 1
	}
	return 0
}

func (m *Model) takesGradients(p *purpose) bool {
	return p == m.training || p == m.explained || p == m.plotter.purpose || slices.Contains(m.rounds, p)
}

// makeRoom has programs recompute more of their activations until that many more bytes fit, or nothing more can be gained.
// Programs share their working memory, so only the largest matters at any time.
//
// Each process decides for itself. That is safe, since recomputing changes neither the collectives nor a step's results.
func (m *Model) makeRoom(bytes float64) error {
	if m.config.Job.Train.Recompute != nil {
		return nil
	}
	for !m.HasRoom(bytes) && len(m.programs.recent) > 0 {
		p := slices.MaxFunc(m.programs.recent, func(a, b *program) int { return cmp.Compare(a.memory.shared, b.memory.shared) })
		if !m.takesGradients(p.purpose) || p.recompute >= 1 || !m.HasRoom(bytes-p.memory.shared) {
			return nil
		}
		if err := p.recomputeMore(); err != nil {
			return err
		}
	}
	return nil
}

// recomputeAll comes before a refusal, so that it names a limit that is enough and no more. makeRoom gives up when it cannot succeed.
func (m *Model) recomputeAll() error {
	for _, p := range m.programs.recent {
		if m.config.Job.Train.Recompute == nil && m.takesGradients(p.purpose) && p.recompute < 1 {
			p.recompute = 1 - 1.0/recomputeSteps
			if err := p.recomputeMore(); err != nil {
				return err
			}
		}
	}
	return nil
}

// recomputeMore takes the next step, and keeps what it has compiled before unless that saves memory.
func (p *program) recomputeMore() error {
	p.recompute += 1.0 / recomputeSteps
	next, err := p.Recomputing(p.recompute)
	if err != nil {
		return err
	}
	if memoryOf(next.Plan()).shared >= p.memory.shared {
		return next.Close()
	}
	return p.replaceWith(next)
}

// RecomputedBytes returns the most activations that one of the programs computes twice.
func (m *Model) RecomputedBytes() (bytes int) {
	for _, p := range m.programs.recent {
		bytes = max(bytes, p.Plan().RecomputedBytes)
	}
	return bytes
}
