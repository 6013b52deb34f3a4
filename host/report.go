package host

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/trainhost/trainhost/host/internal/history"
	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/host/internal/report"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/format/checkpoint"
	"github.com/trainhost/trainhost/internal/job"
)

// reporting is what a loop gathers for TensorBoard and for report.html.
type reporting struct {
	recorder *history.Recorder
	// saved is the evaluation of the model that a finished run has saved.
	saved *checkpoint.Evaluation
}

// replayMetrics gives a new recorder the records that metrics.jsonl has.
func (l *loop) replayMetrics() { l.recorder = history.Start(l.dir.Root()) }

// followMetrics passes the records of metrics.jsonl, the earlier and the coming ones, to a recorder.
func (l *loop) followMetrics() {
	l.dir.RemoveReport()
	l.replayMetrics()
	l.recorder.Begin(time.Now(), l.progress.Rows)
	l.dir.Metrics.Observe = func(line []byte) { l.recorder.Add(line, time.Now(), l.progress.Rows) }
}

// discardEvents is for a run that leaves no directory.
func (l *loop) discardEvents() {
	if l.recorder != nil {
		l.recorder.Discard()
	}
}

// publish completes the event file and writes the report of a run that ended with failure, or nil.
// A run that has its model is not failed for want of either.
func (l *loop) publish(failure error) {
	if l.recorder == nil {
		return
	}
	if old := l.dir.Path; l.dir.Follow() {
		l.warn("%s was renamed while the run went on; its files are in %s", old, l.dir.Path)
	}
	if err := l.recorder.Close(); err != nil {
		l.warn("the TensorBoard events in %s are incomplete: %v", l.dir.Path, files.Cause(err))
	}
	if err := l.writeReport(failure); err != nil {
		l.warn("cannot write report.html in %s: %v", l.dir.Path, files.Cause(err))
	}
}

func (l *loop) writeReport(failure error) error {
	text, err := l.dir.Root().ReadFile(files.RunJob)
	if err != nil {
		return err
	}
	paths := newShownPaths(l.job, l.dir.Path)
	if text, err = job.ReplaceText(text, paths.value); err != nil {
		return err
	}
	path, err := filepath.Abs(l.dir.Path)
	if err != nil {
		return err
	}
	run := report.Run{
		Name: filepath.Base(path), Outcome: report.Finished, Ended: time.Now(),
		Step: l.progress.Step, Steps: l.progress.Steps, History: l.recorder.History,
		ClassName: l.encoding.Column("y").ClassName,
		Layers:    l.model.Layers(), Plugins: l.reportedPlugins(), Settings: l.reportedSettings(paths), Job: string(text),
	}
	if e := cmp.Or(l.saved, l.latest); e != nil {
		if confusion := (model.Confusion{Classes: e.Classes, Counts: e.Confusion}); confusion.IsWhole() {
			run.Confusion, run.EvaluatedAt = confusion, e.Step
		}
	}
	switch {
	case errors.Is(failure, ErrStopped) || errors.Is(failure, context.Canceled) || errors.Is(failure, context.DeadlineExceeded):
		run.Outcome = report.Interrupted
	case failure != nil:
		run.Outcome, run.Reason = report.Failed, paths.message(failure.Error())
	case l.modelStep != l.progress.Step && l.progress.Test != nil:
		run.Reason = fmt.Sprintf("The saved model is the best one, from step %s, with a test loss of %.4g.", humanize.Comma(l.modelStep), l.progress.Test.Loss)
	case l.outOfPatience():
		run.Reason = "The run stopped early, as its evaluations no longer improved."
	}
	var page bytes.Buffer
	if err := report.Write(&page, run); err != nil {
		return err
	}
	return l.dir.WriteReport(page.Bytes())
}

func (r *run) reportedPlugins() []report.Plugin {
	var plugins []report.Plugin
	for _, module := range r.plugins.modules {
		p := report.Plugin{Name: module.Name, SHA256: module.SHA256, Size: len(module.Wasm)}
		for _, name := range r.job.ComponentTypes() {
			if component, _ := r.plugins.registry.Find(name); component.Module == module.Module {
				p.Components = append(p.Components, name)
			}
		}
		plugins = append(plugins, p)
	}
	return plugins
}

func (l *loop) reportedSettings(paths shownPaths) []report.Setting {
	j, strategy := l.job, l.model.Strategy()
	split := func(s *data.Split) string {
		if s == nil {
			return "none"
		}
		return fmt.Sprintf("%s, %s rows", paths.message(s.Name), humanize.Comma(int64(s.Rows())))
	}
	rate := j.Optimizer.LearningRate
	optimizer := fmt.Sprintf("%s, learning rate %g", j.Optimizer.Type, rate.At(0))
	if rate.Type != "" {
		optimizer += " with " + rate.Type
	}
	batch := english.Plural(j.Train.BatchSize, "row", "")
	if j.Train.Accumulate > 1 {
		batch += fmt.Sprintf(", %d batches a step", j.Train.Accumulate)
	}
	settings := []report.Setting{{Name: "Training data", Value: split(l.train)}}
	if l.validation != nil {
		settings = append(settings, report.Setting{Name: "Validation data", Value: split(l.validation)})
	}
	return append(settings, []report.Setting{
		{Name: "Test data", Value: split(l.test)},
		{Name: "Loss", Value: j.Losses[0].Type},
		{Name: "Optimizer", Value: optimizer},
		{Name: "Batch", Value: batch},
		{Name: "Epochs", Value: fmt.Sprint(l.progress.Epochs)},
		{Name: "Precision", Value: j.Train.Precision},
		{Name: "Strategy", Value: fmt.Sprintf("%s, %s on %s", strategy.Name(), english.Plural(strategy.Replicas(), "replica", ""), l.device.Name())},
		{Name: "Seed", Value: fmt.Sprint(j.Train.Seed)},
	}...)
}
