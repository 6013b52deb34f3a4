package run

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/host/internal/report"
	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/format/checkpoint"
	"github.com/trainhost/trainhost/internal/job"
)

// publish completes the event file and writes the report of a run that ended with failure, or nil.
// A run that has its model is not failed for want of either.
func publish(dir *rundir.Dir, e *engine, s *splits, end ending, failure error, log notices) {
	oldPath := dir.Path
	if dir.Follow() {
		log.warn("%s was renamed while the run went on; its files are in %s", oldPath, dir.Path)
	}
	if err := end.recorder.Close(); err != nil {
		log.warn("the TensorBoard events in %s are incomplete: %v", dir.Path, files.Cause(err))
	}
	if failure != nil && !IsInterruption(failure) {
		// A full disk, which may be the failure itself, leaves a run that counts as unfinished.
		_ = dir.WriteFailure(FailureOf(failure, end.Step, newShownPaths(e.job, dir.Path).message(failure.Error())))
	}
	if err := writeReport(dir, e, s, end, failure); err != nil {
		log.warn("cannot write report.html in %s: %v", dir.Path, files.Cause(err))
	}
}

func writeReport(dir *rundir.Dir, e *engine, s *splits, end ending, failure error) error {
	text, err := dir.Root().ReadFile(files.RunJob)
	if err != nil {
		return err
	}
	paths := newShownPaths(e.job, dir.Path)
	text, err = job.ReplaceText(text, paths.value)
	if err != nil {
		return err
	}
	path, err := filepath.Abs(dir.Path)
	if err != nil {
		return err
	}
	run := report.Run{
		Name:     filepath.Base(path),
		Ended:    time.Now(),
		Step:     end.Step,
		Steps:    end.Steps,
		History:  end.recorder.History,
		Layers:   e.model.Layers(),
		Plugins:  reportedPlugins(e.job, e.platform.plugins),
		Settings: reportedSettings(e, s, end.Epochs, paths),
		Job:      string(text),
	}
	run.Outcome, run.Reason = reportedOutcome(end.Result, failure, paths)
	addConfusion(&run, e, end.evaluation)
	var page bytes.Buffer
	if err := report.Write(&page, run); err != nil {
		return err
	}
	return dir.WriteReport(page.Bytes())
}

func reportedOutcome(result Result, failure error, paths shownPaths) (outcome report.Outcome, reason string) {
	switch {
	case IsInterruption(failure):
		return report.Interrupted, ""
	case failure != nil:
		return report.Failed, paths.message(failure.Error())
	case result.ModelStep != result.Step && len(result.Test) > 0:
		first := result.Test[0]
		step := humanize.Comma(result.ModelStep)
		const best = "The saved model is the best one, from step %s, with a test %s of %.4g."
		return report.Finished, fmt.Sprintf(best, step, first.Name, first.Value)
	case result.StoppedEarly:
		return report.Finished, "The run stopped early, as its evaluations no longer improved."
	}
	return report.Finished, ""
}

func addConfusion(run *report.Run, e *engine, evaluation *checkpoint.Evaluation) {
	target := e.model.ConfusionTarget()
	if evaluation == nil || target == nil {
		return
	}
	confusion := model.Confusion{Classes: evaluation.Classes, Counts: evaluation.Confusion}
	if !confusion.IsWhole() {
		return
	}
	run.Confusion = confusion
	run.EvaluatedAt = evaluation.Step
	run.ClassName = target.ClassName
	if len(e.job.Losses) > 1 || target.Name != job.DefaultTarget {
		run.ConfusionTarget = target.Name
	}
}

func reportedPlugins(spec *job.Job, plugins *plugins) []report.Plugin {
	var reported []report.Plugin
	for _, module := range plugins.modules {
		p := report.Plugin{Name: module.Name, SHA256: module.SHA256, Size: len(module.Wasm)}
		for _, name := range spec.ComponentTypes() {
			component, _ := plugins.registry.Find(name)
			if component.Module == module.Module {
				p.Components = append(p.Components, name)
			}
		}
		reported = append(reported, p)
	}
	return reported
}

func reportedSettings(e *engine, s *splits, epochs int, paths shownPaths) []report.Setting {
	var settings []report.Setting
	add := func(name, value string) { settings = append(settings, report.Setting{Name: name, Value: value}) }
	if pretrained := e.job.Pretrained; pretrained != nil {
		from := pretrained.From
		if !pretrained.IsOnHub() {
			from = paths.path(from)
		}
		add("Pretrained model", from+", for "+pretrained.Task)
		if lora := pretrained.Lora; lora != nil {
			add("LoRA", fmt.Sprintf("rank %d, alpha %g, on %s", lora.Rank, lora.Alpha, strings.Join(lora.Targets, ", ")))
		}
	}
	add("Training data", describeSplit(s.train, paths))
	if s.validation != nil {
		add("Validation data", describeSplit(s.validation, paths))
	}
	add("Test data", describeSplit(s.test, paths))
	for _, loss := range e.job.Losses {
		if loss.Name == "" {
			add("Loss", loss.Type)
		} else {
			add("Loss "+loss.Name, describeLoss(loss))
		}
	}
	train, strategy := e.job.Train, e.model.Strategy()
	add("Optimizer", describeOptimizer(e.job.Optimizer.Type, e.job.Optimizer.LearningRate))
	for _, group := range e.job.Optimizer.Groups {
		if group.Type != "" && group.Type != e.job.Optimizer.Type {
			add("Optimizer of a group", describeOptimizer(group.Type, *group.LearningRate))
		}
	}
	if e.job.Method != nil {
		add("Method", e.job.Method.Type)
	}
	add("Batch", describeBatch(train))
	add("Epochs", fmt.Sprint(epochs))
	add("Precision", train.Precision)
	replicas := english.Plural(strategy.Replicas(), "replica", "")
	add("Strategy", fmt.Sprintf("%s, %s on %s", strategy.Name(), replicas, e.platform.device.Name()))
	add("Seed", fmt.Sprint(train.Seed))
	return settings
}

func describeSplit(split *data.Split, paths shownPaths) string {
	if split == nil {
		return "none"
	}
	return fmt.Sprintf("%s, %s rows", paths.message(split.Name), humanize.Comma(int64(split.Rows())))
}

// describeLoss is for one of several.
func describeLoss(loss job.Loss) string {
	text := fmt.Sprintf("%s of %v", loss.Type, loss.Output)
	if loss.Target != "" {
		text += " against " + loss.Target
	}
	text += fmt.Sprintf(", weight %g", loss.Weight)
	if loss.SampleWeight != "" {
		text += ", rows weighted by " + loss.SampleWeight
	}
	return text
}

func describeOptimizer(optimizer string, rate job.Schedule) string {
	text := fmt.Sprintf("%s, learning rate %g", optimizer, rate.At(0))
	if target, warms := rate.Options["warmup_target"].(float64); warms {
		text = fmt.Sprintf("%s, learning rate %g after a warmup,", optimizer, target)
	}
	if rate.Type != "" {
		text += " with " + rate.Type
	}
	return text
}

func describeBatch(train job.Train) string {
	text := english.Plural(train.BatchSize, "row", "")
	if train.Accumulate > 1 {
		text += fmt.Sprintf(", %d batches a step", train.Accumulate)
	}
	return text
}
