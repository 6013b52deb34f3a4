package host_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host"
)

// fraudTable has a rare class that comes first by name, and an amount to regress on.
func fraudTable(t *testing.T) string {
	return tableFile(t, "a,b,amount,label", 300, func(_ int, random *rand.Rand) string {
		a, b := random.NormFloat64(), random.NormFloat64()
		label := "ok"
		if a+random.NormFloat64() > 1 {
			label = "fraud"
		}
		return fmt.Sprintf("%.3f,%.3f,%.3f,%s", a, b, 100*b, label)
	})
}

func fraudJob(t *testing.T, source string, sets ...string) *host.Job {
	return jobOn(t, source, slices.Concat([]string{
		"model=[{type: dense, units: 2}]", "loss=softmax_cross_entropy", "optimizer={type: sgd, learning_rate: 0.3}",
		"metrics=[auc, f1]", "data.validation_split=0.3", "train={epochs: 6, batch_size: 43}",
	}, sets)...)
}

func TestEarlyStoppingByAUCNeedsNoModeAndResumes(t *testing.T) {
	t.Parallel()
	job := fraudJob(t, fraudTable(t), "train.early_stopping={metric: auc}", "strategy.replicas=3")
	unbroken, log, err := resume(t, t.TempDir(), job, 0)
	must(t, err)
	if !strings.Contains(log, `test_f1 is that of the class "fraud" (class_id: 0)`) || strings.Contains(log, "test_auc is that of") {
		t.Errorf("the log names the wrong classes:\n%s", log)
	}
	areas := loggedValues(t, unbroken, "test_auc")
	if float32(unbroken.Test.Metrics["auc"]) != float32(slices.Max(areas)) || slices.Max(areas) == slices.Min(areas) {
		t.Errorf("the saved model has %v, of %v", unbroken.Test.Metrics["auc"], areas)
	}
	again := evaluateRun(t, unbroken, "")
	for name, want := range unbroken.Test.Metrics {
		if again.Metrics[name] != want {
			t.Errorf("eval on one replica has the %s %v, but the run had %v", name, again.Metrics[name], want)
		}
	}
	dir := t.TempDir()
	if _, _, err := resume(t, dir, job, 12); err == nil {
		t.Fatal("the run did not stop")
	}
	finish(t, dir, loadJob(t, host.RunJobFile(dir)))
	expectSameRun(t, dir, unbroken.Dir)
}

func TestRanksTallyLikeOneReplica(t *testing.T) {
	t.Parallel()
	source := fraudTable(t)
	const untrained = "train={steps: 0, batch_size: 43}"
	want := finish(t, t.TempDir(), fraudJob(t, source, untrained)).Test.Metrics
	got := finishOnRanks(t, 3, t.TempDir(), fraudJob(t, source, untrained, "strategy={type: multi_worker, replicas: 2}")).Test.Metrics
	if got["auc"] != want["auc"] || got["f1"] != want["f1"] {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestEachOfSeveralOutputsHasItsOwnTally(t *testing.T) {
	t.Parallel()
	source := fraudTable(t)
	sets := []string{
		"model=[{type: dense, name: estimate, units: 1}, {type: dense, name: logit, units: 1, inputs: [input]}]",
		"loss=[{type: sigmoid_cross_entropy, host: {output: logit}}, {type: mse, host: {output: estimate, target: amount}}]",
		"data.standardize_labels=true",
	}
	result := finish(t, t.TempDir(), fraudJob(t, source, append(sets, "metrics=[f1, {type: mae, host: {target: amount}}, auc]")...))
	scores := result.Test.Metrics
	if !(scores["auc"] > 0.75 && scores["f1"] > 0.3 && scores["mae"] < 10) {
		t.Errorf("the metrics are %v", scores)
	}
	for _, metric := range []string{"auc", "f1"} {
		onAmount := fmt.Sprintf("metrics=[{type: %s, host: {output: estimate}}]", metric)
		expectRefused(t, fraudJob(t, source, append(sets, onAmount)...), "it needs classes, but the labels are quantities")
	}
}

func TestAnUndefinedAUCIsNullAndNeverTheBest(t *testing.T) {
	t.Parallel()
	honest := textFile(t, "honest.csv", "a,b,amount,label\n1,2,3,ok\n-1,0,1,ok\n")
	job := fraudJob(t, fraudTable(t), "data.validation_split=null", fmt.Sprintf("data.test=%q", honest), "train.early_stopping={metric: auc}")
	result, log, err := resume(t, t.TempDir(), job, 0)
	must(t, err)
	if !math.IsNaN(result.Test.Metrics["auc"]) || result.ModelStep != result.Step {
		t.Errorf("the model of step %d of %d has %v", result.ModelStep, result.Step, result.Test.Metrics)
	}
	if !strings.Contains(string(readFile(t, result.Dir, metricsFile)), `"test_auc": null`) {
		t.Error("metrics.jsonl has no null")
	}
	if !strings.Contains(log, "test_auc was undefined in every evaluation") {
		t.Errorf("the log is\n%s", log)
	}
}

func TestATallyThatCannotFitIsRefusedBeforeTraining(t *testing.T) {
	t.Parallel()
	source := tableFile(t, "a,label", 4000, func(row int, _ *rand.Rand) string { return fmt.Sprintf("%d,%d", row%7, row%2) })
	job := fraudJob(t, source, "model=[{type: dense, units: 5000}]")
	result, err := host.Train(t.Context(), job, host.Options{Dir: t.TempDir(), Limits: host.Limits{JobMemory: 100 << 20}})
	wantJobError(t, err, `metric "auc" needs`, "raise --max-memory")
	if result.Step > 0 {
		t.Errorf("it took %d steps", result.Step)
	}
}
