package model

import (
	"math"
	"slices"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/data"
)

// Score is one result of an evaluation. Its name lacks the prefix of the split, such as "test_".
type Score struct {
	Name string
	// Value is NaN if nothing counted.
	Value float64
	// IsMetric marks one of the job's metrics.
	IsMetric bool
}

// Scores turns totals into means, in the order in which they are shown.
//
// "loss" is the weighted total, without regularizers, if the job has any loss. "accuracy" and "mae" are there if exactly one output has
// them. Each of several losses adds NAME_loss, and NAME_accuracy or NAME_mae. Metrics come last, and replace a score of their name.
func (m *Model) Scores(totals Totals) []Score {
	scores := []Score{}
	if len(m.heads) > 0 {
		scores = append(scores, Score{Name: lossScore, Value: m.totalLoss(totals)})
	}
	if m.isLanguageModel() && m.confusionHead() != nil {
		scores = append(scores, Score{Name: perplexityScore, Value: math.Exp(totals.CrossEntropy.mean())})
	}
	for _, measure := range []string{accuracyScore, maeScore} {
		if i, ok := m.onlyHeadWith(measure); ok {
			scores = append(scores, Score{Name: measure, Value: totals.Measures[i].mean()})
		}
	}
	for i, h := range m.heads {
		if h.Name == "" {
			continue
		}
		scores = append(scores, Score{Name: h.Score(lossScore), Value: totals.Losses[i].mean()})
		if h.measure != "" {
			scores = append(scores, Score{Name: h.Score(h.measure), Value: totals.Measures[i].mean()})
		}
	}
	for i, metric := range m.config.Job.Metrics {
		scores = slices.DeleteFunc(scores, func(s Score) bool { return s.Name == metric.Name })
		scores = append(scores, Score{Name: metric.Name, Value: totals.Metrics[i].mean(), IsMetric: true})
	}
	return scores
}

func (m *Model) isLanguageModel() bool {
	p := m.config.Job.Pretrained
	return p != nil && p.Task == abi.TaskCausalLM
}

// ScoreNames returns the names that Scores gives, once an evaluation is traced.
func (m *Model) ScoreNames() []string {
	perLoss := make([]Ratio, len(m.heads))
	var names []string
	for _, score := range m.Scores(Totals{Losses: perLoss, Measures: perLoss, Metrics: make([]Ratio, len(m.config.Job.Metrics))}) {
		names = append(names, score.Name)
	}
	return names
}

// LayersWithLosses names the layers whose own losses are part of the score "loss", once an evaluation is traced.
func (m *Model) LayersWithLosses() []string { return m.layersWithLosses }

// totalLoss leaves out a loss of which nothing counted, as training does. It is NaN if that holds for all.
func (m *Model) totalLoss(totals Totals) float64 {
	total, counted := 0.0, false
	for i, h := range m.heads {
		if totals.Losses[i].Count > 0 {
			total += h.Weight * totals.Losses[i].mean()
			counted = true
		}
	}
	if !counted {
		return math.NaN()
	}
	return total + totals.Added.mean()
}

// onlyHeadWith returns the position of the loss with that measure, unless another measures a different output or target.
func (m *Model) onlyHeadWith(measure string) (position int, found bool) {
	position = slices.IndexFunc(m.heads, func(h *head) bool { return h.measure == measure })
	if position < 0 {
		return 0, false
	}
	first := m.heads[position]
	differs := func(h *head) bool {
		return h.measure == measure && (h.Output != first.Output || h.Target != first.Target)
	}
	return position, !slices.ContainsFunc(m.heads, differs)
}

// confusionHead returns the first loss whose labels are classes, or nil.
func (m *Model) confusionHead() *head {
	for _, h := range m.heads {
		if h.measure == accuracyScore {
			return h
		}
	}
	return nil
}

// ConfusionTarget returns the column that Totals.Confusion is about, once an evaluation is traced. It is nil if none holds classes.
func (m *Model) ConfusionTarget() *data.Column {
	h := m.confusionHead()
	if h == nil || m.isLanguageModel() {
		return nil
	}
	return h.column.Column
}
