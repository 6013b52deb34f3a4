package run

import (
	"math"
	"slices"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/internal/format/checkpoint"
	"github.com/trainhost/trainhost/internal/job"
)

// In metrics.jsonl and in checkpoints, a score's name starts with that of its split.
const (
	testPrefix       = "test_"
	validationPrefix = "val_"
)

// The scores of the whole model.
const (
	LossScore       = "loss"
	AccuracyScore   = "accuracy"
	MAEScore        = "mae"
	PerplexityScore = "perplexity"
)

// Scores is the result of an evaluation, in the order in which it is logged.
type Scores []model.Score

// storeScores returns scores as a checkpoint holds them. It always has a loss, an accuracy and an mae, which may be NaN.
func storeScores(prefix string, scores Scores) map[string]checkpoint.Number {
	stored := map[string]checkpoint.Number{
		prefix + LossScore:     checkpoint.Number(math.NaN()),
		prefix + AccuracyScore: checkpoint.Number(math.NaN()),
		prefix + MAEScore:      checkpoint.Number(math.NaN()),
	}
	for _, score := range scores {
		stored[prefix+score.Name] = checkpoint.Number(score.Value)
	}
	return stored
}

// recallTestScores is the reverse of storeScores. A metric that the job has gained since is NaN.
func recallTestScores(stored *checkpoint.Evaluation, e *engine) Scores {
	names := e.model.ScoreNames()
	for _, name := range []string{AccuracyScore, MAEScore} { // which a model that has traced no evaluation does not list
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	var scores Scores
	for _, name := range names {
		score := model.Score{Name: name, Value: math.NaN()}
		if value, ok := stored.Scores[testPrefix+name]; ok {
			score.Value = float64(value)
		}
		score.IsMetric = slices.ContainsFunc(e.job.Metrics, func(m job.Metric) bool { return m.Name == name })
		scores = append(scores, score)
	}
	return scores
}
