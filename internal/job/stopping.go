package job

import (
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
}

var earlyStoppingSchema = schema{owner: "train: early_stopping", options: []abi.Option{
	{Name: "metric", Type: abi.TypeString, Default: "test_loss"},
	{Name: "mode", Type: abi.TypeString, Choices: []string{"min", "max"}},
	{Name: "patience", Type: abi.TypeInt, Min: new(1.0), Max: new(1e9)},
	{Name: "min_delta", Type: abi.TypeFloat, Default: 0, Min: new(0.0)},
	{Name: "keep_best", Type: abi.TypeBool, Default: true},
}}

func readEarlyStopping(n *node) (*EarlyStopping, error) {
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
	name, isValidation := strings.CutPrefix(e.Metric, "test_val_") // as metrics.jsonl and Keras call a validation score
	if isValidation && usualMode("test_"+name) != "" {
		e.Metric = "test_" + name
	}
	if e.Mode == "" {
		e.Mode = usualMode(e.Metric)
	}
	if e.Patience == 0 && !e.KeepBest {
		return nil, n.pos.Errorf("train: early_stopping does nothing without patience or keep_best")
	}
	return e, nil
}

// addEarlyStopping leaves out a mode that follows from the metric, so that an override of one changes both.
func (f fields) addEarlyStopping(e *EarlyStopping) fields {
	if e == nil {
		return f
	}
	settings := fields{}.add("metric", e.Metric)
	if e.Mode != usualMode(e.Metric) {
		settings = settings.add("mode", e.Mode)
	}
	return f.add("early_stopping", settings.addIfSet("patience", e.Patience).add("min_delta", e.MinDelta).add("keep_best", e.KeepBest))
}

// usualMode knows the scores that the host reports itself, for the whole model or for one loss. It is empty for others.
func usualMode(score string) string {
	switch {
	case strings.HasSuffix(score, "_loss"), strings.HasSuffix(score, "_mae"):
		return "min"
	case strings.HasSuffix(score, "_accuracy"):
		return "max"
	}
	return ""
}
