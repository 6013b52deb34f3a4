package compare

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/trainhost/trainhost/host/internal/report"
)

// With fewer evaluations than this, every run would reach a target at the same step, so the default is one for the training loss.
const fewestEvaluations = 3

// targetLeaders is how many of the leading rows reach the default target. One that all rows reach would not tell the good ones apart.
const targetLeaders = 3

// target is a value on a curve, for runs to reach.
type target struct {
	score
	value float64
}

func (t target) String() string {
	relation := "≤"
	if t.mode == higherIsBetter {
		relation = "≥"
	}
	return fmt.Sprintf("%s %s %v", t.name, relation, t.value)
}

// parseTarget returns nil for no text. The score is left to each table, unless the text names it.
func parseTarget(text string) (*target, error) {
	if text == "" {
		return nil, nil
	}
	cut := strings.LastIndex(text, "=")
	value, err := strconv.ParseFloat(strings.TrimSpace(text[cut+1:]), 64)
	if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
		return nil, fmt.Errorf("--target is a number, or a score and a number as in accuracy=0.9, not %.80q", text)
	}
	return &target{score{name: strings.TrimSpace(text[:max(cut, 0)])}, value}, nil
}

// curveOf returns the name of the curve that leads to a score. Runs that watch a validation split have their test scores only at the end.
func curveOf(name string, runs []*run) string {
	evaluated := filter(runs, func(r *run) bool { return r.measures(name) || r.hasValidation })
	if strings.HasPrefix(name, testPrefix) && len(evaluated) > 0 && evaluated[0].hasValidation &&
		!varies(evaluated, func(r *run) bool { return r.hasValidation }) {
		return validationPrefix + baseName(name)
	}
	return name
}

// curve returns nil for a score that the run did not follow while it trained.
func (r *run) curve(name string) []report.Point {
	switch {
	case name == trainLoss:
		return r.curves[name].Smoothed()
	case r.hasValidation && strings.HasPrefix(name, testPrefix):
		return nil
	}
	return r.curves[name].Points()
}

// chooseTarget takes the user's target, which may be nil. all is the runs of every table.
func (t *table) chooseTarget(wanted *target, all []*run) (err error) {
	s := t.score
	if wanted != nil && wanted.name != "" {
		if s, err = findScore("--target", wanted.name, all); err != nil {
			return err
		}
		if s.name == t.score.name {
			s = t.score
		}
		if s.mode == "" {
			return fmt.Errorf("--target: the runs do not say whether a higher or a lower %s is better; "+
				"rank by it, with --by and --mode", s.name)
		}
	}
	if t.isRest || len(t.ranked()) == 0 {
		return nil
	}
	runs := t.runs()
	s.name = curveOf(s.name, runs)
	if wanted != nil {
		t.target = &target{s, wanted.value}
		return nil
	}
	isFine := slices.ContainsFunc(runs, func(r *run) bool { return len(r.curve(s.name)) >= fewestEvaluations })
	if !isFine && runs[0].hasLoss() && meansTheSame(runs, trainLoss) {
		s = score{trainLoss, lowerIsBetter}
	}
	if meansTheSame(runs, s.name) {
		t.target = usualTarget(s, t.leaders(targetLeaders))
	}
	return nil
}

// usualTarget returns the best value, to three digits, that all seeds of the rows reach.
func usualTarget(s score, rows []*row) *target {
	var reached []float64
	for _, r := range rows {
		worst := math.Inf(-1)
		for _, member := range r.finished() {
			best := math.Inf(1)
			for _, p := range member.curve(s.name) {
				best = min(best, s.badness(p.Y))
			}
			worst = max(worst, best)
		}
		if !math.IsInf(worst, 0) {
			reached = append(reached, worst)
		}
	}
	if len(reached) == 0 {
		return nil
	}
	return &target{s, s.badness(roundUp(asLogged(slices.Max(reached)))) + 0} // which turns -0 into 0
}

// roundUp keeps three significant digits.
func roundUp(value float64) float64 {
	round := func(value float64) float64 {
		rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'e', 2, 64), 64)
		return rounded
	}
	if rounded := round(value); rounded >= value {
		return rounded
	}
	return round(round(value) + math.Pow(10, math.Floor(math.Log10(math.Abs(value)))-2))
}

// stepsOf returns the first step at which a run's curve is at the target or beyond. It is NaN if there is none.
func (t target) stepsOf(r *run) float64 {
	for _, p := range r.curve(t.name) {
		// The log holds float32s, in which an accuracy of 0.9 is a little less than that.
		if float32(t.badness(p.Y)) <= float32(t.badness(t.value)) {
			return math.Ceil(p.X)
		}
	}
	return math.NaN()
}

func (t target) secondsOf(r *run) float64 {
	steps := t.stepsOf(r)
	if math.IsNaN(steps) {
		return steps
	}
	return r.clock.SecondsAt(steps)
}

// markSharedTime finds the runs that trained while another did. Copies of one run begin at the same instant.
func markSharedTime(runs []*run) {
	timed := filter(runs, func(r *run) bool { return !r.clock.Began.IsZero() })
	slices.SortFunc(timed, func(a, b *run) int { return a.clock.Began.Compare(b.clock.Began) })
	var latest *run
	for _, r := range timed {
		if latest != nil && r.clock.Began.Before(latest.clock.Ended) && !r.clock.Began.Equal(latest.clock.Began) {
			r.sharedTime, latest.sharedTime = true, true
		}
		if latest = cmp.Or(latest, r); r.clock.Ended.After(latest.clock.Ended) {
			latest = r
		}
	}
}

// threads is empty where they are not known.
func (r *run) threads() []int {
	if r.conditions == nil {
		return nil
	}
	return r.conditions.Threads
}
