package host_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tinymodel"
	"github.com/trainhost/trainhost/internal/test/tokenizertest"
)

var sentences = []string{
	"the cat sat on the mat", "hello world", "a good film", "it was a bad film and that is that", "yes",
	"the dog is good", "no, the cat is bad for you", "hello hello",
}

// jsonLines writes a row for each sentence.
func jsonLines(t *testing.T, row func(i int, sentence string) map[string]any) string {
	var lines strings.Builder
	for i, sentence := range sentences {
		must(t, json.NewEncoder(&lines).Encode(row(i, sentence)))
	}
	return textFile(t, "rows.jsonl", lines.String())
}

func plainTexts(t *testing.T) string {
	return jsonLines(t, func(_ int, sentence string) map[string]any { return map[string]any{"text": sentence} })
}

func labelledTexts(t *testing.T, labels ...any) string {
	return jsonLines(t, func(i int, sentence string) map[string]any {
		return map[string]any{"text": sentence, "label": labels[i%len(labels)]}
	})
}

func tuningJob(t *testing.T, model, source string, sets ...string) *host.Job {
	text := fmt.Sprintf("{pretrained: {from: %q}, optimizer: {type: adam, learning_rate: 0.01}, train: {batch_size: 3, steps: 5}}", model)
	return parseJob(t, text, source, sets...)
}

func tune(t *testing.T, model, source string, sets ...string) host.Result {
	t.Helper()
	return finish(t, t.TempDir(), tuningJob(t, model, source, sets...))
}

func expectClose(t *testing.T, what string, got, want []float64) {
	t.Helper()
	isClose := func(a, b float64) bool { return math.Abs(a-b) <= 2e-4*(1+math.Abs(b)) }
	if len(want) == 0 || !slices.EqualFunc(got, want, isClose) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestFineTuningGivesTheSameLossesHoweverItIsSpread(t *testing.T) {
	model, rows := tinymodel.Llama().Write(t), plainTexts(t)
	for _, lora := range []string{"pretrained.lora=false", "pretrained.lora={rank: 2}"} {
		sets := []string{lora, "data.shuffle=false", "train={batch_size: 4, steps: 3}", "optimizer={type: sgd, learning_rate: 0.3}"}
		with := func(more ...string) *host.Job { return tuningJob(t, model, rows, slices.Concat(sets, more)...) }
		want := loggedLosses(t, finish(t, t.TempDir(), with()).Dir)
		if want[2] >= want[0] {
			t.Errorf("with %s the first batch's loss goes from %v to %v", lora, want[0], want[2])
		}
		for _, spread := range [][]string{
			{"strategy={type: central_storage, replicas: 5}"}, {"train.batch_size=2", "train.accumulate=2"},
		} {
			expectClose(t, fmt.Sprint(lora, spread), loggedLosses(t, finish(t, t.TempDir(), with(spread...)).Dir), want)
		}
		onRanks := finishOnRanks(t, 2, t.TempDir(), with("strategy={type: multi_worker}"))
		expectClose(t, lora+" on ranks", loggedLosses(t, onRanks.Dir), want)
	}
}

func TestALoraRunStoresOnlyWhatTrainsAndResumesExactly(t *testing.T) {
	tiny := tinymodel.Llama()
	model, rows := tiny.Write(t), plainTexts(t)
	sets := []string{"pretrained.lora={rank: 2, dropout: 0.2, targets: [q_proj]}", "method=sam", "optimizer.use_ema=true"}
	unbroken, dir := tune(t, model, rows, sets...), t.TempDir()
	_, _, err := resume(t, dir, tuningJob(t, model, rows, sets...), 2)
	expectError(t, err, host.ErrStopped.Error())
	if stored := readFile(t, checkpointsOf(dir)[0], ""); strings.Contains(string(stored), "embed_tokens") {
		t.Error("a checkpoint holds frozen weights")
	}

	tiny.Weights["model.norm.weight"].Set(0, 7)
	_, _, err = resume(t, dir, tuningJob(t, tiny.Write(t), rows, sets...), 0)
	expectError(t, err, "have changed: their SHA-256 is")
	_, _, err = resume(t, dir, tuningJob(t, model, rows, append(sets, "pretrained.lora.rank=3")...), 0)
	expectError(t, err, "pretrained.lora.rank was 2 and is now 3")

	moved := copyOf(t, model)
	must(t, os.Remove(filepath.Join(moved, "tokenizer.json"))) // the run has its own
	finish(t, dir, tuningJob(t, moved, rows, sets...))
	expectSameRun(t, dir, unbroken.Dir)
	want := []string{"global_step"}
	for layer := range 2 {
		module := fmt.Sprintf("model.layers.%d.self_attn.q_proj", layer)
		want = append(want, module+".lora_A.weight", module+".lora_B.weight")
	}
	if got := slices.Sorted(maps.Keys(readTensors(t, dir, modelFile))); !slices.Equal(got, want) {
		t.Errorf("the saved model has %v", got)
	}

	reopened := evaluateRun(t, unbroken, rows)
	expectClose(t, "eval", []float64{reopened.Loss, reopened.Perplexity}, []float64{unbroken.Test.Loss, math.Exp(unbroken.Test.Loss)})
	must(t, os.RemoveAll(model))
	_, err = host.Open(t.Context(), unbroken.Dir, host.OpenOptions{})
	wantJobError(t, err, model)
}

func TestAFullyTunedRunNeedsItsSourceNoMore(t *testing.T) {
	model, rows := tinymodel.Llama().Write(t), plainTexts(t)
	run := tune(t, model, rows, "train.steps=1")
	must(t, os.RemoveAll(model))
	run = finish(t, run.Dir, loadJob(t, host.RunJobFile(run.Dir), host.Set("train.steps=2")))
	expectClose(t, "eval", []float64{evaluateRun(t, run, rows).Loss}, []float64{run.Test.Loss})
	_, err := openRun(t, run).PredictFile(t.Context(), rows, filepath.Join(t.TempDir(), "y.csv"))
	wantJobError(t, err, "trainhost generate")
}

func TestAClassifierKeepsItsHeadOnlyForItsOwnClasses(t *testing.T) {
	tiny := tinymodel.DistilBERT("bad", "good")
	model := tiny.Write(t)
	for _, c := range []struct {
		labels    []any
		classes   []string
		keepsHead bool
	}{
		{[]any{1, 0}, []string{"bad", "good"}, true},
		{[]any{"good", "bad"}, []string{"bad", "good"}, true},
		{[]any{"ham", "spam"}, []string{"ham", "spam"}, false},
		{[]any{0, 1, 2}, []string{"0", "1", "2"}, false},
	} {
		run, log, err := resume(t, t.TempDir(), tuningJob(t, model, labelledTexts(t, c.labels...), "train.steps=0", "pretrained.lora=true"), 0)
		must(t, err)
		saved := readTensors(t, run.Dir, modelFile)
		isKept := func(name string) bool { return slices.Equal(saved[name].Data, tiny.Weights[name].Data) }
		if isKept("classifier.weight") != c.keepsHead || strings.Contains(log, "new head") == c.keepsHead || !isKept("pre_classifier.weight") {
			t.Errorf("labels %v: the head is kept: %v; the log is\n%s", c.labels, isKept("classifier.weight"), log)
		}
		if got := openRun(t, run).Outputs()[0].Classes; !slices.Equal(got, c.classes) {
			t.Errorf("labels %v: the classes are %v", c.labels, got)
		}
	}
}

func TestWithoutAJobAPretrainedModelLearnsItsRows(t *testing.T) {
	rows := labelledTexts(t, "cat", "dog")
	job := loadJob(t, "", host.SetValue("--pretrained", "pretrained.from", tinymodel.DistilBERT().Write(t)),
		host.SetValue("--data", "data.train", rows), host.Set("optimizer.learning_rate=0.02"), host.Set("train.steps=30"))
	run, log, err := resume(t, t.TempDir(), job, 0)
	must(t, err)
	if !strings.Contains(log, "the task is classification") || !strings.Contains(log, "LoRA of rank 16") {
		t.Errorf("the log does not say what was chosen:\n%s", log)
	}
	for i, row := range predictCSV(t, openRun(t, run), rows) {
		if want := []string{"cat", "dog"}[i%2]; !slices.Contains(row, want) {
			t.Errorf("row %d is %v, and not of the class %s", i, row, want)
		}
	}
}

func TestWeightsLoadUnderTheNamesAndTypesThatCheckpointsUse(t *testing.T) {
	tiny, rows := tinymodel.DistilBERT("a", "b"), labelledTexts(t, 0, 1)
	for name, value := range tiny.Weights {
		tiny.Weights[name] = value.Cast(tensor.BFloat16).Cast(tensor.Float32)
	}
	want := tune(t, tiny.Write(t), rows, "train.steps=1")
	respell := strings.NewReplacer("distilbert.", "", "LayerNorm.weight", "LayerNorm.gamma", "LayerNorm.bias", "LayerNorm.beta")
	renamed := map[string]*tensor.Tensor{}
	for name, value := range tiny.Weights {
		renamed[respell.Replace(name)] = value.Cast(tensor.BFloat16)
	}
	tiny.Weights = renamed
	expectSameRun(t, tune(t, tiny.Write(t), rows, "train.steps=1").Dir, want.Dir)
}

func TestAChatWithToolsGetsTheirTemplateAlsoFromTheRunAndItsExport(t *testing.T) {
	tiny := tinymodel.Llama()
	tiny.Files["chat_template.jinja"] = []byte(tokenizertest.ChatTemplate)
	model := tiny.Write(t)
	folder := filepath.Join(model, "additional_chat_templates")
	must(t, os.Mkdir(folder, 0o777))
	must(t, os.WriteFile(filepath.Join(folder, "tool_use.jinja"), []byte(`{{ raise_exception('with a ' + tools[0].name) }}`), 0o666))
	const messages = `"messages": [{"role": "user", "content": "hello"}, {"role": "assistant", "content": "yes"}]`
	withTools := textFile(t, "tools.jsonl", `{"tools": [{"name": "hammer"}], `+messages+"}")

	run := openRun(t, tune(t, model, textFile(t, "rows.jsonl", "{"+messages+"}"), "train.steps=0"))
	_, err := run.Evaluate(t.Context(), withTools)
	expectError(t, err, "with a hammer")
	exported := filepath.Join(t.TempDir(), "exported")
	must(t, run.Export(t.Context(), exported, host.ExportOptions{Format: "hf"}))
	expectRefused(t, tuningJob(t, exported, withTools), "with a hammer")
}

func TestAPretrainedModelThatCannotBeRightIsRefused(t *testing.T) {
	model, rows := tinymodel.Llama().Write(t), plainTexts(t)
	for set, want := range map[string]string{
		"pretrained.config={model_type: mamba}":                `the model_type "mamba" is not implemented`,
		"pretrained.config={hiden_size: 8}":                    `did you mean "hidden_size"`,
		"pretrained.config={hidden_act: laplace}":              `the activation "laplace" is not implemented`,
		"pretrained.config={num_hidden_layers: 3}":             "lack model.layers.2.",
		"pretrained.config={intermediate_size: 25}":            "has the shape [24, 16] and not [25, 16]",
		"pretrained.config={quantization_config: {bits: 4}}":   "quantized weights are not implemented",
		"pretrained.lora={targets: [q_prj]}":                   `did you mean "q_proj"`,
		"pretrained.lora={targets: [embed_tokens]}":            "no embedding or norm",
		"pretrained.sha256=" + strings.Repeat("a", 64):         "but the job expects aaaa",
		"pretrained.from=" + tinymodel.DistilBERT().Write(t):   "cannot do the task causal_lm",
		"pretrained.from=" + filepath.Join(model, "not-there"): "not-there",
	} {
		expectRefused(t, tuningJob(t, model, rows, set), want)
	}
	bloated := tinymodel.Llama()
	bloated.Files["generation_config.json"] = []byte("{}" + strings.Repeat(" ", 16<<20))
	expectRefused(t, tuningJob(t, bloated.Write(t), rows), "larger than the limit of 16 MiB")
	refusals := map[string]string{model: "outside", "hf:some/model": "cannot use the hub"}
	linked := filepath.Join(filepath.Dir(rows), "linked")
	must(t, os.Mkdir(linked, 0o777))
	if os.Symlink(filepath.Join(model, "config.json"), filepath.Join(linked, "config.json")) == nil { // not all users of Windows may
		refusals[linked] = "only relative links that stay there"
	}
	for from, want := range refusals {
		_, err := host.Train(t.Context(), tuningJob(t, from, rows), host.Options{Dir: t.TempDir(), Root: filepath.Dir(rows)})
		wantJobError(t, err, want)
	}
}
