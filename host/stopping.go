package host

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/checkpoint"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/suggest"
)

// setGoal checks the job's early stopping against its data.
func (r *run) setGoal() error {
	e := r.job.Train.EarlyStopping
	if e == nil {
		return nil
	}
	scores := []string{lossScore}
	switch r.encoding.Labels {
	case data.ClassNumbers, data.OneHot, data.Binary:
		scores = append(scores, accuracyScore)
	case data.Values:
		scores = append(scores, maeScore)
	}
	for _, metric := range r.job.Metrics {
		scores = append(scores, scorePrefix+metric.Name)
	}
	switch {
	case r.test == nil:
		return e.Pos.Errorf("train: early_stopping needs test data; set data.test or data.validation_split")
	case !slices.Contains(scores, e.Metric):
		return e.Pos.Errorf("train: early_stopping: this job's evaluations have no %q%s", e.Metric, suggest.Hint(e.Metric, scores))
	case e.Mode == "":
		return e.Pos.Errorf("train: early_stopping: say whether a higher %s is better with `mode: max`, or a lower one with `mode: min`", e.Metric)
	}
	rows, err := r.test.Fingerprint()
	r.goal = fmt.Sprintf("%s %s on %s, keep_best %t", e.Mode, e.Metric, rows, e.KeepBest)
	return err
}

func (l *loop) outOfPatience() bool {
	e := l.job.Train.EarlyStopping
	return e != nil && e.Patience > 0 && l.watch.Waited >= e.Patience
}

// score evaluates the model, unless that was done as it is now, and shows the result to early stopping.
func (l *loop) score(ctx context.Context) error {
	if l.test == nil {
		l.latest = nil
		return nil
	}
	if l.latest != nil && l.latest.Batches == l.batches {
		return nil
	}
	if err := l.evaluate(ctx); err != nil {
		return err
	}
	if l.job.Train.EarlyStopping == nil {
		return nil
	}
	return l.judge(ctx)
}

func (l *loop) judge(ctx context.Context) (err error) {
	e, w := l.job.Train.EarlyStopping, &l.watch
	value, first := l.latest.Scores[e.Metric], w.Best == nil
	gain := func(over checkpoint.Number) float64 {
		if e.Mode == "min" {
			return float64(over - value)
		}
		return float64(value - over)
	}
	valid, wasOut := !math.IsNaN(float64(value)), l.outOfPatience()
	if valid && (first || gain(w.Best.Scores[e.Metric]) > 0) {
		if w.Best = l.latest; e.KeepBest {
			if l.bestWeights, err = l.model.Weights(ctx); err != nil {
				return err
			}
		}
	}
	switch {
	case wasOut: // the evaluation of a run that has stopped does not revive it
	case valid && (first || gain(w.Mark) > e.MinDelta):
		w.Mark, w.Waited = value, 0
	default:
		if w.Waited++; l.outOfPatience() && l.left(l.batches) > 0 {
			l.inform("stopping early: %s has not improved in %d evaluations", e.Metric, w.Waited)
		}
	}
	return nil
}
