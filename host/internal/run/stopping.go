package run

import (
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/internal/format/checkpoint"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// stoppingGoal describes what early stopping watches, and on which rows. It is empty for a job without any.
func stoppingGoal(settings *job.EarlyStopping, s *splits) (string, error) {
	if settings == nil {
		return "", nil
	}
	if s.test == nil {
		return "", settings.Pos.Errorf("train: early_stopping needs test data; set data.test or data.validation_split")
	}
	rows, err := s.test.Fingerprint()
	if err != nil {
		return "", err
	}
	if s.validation != nil { // the best evaluation holds scores of both
		watched, err := s.validation.Fingerprint()
		if err != nil {
			return "", err
		}
		rows = watched + ", tested on " + rows
	}
	return fmt.Sprintf("%s %s on %s, keep_best %t", settings.Mode, settings.Metric, rows, settings.KeepBest), nil
}

// earlyStopping follows one score of the evaluations.
type earlyStopping struct {
	// settings is nil for a job without early stopping, which keeps no weights and never runs out of patience.
	settings *job.EarlyStopping
	// score is the watched one's name, with the prefix of its split.
	score string
	watch checkpoint.Watch
	// bestWeights is the model of watch.Best, if the job keeps it.
	bestWeights map[string]*tensor.Tensor
}

// newEarlyStopping goes on from a checkpoint that has the same goal, and takes the best weights out of it.
func newEarlyStopping(settings *job.EarlyStopping, prefix, goal string, from *checkpoint.State) *earlyStopping {
	s := &earlyStopping{settings: settings, watch: checkpoint.Watch{Goal: goal}}
	if settings != nil {
		s.score = prefix + strings.TrimPrefix(settings.Metric, testPrefix)
	}
	if from.Watch.Goal == goal && from.Watch.Best != nil {
		s.watch = from.Watch
		s.bestWeights = from.BestWeights
	}
	from.BestWeights = nil // or they would outlive the next best
	return s
}

func (s *earlyStopping) outOfPatience() bool {
	return s.settings != nil && s.settings.Patience > 0 && s.watch.Waited >= s.settings.Patience
}

// sawNoNumber reports whether the watched score has been judged, and was NaN each time.
func (s *earlyStopping) sawNoNumber() bool { return s.watch.Waited > 0 && s.watch.Best == nil }

// wantsWeights reports whether the model of an evaluation is the one to keep. Ask before judge.
func (s *earlyStopping) wantsWeights(e *checkpoint.Evaluation) bool {
	return s.settings != nil && s.settings.KeepBest && s.isBest(e.Scores[s.score])
}

func (s *earlyStopping) keepWeights(ctx context.Context, m *model.Model) (err error) {
	s.bestWeights = nil // so that the old and the new are not both in memory
	s.bestWeights, err = m.Weights(ctx)
	return err
}

// judge counts an evaluation, and reports whether that one has used up the patience.
func (s *earlyStopping) judge(e *checkpoint.Evaluation) (ranOut bool) {
	if s.settings == nil {
		return false
	}
	value := e.Scores[s.score]
	isProgress := s.beats(value, s.watch.Mark, s.settings.MinDelta)
	if s.isBest(value) {
		s.watch.Best = e
	}
	switch {
	case s.outOfPatience(): // the evaluation of a run that has stopped does not revive it
		return false
	case isProgress:
		s.watch.Mark = value
		s.watch.Waited = 0
	default:
		s.watch.Waited++
	}
	return s.outOfPatience()
}

func (s *earlyStopping) isBest(value checkpoint.Number) bool {
	var best checkpoint.Number
	if s.watch.Best != nil {
		best = s.watch.Best.Scores[s.score]
	}
	return s.beats(value, best, 0)
}

// beats reports whether value is better than other by more than margin. The first number that is not NaN beats anything.
func (s *earlyStopping) beats(value, other checkpoint.Number, margin float64) bool {
	switch {
	case math.IsNaN(float64(value)):
		return false
	case s.watch.Best == nil:
		return true
	case s.settings.Mode == "min":
		return float64(other-value) > margin
	}
	return float64(value-other) > margin
}
