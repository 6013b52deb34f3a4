package job

import (
	"cmp"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/abi"
)

// EarlyStopping watches one score of the evaluations.
type EarlyStopping struct {
	// Metric is the score's name in metrics.jsonl, and Mode is "min" or "max".
	Metric, Mode string
	// Patience is how many evaluations in a row may fail to improve by more than MinDelta. 0 never stops.
	Patience int
	MinDelta float64
	// KeepBest makes the saved model that of the best evaluation.
	KeepBest bool
	Pos      Position

	// usualMode is the one that follows from Metric, or empty.
	usualMode string
}

var earlyStoppingSchema = schema{owner: "train: early_stopping", options: []abi.Option{
	{Name: "metric", Type: abi.TypeString, Default: "test_loss"},
	{Name: "mode", Type: abi.TypeString, Choices: []string{"min", "max"}},
	{Name: "patience", Type: abi.TypeInt, Min: new(1.0), Max: new(1e9)},
	{Name: "min_delta", Type: abi.TypeFloat, Default: 0, Min: new(0.0)},
	{Name: "keep_best", Type: abi.TypeBool, Default: true},
}}

func readEarlyStopping(n *node, metrics []Metric) (*EarlyStopping, error) {
	if n.isNull() {
		return nil, nil
	}
	options, err := earlyStoppingSchema.bindMap(n, n.pos)
	if err != nil {
		return nil, err
	}
	e := &EarlyStopping{
		Metric: "test_" + strings.TrimPrefix(valueOf[string](options, "metric"), "test_"), Mode: valueOf[string](options, "mode"),
		Patience: int(valueOf[int64](options, "patience")), MinDelta: valueOf[float64](options, "min_delta"),
		KeepBest: valueOf[bool](options, "keep_best"), Pos: n.pos,
	}
	score := strings.TrimPrefix(e.Metric, "test_")
	name, isValidation := strings.CutPrefix(score, "val_") // as metrics.jsonl and Keras call a validation score
	if isValidation && !hasMetric(metrics, score) && (usualMode(name, metrics) != "" || hasMetric(metrics, name)) {
		score = name
	}
	e.Metric = "test_" + score
	e.usualMode = usualMode(score, metrics)
	e.Mode = cmp.Or(e.Mode, e.usualMode)
	if e.Patience == 0 && !e.KeepBest {
		return nil, n.pos.Errorf("train: early_stopping does nothing without patience or keep_best")
	}
	return e, nil
}

var modeByBetter = map[string]string{"higher": "max", "lower": "min"}

// withModeOf returns the settings with the mode that the watched metric declares, unless they have one. Copies of a job may share e.
func (e *EarlyStopping) withModeOf(metrics []Metric) *EarlyStopping {
	if e == nil || e.usualMode != "" {
		return e
	}
	settled := *e
	for _, m := range metrics {
		if "test_"+m.Name == e.Metric {
			settled.usualMode = m.usualMode
		}
	}
	settled.Mode = cmp.Or(settled.Mode, settled.usualMode)
	return &settled
}

// addEarlyStopping leaves out a mode that follows from the metric, so that an override of one changes both.
func (f fields) addEarlyStopping(e *EarlyStopping) fields {
	if e == nil {
		return f
	}
	settings := fields{}.add("metric", e.Metric)
	if e.Mode != e.usualMode {
		settings = settings.add("mode", e.Mode)
	}
	return f.add("early_stopping", settings.addIfSet("patience", e.Patience).add("min_delta", e.MinDelta).add("keep_best", e.KeepBest))
}

func hasMetric(metrics []Metric, name string) bool {
	return slices.ContainsFunc(metrics, func(m Metric) bool { return m.Name == name })
}

var usualModes = map[string]string{"loss": "min", "accuracy": "max", "mae": "min", "perplexity": "min"}

// usualMode knows the scores that the host reports itself, for the whole model or for one loss. The ending of a metric's name says nothing.
func usualMode(score string, metrics []Metric) string {
	if hasMetric(metrics, score) {
		return usualModes[score]
	}
	return usualModes[score[strings.LastIndex(score, "_")+1:]]
}
