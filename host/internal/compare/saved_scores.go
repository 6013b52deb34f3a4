package compare

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"strconv"
	"strings"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/host/internal/report"
	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/format/checkpoint"
	"github.com/trainhost/trainhost/internal/format/safetensors"
)

// readMetrics reads the curves and, of a finished run, the scores of the saved model. last may be nil.
//
// Those are the last evaluation's, unless early stopping kept an earlier model. With a validation split, the test
// scores are logged once, under the last step, whichever step the model is from.
func (r *run) readMetrics(ctx context.Context, last *checkpoint.State) error {
	var recorded *checkpoint.Evaluation
	if last != nil && last.End != nil {
		recorded = last.End.Test
	}
	keptStep, err := r.keptStep(recorded)
	if err != nil {
		return err
	}
	r.curves = map[string]*report.Curve{}
	saved := map[string]float64{}
	endsEvaluated := false
	err = r.eachRecord(ctx, func(record report.Record) {
		if record.Step != r.step && keptStep < 0 && len(saved) > 0 {
			clear(saved)
		}
		r.step, endsEvaluated = record.Step, record.Evaluated
		for _, scalar := range record.Scalars {
			name, isScore := scoreName(scalar.Tag, record.Evaluated)
			if !isScore {
				continue
			}
			r.addToCurve(name, record.Step, float64(scalar.Value))
			isFinalTest := r.hasValidation && strings.HasPrefix(name, testPrefix)
			if record.Evaluated && (keptStep < 0 || record.Step == keptStep || isFinalTest) {
				saved[name] = float64(scalar.Value)
			}
		}
	})
	if err != nil {
		return err
	}
	if r.isFinished() && r.isBeingExtended(last, endsEvaluated) {
		r.state = rundir.StateUnfinished
	}
	if !r.isFinished() {
		return nil
	}
	// A log that was cut short ends with the scores of an earlier model.
	if end := r.finalStep(last); end > r.step {
		r.step, r.isLogCut = end, true
		if keptStep < 0 {
			clear(saved)
		}
	}
	r.setScores(saved, recorded, keptStep)
	return nil
}

// finalStep is a step that a finished run is known to have reached, or 0.
func (r *run) finalStep(last *checkpoint.State) int64 {
	if last != nil {
		return last.Step
	}
	step, _ := r.stepOfModel() // the log is then all there is
	return step
}

func (r *run) eachRecord(ctx context.Context, visit func(report.Record)) error {
	path := r.path(files.RunMetrics)
	file, err := files.OpenRegular(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, files.Cause(err))
	}
	defer file.Close()
	if err := report.ReadMetrics(ctx, file, visit); err != nil {
		return fmt.Errorf("%s is damaged: %w; restore the file, or leave the run out", path, err)
	}
	return nil
}

func scoreName(field string, isEvaluation bool) (name string, isScore bool) {
	if !isEvaluation {
		return trainLoss, field == "loss"
	}
	return field, strings.HasPrefix(field, testPrefix) || strings.HasPrefix(field, validationPrefix)
}

func (r *run) addToCurve(name string, step int64, value float64) {
	curve := r.curves[name]
	if curve == nil {
		curve = &report.Curve{Name: name}
		r.curves[name] = curve
		r.hasValidation = r.hasValidation || strings.HasPrefix(name, validationPrefix)
	}
	curve.Add(step, value)
}

// keptStep returns the step of the model that early stopping saved, or -1 where the saved model is the last.
func (r *run) keptStep(recorded *checkpoint.Evaluation) (int64, error) {
	switch {
	case !r.isFinished() || r.settings.at("train", "early_stopping", "keep_best") != true:
		return -1, nil
	case recorded != nil:
		return recorded.Step, nil
	}
	return r.stepOfModel()
}

func (r *run) stepOfModel() (int64, error) {
	weights, err := safetensors.OpenSet(r.path(files.RunModel))
	if err != nil {
		return 0, err
	}
	defer weights.Close()
	if t, err := weights.Type(model.StepName); err != nil || t.Shape.Size() != 1 {
		return 0, fmt.Errorf("%s does not say which step it is from, so no run has written it; restore the run's own file", weights.Path())
	}
	step, err := weights.Read(model.StepName)
	if err != nil {
		return 0, err
	}
	return int64(step.At(0)), nil
}

// isBeingExtended reports whether a resume has gone on from a finished run, whose old model stays until the new one replaces it.
func (r *run) isBeingExtended(last *checkpoint.State, endsEvaluated bool) bool {
	switch {
	case last == nil:
		return false
	case last.End == nil:
		return true
	}
	hasMovedOn := r.step > last.Step || (last.End.Test != nil && !endsEvaluated)
	return hasMovedOn && last.Job != string(r.jobText)
}

// setScores prefers the checkpoint's record of the saved model where the log cannot be sure: two evaluations can share
// a step, and a torn last line takes the test scores with it.
func (r *run) setScores(logged map[string]float64, recorded *checkpoint.Evaluation, keptStep int64) {
	r.scores, r.modelStep = logged, r.step
	if keptStep >= 0 {
		r.modelStep = keptStep
	}
	if recorded != nil {
		for name, value := range recorded.Scores {
			_, isLogged := logged[name]
			if (keptStep >= 0 && isLogged) || (!isLogged && !math.IsNaN(float64(value))) {
				r.scores[name] = float64(value)
			}
		}
	}
	for _, p := range r.curves[trainLoss].Smoothed() {
		if p.X <= float64(r.modelStep) && !r.isLogCut {
			r.scores[trainLoss] = p.Y
		}
	}
	for name, value := range r.scores {
		r.scores[name] = asLogged(value)
	}
}

// asLogged returns the number that metrics.jsonl has for a value: the shortest that gives its float32, or NaN for null.
func asLogged(value float64) float64 {
	if !(math.Abs(value) <= math.MaxFloat32) {
		return math.NaN()
	}
	short, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', -1, 32), 64)
	return short
}
