package run

import (
	"math"
	"time"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/host/internal/report"
	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/host/internal/trace"
)

// journal writes what happens in a run to metrics.jsonl, and tells the caller. A step allocates nothing here.
type journal struct {
	metrics  *rundir.Metrics
	progress *Progress
	// recorder and listener may be nil.
	recorder *report.Recorder
	listener func(Progress)
	started  time.Time
}

// newJournal starts the clock of progress.Elapsed.
func newJournal(metrics *rundir.Metrics, progress *Progress, recorder *report.Recorder, listener func(Progress)) *journal {
	return &journal{metrics: metrics, progress: progress, recorder: recorder, listener: listener, started: time.Now()}
}

// recordMetrics passes the records of metrics.jsonl, the earlier and the coming ones, on to TensorBoard and the report.
func recordMetrics(dir *rundir.Dir, progress *Progress) *report.Recorder {
	dir.RemoveReport()
	recorder := report.NewRecorder(dir.Root())
	recorder.Begin(time.Now(), progress.Rows)
	dir.Metrics.Observe = func(line []byte) { recorder.Add(line, time.Now(), progress.Rows) }
	return recorder
}

// skipped logs an update that overflowed, under the number that it would have had.
func (j *journal) skipped(step model.Step) error {
	j.metrics.Begin(step.Step + 1)
	j.metrics.Flag("skipped")
	j.metrics.Float("loss_scale", step.LossScale)
	return j.metrics.End()
}

// plotsAreDue reports whether the next step has image and histogram summaries. They thin out to 90 for each power of ten,
// so that a long run's event file stays small: the first step, every 10th up to 1,000, every 100th up to 10,000, and the last.
func (j *journal) plotsAreDue() bool {
	step := j.progress.Step + 1
	interval := int64(10)
	for 100*interval < step {
		interval *= 10
	}
	return step == 1 || step%interval == 0 || step == j.progress.Steps
}

func (j *journal) updated(step model.Step, plots []trace.Plot) error {
	j.metrics.Begin(step.Step)
	j.metrics.Float("loss", step.Loss)
	j.metrics.Float("learning_rate", step.LearningRate)
	if step.LossScale != 0 {
		j.metrics.Float("loss_scale", step.LossScale)
	}
	for _, summary := range step.Summaries {
		j.metrics.Float(summary.Name, summary.Value)
	}
	j.announce(nil, nil)
	err := j.metrics.End()
	if len(plots) > 0 && j.recorder != nil {
		j.recorder.AddPlots(step.Step, plots, time.Now())
	}
	return err
}

// evaluated logs the scores of the split that prefix stands for.
func (j *journal) evaluated(prefix string, scores Scores) error {
	if prefix == validationPrefix {
		j.announce(nil, scores)
	} else {
		j.announce(scores, nil)
	}
	j.metrics.Begin(j.progress.Step)
	j.metrics.Int("epoch", int64(j.progress.Epoch))
	for _, score := range scores {
		isOptional := !score.IsMetric && (score.Name == AccuracyScore || score.Name == MAEScore)
		if !isOptional || !math.IsNaN(score.Value) {
			j.metrics.Float(prefix+score.Name, score.Value)
		}
	}
	return j.metrics.End()
}

func (j *journal) announce(test, validation Scores) {
	j.progress.Test = test
	j.progress.Validation = validation
	j.progress.Elapsed = time.Since(j.started)
	if j.listener != nil {
		j.listener(*j.progress)
	}
}
