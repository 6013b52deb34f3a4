package job

import (
	"maps"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/abi"
)

func withLosses(losses, metrics string, overrides ...Override) (*Job, error) {
	text := strings.Replace(small, "loss: mse", "loss: "+losses+"\nmetrics: ["+metrics+"]", 1)
	j, err := Parse("job.yaml", []byte(text), overrides...)
	if err != nil {
		return nil, err
	}
	more := maps.Clone(catalog)
	more["spread"] = Definition{Component: abi.Component{Name: "spread", Kind: abi.KindLoss, Inputs: []abi.Input{{Name: "predictions"}}}}
	more["error"] = Definition{Component: abi.Component{Name: "error", Kind: abi.KindMetric}}
	return j, j.Bind(more)
}

const threeLosses = "[{type: mse, host: {output: bn:mean, target: price, weight: 0.5}}, {type: mse, host: {sample_weight: w}}, spread]"

func TestLossesAndMetricsFindTheirOutputsAndTargets(t *testing.T) {
	j, err := withLosses(threeLosses, "error, {type: error, name: a, host: {target: price}}, "+
		"{type: error, name: b, host: {output: bn:mean}}, {type: error, name: c, host: {output: bn:y}}")
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, l := range j.Losses {
		got = append(got, strings.Join([]string{l.Name, l.Output.String(), l.Target, l.SampleWeight}, " "))
	}
	for _, m := range j.Metrics {
		got = append(got, strings.Join([]string{m.Name, m.Output.String(), m.Target}, " "))
	}
	equal(t, got, []string{
		"bn_mean bn:mean price ", "dense_1_mse dense_1 y w", "dense_1_spread dense_1  ",
		"error dense_1 y", "a bn:mean price", "b bn:mean price", "c bn y",
	})
	equal(t, j.Outputs(), []Ref{{"bn", "mean"}, {"dense_1", ""}})

	_, written, _ := strings.Cut(string(j.YAML("")), "loss:")
	written, _, _ = strings.Cut(written, "optimizer:")
	again, err := withLosses(written, "")
	if err != nil {
		t.Fatal(err)
	}
	j.Metrics = nil
	changes, _ := Compare(j, again)
	equal(t, changes, []Change(nil))
	again.Losses[0].Weight = 2
	changes, _ = Compare(j, again)
	equal(t, changes, []Change{{"loss.0.host.weight", "0.5", "2"}})
}

func TestALoneLossIsTheSameInAList(t *testing.T) {
	want := mustBind(t, small, Set("loss.reduction=sum")).YAML("")
	for _, path := range []string{"loss.reduction", "loss.0.reduction"} {
		j, err := withLosses("[{type: mse, host: {output: dense_1, weight: 1}}]", "", Set(path+"=sum"))
		if err != nil {
			t.Fatal(err)
		}
		equal(t, string(j.YAML("")), string(want))
	}
}

func TestMistakesInLossesAndMetrics(t *testing.T) {
	for _, c := range []struct{ losses, metrics, want string }{
		{"[]", "", "the job needs a loss"},
		{"{type: mse, host: {output: dense_2}}", "", `job.yaml:5: loss: output: the model has no layer "dense_2"; did you mean "dense_1"? ` +
			"The choices are bn, dense, dense_1"},
		{"{type: mse, host: {output: input}}", "", `the model has no layer "input"; the choices are bn, dense, dense_1`},
		{"{type: mse, host: {output: bn:variance}}", "", `"bn" has no output "variance"; the choices are mean, y`},
		{"{type: mse, target: x}", "", "loss: target goes under the key host, as in {type: mse, host: {target: ...}}"},
		{"{type: mse, host: {weight: -1}}", "", "at least 0"},
		{"{type: mse, host: {weight: 0}}", "", "every weight is 0"},
		{"{type: spread, host: {target: y}}", "", "spread takes no target"},
		{"[mse, mse]", "", `loss "dense_1_mse": an earlier loss has this name`},
		{"[mse, {type: mse, host: {name: test}}]", "", "its test_loss would pass for an evaluation's score"},
		{"mse", "{type: error, host: {output: head}}", `metric "error": output: the model has no layer "head"; the choices are`},
		{"{type: spread, host: {target: input}}", "", "spread takes no target"},
		{"mse", "{type: error, output: bn}", `metric "error": output goes under the key host`},
		{threeLosses, "{type: error, name: bn_mean_loss}", "an evaluation already reports test_bn_mean_loss"},
	} {
		if _, err := withLosses(c.losses, c.metrics); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("loss: %s, metrics: %s gave %v, want %s", c.losses, c.metrics, err, c.want)
		}
	}
}

func TestAnInputNeedsANameAfterItsColon(t *testing.T) {
	_, err := withLosses("mse", "", Set(`model.bn.inputs=["input:"]`))
	if err == nil || !strings.HasSuffix(err.Error(), `layer "bn": inputs: "input:" lacks a name after the colon`) {
		t.Errorf("got %v", err)
	}
}

func TestEarlyStoppingKnowsTheModeOfEachLossButNotOfAMetric(t *testing.T) {
	for metric, want := range map[string]string{
		"val_head_accuracy": "test_head_accuracy max", "interval_loss": "test_interval_loss min",
		"val_own_accuracy": "test_val_own_accuracy ", "hit_loss": "test_hit_loss ", "val_hit_loss": "test_hit_loss ",
	} {
		j, err := withLosses("mse", "{type: error, name: val_own_accuracy}, {type: error, name: hit_loss}",
			Set("train.early_stopping.metric="+metric))
		if err != nil {
			t.Fatal(err)
		}
		equal(t, j.Train.EarlyStopping.Metric+" "+j.Train.EarlyStopping.Mode, want)
	}
}
