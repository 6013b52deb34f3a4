package host_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/test/tinymodel"
)

func TestATiedCheckpointMayHoldItsHeadToo(t *testing.T) {
	const embeddings, head = "model.embed_tokens.weight", "lm_head.weight"
	tiny, rows := tinymodel.Llama(), plainTexts(t)
	sets := []string{"train.steps=1", "pretrained.lora={rank: 2, targets: [q_proj]}"}
	want := tune(t, tiny.Write(t), rows, sets...)

	tiny.Weights[head] = tiny.Weights[embeddings].Clone()
	both, log, err := resume(t, t.TempDir(), tuningJob(t, tiny.Write(t), rows, sets...), 0)
	must(t, err)
	expectSameRun(t, both.Dir, want.Dir)
	if strings.Contains(log, head) {
		t.Errorf("a copy of the embeddings is worth no notice:\n%s", log)
	}

	onlyHead := tinymodel.Llama()
	onlyHead.Weights[head] = onlyHead.Weights[embeddings]
	delete(onlyHead.Weights, embeddings)
	run := tune(t, onlyHead.Write(t), rows, sets...)
	expectSameRun(t, run.Dir, want.Dir)
	expectClose(t, "eval", []float64{evaluateRun(t, run, rows).Loss}, []float64{want.Test.Loss})
	expectRefused(t, tuningJob(t, onlyHead.Write(t), rows, "pretrained.config.tie_word_embeddings=false"), "lack "+embeddings)

	tiny.Weights[head].Set(tiny.Weights[head].Shape.Size()-1, 3)
	differing := tiny.Write(t)
	expectRefused(t, tuningJob(t, differing, rows, sets...), "differs from the embeddings")
	expectSameRun(t, tune(t, differing, rows, append(sets, "pretrained.config.tie_word_embeddings=true")...).Dir, want.Dir)
}

func TestAMistakeInFineTuningIsToldByItsCause(t *testing.T) {
	const thaw = "optimizer.groups=[{variables: [model.norm], trainable: true}]"
	rows := plainTexts(t)
	llamaWith := func(file, content string) string {
		tiny := tinymodel.Llama()
		tiny.Files[file] = []byte(content)
		return tiny.Write(t)
	}
	model, otherTokenizer := tinymodel.Llama().Write(t), llamaWith("tokenizer.json", `{"model": {"type": "Unigram"}}`)
	for want, c := range map[string]struct {
		model string
		sets  []string
	}{
		"--format hf":                  {model: tune(t, model, rows, "train.steps=0").Dir},
		"on rows with a label":         {model: tinymodel.DistilBERT().Write(t)},
		"line 2: invalid character":    {model: llamaWith("config.json", "{\n\"x\": oops}")},
		"it is cut short":              {model: llamaWith("generation_config.json", `{"eos_token_id":`)},
		"more text follows":            {model: llamaWith("generation_config.json", `{} {"eos_token_id": 2}`)},
		`"Unigram" is not implemented`: {model: otherTokenizer},
		`"t5" is not implemented`:      {otherTokenizer, []string{"pretrained.config.model_type=t5"}},
		"must be at most 1024":         {model, []string{"pretrained.config.num_hidden_layers=1000000"}},
		"has 268435456 channels":       {model, []string{"pretrained.config.head_dim=268435456"}},
		"a group cannot thaw":          {model, []string{"pretrained.lora=true", thaw}},
	} {
		expectRefused(t, tuningJob(t, c.model, rows, c.sets...), want)
	}
}

func TestTheReportSaysWhatWasFineTuned(t *testing.T) {
	model := tinymodel.Llama().Write(t)
	run := tune(t, model, plainTexts(t), "train.steps=1", "pretrained.lora={rank: 2}",
		"optimizer.learning_rate={type: cosine_decay, initial_learning_rate: 0.001, warmup_target: 0.02, warmup_steps: 2, decay_steps: 5}")
	expectInReport(t, run.Dir, ", for causal_lm", "rank 2, alpha 4, on all-linear", "partly", "learning rate 0.02 after a warmup")
	if strings.Contains(string(readFile(t, run.Dir, "report.html")), model) {
		t.Errorf("the report has the path %s", model)
	}
}

func TestOnlyAWholeRunOfAPretrainedModelOpens(t *testing.T) {
	tiny := tinymodel.Llama()
	tiny.Files["generation_config.json"] = []byte(`{"eos_token_id": 1.0}`)
	model := tiny.Write(t)
	open := func(dir string) error {
		_, err := host.Open(t.Context(), dir, host.OpenOptions{})
		return err
	}
	wantJobError(t, open(model), "--steps 0")
	wantJobError(t, open("hf:owner/name"), "--steps 0")

	run := tune(t, model, plainTexts(t), "train.steps=0", "pretrained.lora={targets: [q_proj, v_proj]}")
	edited := strings.Replace(string(readFile(t, run.Dir, "job.yaml")), ", v_proj", "", 1)
	must(t, os.WriteFile(host.RunJobFile(run.Dir), []byte(edited), 0o600))
	wantJobError(t, open(run.Dir), "v_proj.lora_A.weight")
	must(t, os.RemoveAll(filepath.Join(run.Dir, "pretrained-files")))
	wantJobError(t, open(run.Dir), "the copies that the run keeps")
}

func TestARefusalNamesTheMemoryThatIsNeededWithRecomputing(t *testing.T) {
	model := tinymodel.Llama().Write(t)
	rows := jsonLines(t, func(_ int, sentence string) map[string]any {
		return map[string]any{"text": strings.Repeat(sentence, 30)}
	})
	needed := func(recompute string) string {
		job := tuningJob(t, model, rows, "train.batch_size=8", "train.recompute="+recompute)
		_, err := host.Train(t.Context(), job, host.Options{Dir: t.TempDir(), Limits: host.Limits{JobMemory: 1 << 20}})
		expectError(t, err, "the job needs")
		return regexp.MustCompile(`needs [^,]*`).FindString(err.Error())
	}
	if chosen, always, never := needed("null"), needed("true"), needed("false"); chosen != always || chosen == never {
		t.Errorf("the job %s; with recomputing it %s, and without it %s", chosen, always, never)
	}
}
