package host

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/format/checkpoint"
	"github.com/trainhost/trainhost/internal/suggest"
)

// setGoal checks the job's early stopping against its data.
func (r *run) setGoal() error {
	e := r.job.Train.EarlyStopping
	if e == nil {
		return nil
	}
	scores := []string{lossScore}
	switch r.encoding.Column("y").Labels {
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
	if err == nil && r.validation != nil { // the best evaluation holds scores of both
		var watched string
		watched, err = r.validation.Fingerprint()
		rows = watched + ", tested on " + rows
	}
	r.goal = fmt.Sprintf("%s %s on %s, keep_best %t", e.Mode, e.Metric, rows, e.KeepBest)
	return err
}

func (l *loop) outOfPatience() bool {
	e := l.job.Train.EarlyStopping
	return e != nil && e.Patience > 0 && l.watch.Waited >= e.Patience
}

// watched returns the split that is evaluated after each epoch, or nil.
func (r *run) watched() *data.Split { return cmp.Or(r.validation, r.test) }

// judge shows the latest evaluation to early stopping.
func (l *loop) judge(ctx context.Context) (err error) {
	e, w := l.job.Train.EarlyStopping, &l.watch
	metric := l.watchedPrefix() + strings.TrimPrefix(e.Metric, scorePrefix)
	value, first := l.latest.Scores[metric], w.Best == nil
	gain := func(over checkpoint.Number) float64 {
		if e.Mode == "min" {
			return float64(over - value)
		}
		return float64(value - over)
	}
	valid, wasOut := !math.IsNaN(float64(value)), l.outOfPatience()
	if valid && (first || gain(w.Best.Scores[metric]) > 0) {
		if e.KeepBest {
			if err := l.addTestScores(ctx); err != nil {
				return err
			}
			l.bestWeights = nil // so that the old and the new are not both in memory
			if l.bestWeights, err = l.model.Weights(ctx); err != nil {
				return err
			}
		}
		w.Best = l.latest
	}
	switch {
	case wasOut: // the evaluation of a run that has stopped does not revive it
	case valid && (first || gain(w.Mark) > e.MinDelta):
		w.Mark, w.Waited = value, 0
	default:
		if w.Waited++; l.outOfPatience() && l.left(l.batches) > 0 {
			l.inform("stopping early: %s has not improved in %d evaluations", metric, w.Waited)
		}
	}
	return nil
}
