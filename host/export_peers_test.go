package host_test

// Exports, held against the programs that they are for.

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tokenizertest"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// exportCase is what testdata/load_exports.py takes for a run.
type exportCase struct {
	Texts  []string `json:"texts"`
	Labels []int    `json:"labels,omitempty"`
	Source string   `json:"source"`
	Folder string   `json:"folder"`
	// Adapter is empty for a run without LoRA.
	Adapter string `json:"adapter,omitempty"`
	// Steps, if set, has the source trained by plain gradient descent on all texts, at Rate.
	Steps int     `json:"steps,omitempty"`
	Rate  float64 `json:"rate,omitempty"`
}

// loadExports returns the losses that transformers finds: of each step, of the trained source, of the folder, and of the adapter.
func loadExports(t *testing.T, python tooltest.Python, cases map[string]exportCase) (losses map[string][]float64) {
	text, err := json.Marshal(cases)
	must(t, err)
	must(t, json.Unmarshal(python.Run(t, "testdata/load_exports.py", textFile(t, "cases.json", string(text))), &losses))
	return losses
}

var llama3Rope = settings{
	"rope_type": "llama3", "factor": 8.5, "low_freq_factor": 1.5, "high_freq_factor": 4.5, "original_max_position_embeddings": 16,
}

func TestExportsAgainstTransformers(t *testing.T) {
	python := tooltest.NeedTorch(t)
	const causal, classes = abi.TaskCausalLM, abi.TaskClassification
	cases, want := map[string]exportCase{}, map[string][]float64{}
	for _, c := range []struct {
		modelType, savedAs, task, targets string
		config                            settings
	}{
		{"gpt2", causal, causal, "all-linear", nil},
		{"gpt2", causal, classes, "attn.c_proj, h.1.mlp.c_fc", nil},
		{"llama", causal, causal, "q_proj, lm_head", settings{"num_key_value_heads": 2, "rope_scaling": llama3Rope}},
		{"llama", causal, classes, "", settings{"tie_word_embeddings": true}},
		{"qwen2", causal, causal, "all-linear", settings{"num_key_value_heads": 2, "tie_word_embeddings": true}},
		{"qwen3", causal, classes, "all-linear", settings{"num_key_value_heads": 2, "head_dim": 4}},
		{"bert", classes, classes, "all-linear", nil},
		{"roberta", classes, classes, "all-linear", nil},
		{"distilbert", classes, classes, "q_lin", nil},
	} {
		name, rows, labels := c.modelType+" "+c.task, plainTexts(t), []int(nil)
		sets := []string{"train={steps: 2, batch_size: 8}", "pretrained.config={initializer_range: 1}"}
		if c.task == classes {
			rows, labels = labelledTexts(t, 0, 1, 2), []int{0, 1, 2, 0, 1, 2, 0, 1}
		}
		if c.targets != "" {
			sets = append(sets, fmt.Sprintf("pretrained.lora={rank: 2, alpha: 20, targets: [%s]}", c.targets))
		}
		tiny := tinyOf(t, c.modelType, c.savedAs, c.config)
		if c.modelType != "llama" && c.modelType != "qwen3" { // the others' model_type then chooses the tokenizer's class
			tiny.Files["tokenizer_config.json"] = []byte("{}")
		}
		if c.modelType == "roberta" {
			tiny.Files = tokenizertest.WordPiece()
		}
		source := tiny.Write(t)
		run := tune(t, source, rows, sets...)
		model := openRun(t, run)
		exported := exportCase{Texts: sentences, Labels: labels, Source: source}
		exported.Folder = exportTo(t, model, "hf", host.ExportOptions{Format: "hf"})
		want[name] = []float64{run.Test.Loss}
		if c.targets != "" {
			exported.Adapter = exportTo(t, model, "peft", host.ExportOptions{Format: "peft"})
			want[name] = append(want[name], run.Test.Loss)
		}
		cases[name] = exported
	}
	got := loadExports(t, python, cases)
	for name := range cases {
		expectClose(t, name, got[name], want[name])
	}
}

func TestAModelFromTheHubAgainstTransformers(t *testing.T) {
	python := tooltest.NeedTorch(t)
	const name, steps, rate = "distilbert/distilgpt2", 2, 0.001
	run := tune(t, "hf:"+name, plainTexts(t), "pretrained.config={attn_pdrop: 0, embd_pdrop: 0, resid_pdrop: 0}",
		fmt.Sprintf("optimizer={type: sgd, learning_rate: %v}", rate), fmt.Sprintf("train={batch_size: %d, steps: %d}", len(sentences), steps))
	folder := exportTo(t, openRun(t, run), "hf", host.ExportOptions{Format: "hf"})
	got := loadExports(t, python, map[string]exportCase{name: {Texts: sentences, Source: name, Folder: folder, Steps: steps, Rate: rate}})
	expectClose(t, "the losses", got[name], append(loggedLosses(t, run.Dir), run.Test.Loss, run.Test.Loss))
}

func TestGGUFAgainstLlamaCpp(t *testing.T) {
	program := tooltest.NeedLlamaCpp(t, "llama-debug")
	const prompt = "no, the cat is bad for you and the dog sat on a mat, but it was a good film"
	grouped := func(more settings) settings {
		more["num_key_value_heads"] = 2
		return more
	}
	for name, c := range map[string]struct {
		modelType, dtype string
		config           settings
	}{
		"gpt2":           {"gpt2", "", nil},
		"gpt2 untied":    {"gpt2", "float16", settings{"tie_word_embeddings": false, "n_inner": 40}},
		"llama 3":        {"llama", "", grouped(settings{"rope_scaling": llama3Rope, "rope_theta": 500.5, "tie_word_embeddings": true})},
		"llama biased":   {"llama", "", grouped(settings{"attention_bias": true, "mlp_bias": true, "head_dim": 16})},
		"llama linear":   {"llama", "bfloat16", settings{"rope_scaling": settings{"type": "linear", "factor": 2.5}}},
		"qwen2":          {"qwen2", "", grouped(settings{"tie_word_embeddings": true, "vocab_size": tokenizertest.Size + 5})},
		"qwen2 as llama": {"qwen2", "", grouped(settings{"head_dim": 4})},
		"qwen3":          {"qwen3", "", grouped(settings{"head_dim": 16, "rope_scaling": settings{"type": "linear", "factor": 2.5}})},
	} {
		t.Run(name, func(t *testing.T) {
			tiny := tinyOf(t, c.modelType, abi.TaskCausalLM, c.config)
			if name == "llama biased" {
				tiny.Files = tokenizertest.ByteFallback()
			}
			model := openRun(t, tune(t, tiny.Write(t), plainTexts(t), "pretrained.lora={rank: 2, alpha: 20}", "train={steps: 2, batch_size: 8}"))
			folder := exportTo(t, model, "hf", host.ExportOptions{Format: "hf"})
			words, err := host.OpenTokenizer(t.Context(), folder, host.Options{})
			must(t, err)
			ids, err := words.Encode(prompt)
			must(t, err)
			row := make([]int, len(ids))
			for i, id := range ids {
				row[i] = int(id)
			}
			options := maps.Clone(tiny.Config)
			delete(options, "model_type")
			delete(options, "architectures")
			all := modeltest.NewArchitecture(t, modeltest.ArchitectureConfig{
				ModelType: c.modelType, Task: abi.TaskCausalLM, Options: options, NoExamples: true, Weights: readTensors(t, folder, modelFile),
			}).Logits(modeltest.Texts{IDs: [][]int{row}})[0]
			want := all[len(all)-len(all)/len(row):]

			got := lastLogits(t, program, exportTo(t, model, "m.gguf", host.ExportOptions{DType: c.dtype}), prompt)
			// llama.cpp's GELU is a table of float16, whatever the file has.
			tolerance := map[string]float64{"": 1e-3, "float16": 1e-2, "bfloat16": 5e-2}[c.dtype] * slices.Max(want)
			if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) <= tolerance }) {
				t.Errorf("the %d logits start with %v, want %d that start with %v", len(got), got[:8], len(want), want[:8])
			}
		})
	}
}

// lastLogits returns what llama.cpp predicts after a prompt.
func lastLogits(t *testing.T, program, file, prompt string) []float64 {
	dir := t.TempDir()
	output, err := exec.CommandContext(t.Context(), program, "-m", file, "-p", prompt, "--save-logits", "--logits-output-dir", dir,
		"-t", "1", "-fa", "off", "-ctk", "f32", "-ctv", "f32").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	content, err := os.ReadFile(filepath.Join(dir, "llamacpp-m.bin"))
	must(t, err)
	return (&tensor.Tensor{DType: tensor.Float32, Shape: tensor.Shape{len(content) / 4}, Data: content}).Float64s()
}
