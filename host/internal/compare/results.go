package compare

import (
	"cmp"
	"math"
	"slices"
)

// Result is one run. host.ComparedRun documents the fields.
type Result struct {
	Run                            string
	Status                         string
	TestLoss                       *float64
	Scores                         map[string]float64
	Table                          int
	Rank                           *int
	RankedBy                       string
	Settings                       map[string]any
	Seed, Steps                    int64
	ModelStep                      *int64
	Seconds                        *float64
	Threads                        []int
	Target                         string
	StepsToTarget, SecondsToTarget *float64
}

// Results returns the runs table by table, and within one by their own scores. Those without a score come last.
func (c *Comparison) Results() (results []Result) {
	for i, t := range c.tables {
		start := len(results)
		for _, r := range t.rows {
			for _, member := range slices.Concat(r.runs, r.repeats) {
				result := t.result(r, member, c.columns)
				result.Table = i + 1
				results = append(results, result)
			}
		}
		badness := func(r Result) float64 {
			if value, ok := r.Scores[t.score.name]; ok && !t.isRest {
				return t.score.badness(value)
			}
			return math.Inf(1)
		}
		slices.SortStableFunc(results[start:], func(a, b Result) int { return cmp.Compare(badness(a), badness(b)) })
	}
	return results
}

func (t *table) result(r *row, member *run, columns []column) Result {
	result := Result{
		Run:      member.dir,
		Status:   string(member.state),
		TestLoss: optional(member.score(testLoss)),
		Scores:   map[string]float64{},
		Settings: map[string]any{},
		Seed:     member.seed,
		Steps:    member.step,
		Seconds:  optional(asLogged(member.clock.SecondsAt(float64(member.step)))),
		Threads:  member.threads(),
	}
	for name, value := range member.scores {
		if !math.IsNaN(value) {
			result.Scores[name] = value
		}
	}
	for _, c := range columns {
		value := c.value(r)
		if _, isMap := value.(tree); isMap {
			value = brief(value)
		}
		result.Settings[c.name] = value
	}
	if !t.isRest {
		result.RankedBy = t.score.name
	}
	if member.isFinished() {
		result.ModelStep = &member.modelStep
		if r.rank > 0 {
			result.Rank = &r.rank
		}
	}
	if t.target != nil {
		result.Target = t.target.String()
		result.StepsToTarget = optional(t.target.stepsOf(member))
		result.SecondsToTarget = optional(asLogged(t.target.secondsOf(member)))
	}
	return result
}

func optional(value float64) *float64 {
	if math.IsNaN(value) {
		return nil
	}
	return &value
}
