package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"strings"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/format/checkpoint"
)

// validationPrefix stands for scorePrefix in the scores of a validation split.
const validationPrefix = "val_"

func (r *run) watchedPrefix() string {
	if r.validation != nil {
		return validationPrefix
	}
	return scorePrefix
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
	return l.withFittedStatistics(ctx, func() error {
		if err := l.evaluateWatched(ctx); err != nil || l.job.Train.EarlyStopping == nil {
			return err
		}
		return l.judge(ctx)
	})
}

func (l *loop) evaluateWatched(ctx context.Context) error {
	totals, err := l.measureSplit(ctx, l.watched(), l.interruption)
	if err != nil {
		return err
	}
	result := l.evaluation(totals)
	l.latest = &checkpoint.Evaluation{Step: l.progress.Step, Batches: l.batches, Scores: map[string]checkpoint.Number{}}
	for name, value := range scoresOf(result) {
		l.latest.Scores[l.watchedPrefix()+strings.TrimPrefix(name, scorePrefix)] = value
	}
	if l.validation != nil {
		l.report(nil, result)
	} else {
		l.latest.Classes, l.latest.Confusion = totals.Confusion.Classes, totals.Confusion.Counts
		l.report(result, nil)
	}
	return l.logScores(l.watchedPrefix(), result)
}

// addTestScores completes the latest evaluation, of a validation split, for a model that may be the one to save.
// Nothing shows or uses those scores until the run has ended.
func (l *loop) addTestScores(ctx context.Context) error {
	if _, done := l.latest.Scores[lossScore]; done {
		return nil
	}
	totals, err := l.measureSplit(ctx, l.test, context.Context.Err)
	if err != nil {
		return err
	}
	completed := *l.latest // a checkpoint that is being written may hold the latest
	completed.Scores = scoresOf(l.evaluation(totals))
	maps.Copy(completed.Scores, l.latest.Scores)
	completed.Classes, completed.Confusion = totals.Confusion.Classes, totals.Confusion.Counts
	l.latest = &completed
	return nil
}

func (l *loop) measureSplit(ctx context.Context, split *data.Split, interruption func(context.Context) error) (model.Totals, error) {
	totals, err := l.measure(ctx, split, interruption)
	if err != nil && !errors.Is(err, ErrStopped) {
		err = cmp.Or(ctx.Err(), fmt.Errorf("evaluating after step %d: %w", l.progress.Step, err))
	}
	return totals, err
}

// logScores writes a record of metrics.jsonl.
func (l *loop) logScores(prefix string, e *Evaluation) error {
	metrics := l.dir.Metrics
	metrics.Begin(l.progress.Step)
	metrics.Int("epoch", int64(l.progress.Epoch))
	metrics.Float(prefix+"loss", e.Loss)
	if _, replaced := e.Metrics["accuracy"]; !replaced && !math.IsNaN(e.Accuracy) {
		metrics.Float(prefix+"accuracy", e.Accuracy)
	}
	if _, replaced := e.Metrics["mae"]; !replaced && !math.IsNaN(e.MeanAbsoluteError) {
		metrics.Float(prefix+"mae", e.MeanAbsoluteError)
	}
	for _, metric := range l.job.Metrics {
		metrics.Float(prefix+metric.Name, e.Metrics[metric.Name])
	}
	return metrics.End()
}
