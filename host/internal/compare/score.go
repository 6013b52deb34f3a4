package compare

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/suggest"
)

const (
	testPrefix       = "test_"
	validationPrefix = "val_"
	testLoss         = "test_loss"
	// trainLoss is the loss of the training steps, smoothed as in a run's report.
	trainLoss = "train_loss"

	lowerIsBetter  = "min"
	higherIsBetter = "max"
)

// mainScores are those that a table shows unasked, and the ones that it falls back on, in that order.
var mainScores = []string{testLoss, "test_accuracy", "test_mae", "test_perplexity"}

// score is what a table is ranked by. The zero score ranks nothing.
type score struct{ name, mode string }

// badness is lower for a better value.
func (s score) badness(value float64) float64 {
	if s.mode == higherIsBetter {
		return -value
	}
	return value
}

// score is NaN unless the run has finished and has that score.
func (r *run) score(name string) float64 {
	if value, ok := r.scores[name]; ok {
		return value
	}
	return math.NaN()
}

// measures reports whether the run has that score, or a curve that leads to it.
func (r *run) measures(name string) bool {
	_, isScored := r.scores[name]
	return isScored || r.curves[name] != nil
}

func (r *run) hasLoss() bool { return r.settings.at("loss") != nil }

func baseName(name string) string {
	if name == trainLoss {
		return "loss"
	}
	if base, ok := strings.CutPrefix(name, testPrefix); ok {
		return base
	}
	return strings.TrimPrefix(name, validationPrefix)
}

// metric returns the settings of the job's metric of that name, or nil.
func (r *run) metric(name string) tree {
	metrics := r.settings.sub("metrics")
	for key := range metrics {
		if metrics.text(key, "name") == name {
			return metrics.sub(key)
		}
	}
	return nil
}

func (r *run) losses() (losses []tree) {
	loss := r.settings.sub("loss")
	if loss.at("type") != nil {
		return []tree{loss}
	}
	for _, key := range loss.keys() {
		losses = append(losses, loss.sub(key))
	}
	return losses
}

// modeOf is empty if the run does not say which way a score is better.
func (r *run) modeOf(name string) string {
	base := baseName(name)
	switch {
	case r.metric(base) == nil || slices.Contains(mainScores, testPrefix+base):
		return job.ModeOfScore(base)
	case r.conditions != nil && r.conditions.Modes[base] != "":
		return r.conditions.Modes[base]
	case r.settings.text("train", "early_stopping", "metric") == testPrefix+base:
		return r.settings.text("train", "early_stopping", "mode")
	}
	return ""
}

func scoreNames(runs []*run) []string {
	names := map[string]bool{}
	for _, r := range runs {
		for name := range r.curves {
			names[name] = true
		}
		for name := range r.scores {
			names[name] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// findScore looks up a score that the user has named in flag, with or without "test_". The mode is empty if no run knows it.
func findScore(flag, name string, runs []*run) (score, error) {
	names := scoreNames(runs)
	switch {
	case slices.Contains(names, name):
	case slices.Contains(names, testPrefix+name) || name == "loss":
		name = testPrefix + name
	case slices.ContainsFunc(runs, (*run).isFinished):
		for i := range names {
			if !strings.HasPrefix(name, testPrefix) {
				names[i] = strings.TrimPrefix(names[i], testPrefix)
			}
		}
		return score{}, fmt.Errorf("%s: no run has the score %.80q%s", flag, name, suggest.Choices(name, names))
	case !strings.HasPrefix(name, testPrefix) && !strings.HasPrefix(name, validationPrefix) && name != trainLoss:
		name = testPrefix + name // the runs may yet come to it
	}
	return score{name, modeAmong(runs, name)}, nil
}

func modeAmong(runs []*run, name string) string {
	base := baseName(name)
	for _, r := range runs {
		if mode := r.modeOf(name); (r.measures(name) || r.metric(base) != nil) && (mode == lowerIsBetter || mode == higherIsBetter) {
			return mode
		}
	}
	if slices.ContainsFunc(runs, func(r *run) bool { return r.metric(base) != nil }) {
		return ""
	}
	return job.ModeOfScore(base)
}

// askedScore returns the zero score if the options name none.
func askedScore(options Options, runs []*run) (score, error) {
	if options.By == "" && options.Mode == "" {
		return score{}, nil
	}
	s, err := findScore("--by", cmp.Or(options.By, "loss"), runs)
	if err != nil {
		return score{}, err
	}
	if s.mode = cmp.Or(options.Mode, s.mode); s.mode == "" {
		return score{}, fmt.Errorf("the runs do not say whether a higher or a lower %s is better; add --mode max or --mode min", s.name)
	}
	return s, nil
}

// usualScore chooses for runs that had the same test rows: the test loss, or where their losses differ in kind
// a score that means the same in all of them.
func usualScore(runs []*run) score {
	hasLoss := slices.ContainsFunc(runs, (*run).hasLoss)
	if runs[0].testRows == nil {
		if hasLoss {
			return score{trainLoss, lowerIsBetter}
		}
		return score{}
	}
	finished := filter(runs, (*run).isFinished)
	for _, name := range slices.Concat(mainScores, scoreNames(finished)) {
		isShared := !slices.ContainsFunc(finished, func(r *run) bool { return !r.measures(name) })
		mode := modeAmong(runs, name)
		if isShared && strings.HasPrefix(name, testPrefix) && mode != "" && meansTheSame(runs, name) {
			return score{name, mode}
		}
	}
	if hasLoss {
		return score{testLoss, lowerIsBetter}
	}
	return score{}
}

func meansTheSame(runs []*run, name string) bool {
	return !varies(runs, func(r *run) string { return r.kindOf(name) })
}

// kindOf is the same for runs whose scores of that name are computed alike.
func (r *run) kindOf(name string) string {
	base := baseName(name)
	var kind []any
	for _, loss := range r.losses() {
		switch {
		case base == "loss":
			kind = append(kind, r.kindOfLoss(loss, "name", "output"))
		case base == loss.text("host", "name")+"_loss":
			kind = append(kind, r.kindOfLoss(loss, "name", "output", "weight"))
		case loss.at("host", "ignore_label") != nil:
			kind = append(kind, loss.at("host", "ignore_label"))
		}
	}
	if metric := r.metric(base); metric != nil {
		kind = append(kind, metric.without("host"), metric.at("host", "target"), r.moduleOf(metric))
	}
	if base == "loss" && r.conditions != nil {
		for _, layer := range r.conditions.LayersWithLosses {
			kind = append(kind, r.settings.sub("model", layer).without("inputs", "trainable", "partitions"))
		}
	}
	if name == trainLoss {
		kind = append(kind, r.kindOfTraining())
	}
	if strings.HasPrefix(name, validationPrefix) {
		kind = append(kind, r.settings.at("data", "train"), r.encoding.heldOut)
	}
	return keyOf(kind)
}

// kindOfLoss leaves out the reduction, since an evaluation always takes the mean.
func (r *run) kindOfLoss(loss tree, ignoredHostKeys ...string) any {
	target := cmp.Or(loss.text("host", "target"), job.DefaultTarget)
	host := loss.sub("host").without(append(ignoredHostKeys, "target", "ignore_label", "weight")...)
	if weight := loss.at("host", "weight"); weight != nil && weight != any(1.0) && !slices.Contains(ignoredHostKeys, "weight") {
		host["weight"] = weight
	}
	ignored := loss.at("host", "ignore_label") // for which 0 is a value
	return []any{loss.without("host", "reduction"), host, target, ignored, r.encoding.units[target], r.moduleOf(loss)}
}

func (r *run) moduleOf(component tree) string {
	if r.conditions == nil {
		return ""
	}
	return r.conditions.Modules[component.text("type")]
}

// kindOfTraining is what the loss of a step depends on, and that of an evaluation does not.
func (r *run) kindOfTraining() (kind []any) {
	kind = append(kind, r.settings.at("data", "train"), r.pretrainedSum())
	for _, loss := range r.losses() {
		if loss.text("reduction") == "sum" {
			kind = append(kind, r.settings.at("train", "batch_size"))
		}
	}
	for _, name := range r.layers {
		layer := r.settings.sub("model", name)
		for _, key := range layer.keys() {
			if strings.HasSuffix(key, "_regularizer") {
				kind = append(kind, layer[key])
			}
		}
	}
	if !r.hasLoss() {
		kind = append(kind, r.settings.at("method"))
	}
	return kind
}
