package stock_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/host/internal/plugin"
	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// twin is a tiny model for testdata/architectures/twins.py to make and run.
type twin struct {
	ModelType string  `json:"model_type"`
	Task      string  `json:"task"`
	Config    keys    `json:"config"`
	IDs       [][]int `json:"ids"`
	Types     [][]int `json:"types"`
	modules   []*modeltest.Module
}

// variedSettings go on top of each architecture's examples. Each is tried with every task.
func variedSettings() map[string][]keys {
	llama3 := keys{"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4, "rope_theta": 50}
	olderLlama3 := keys{"rope_type": "llama3", "factor": 4, "low_freq_factor": 1, "high_freq_factor": 4}
	olderLlama3["original_max_position_embeddings"] = 32
	varied := map[string][]keys{
		"gpt2": {
			{"n_inner": 5, "scale_attn_by_inverse_layer_idx": true, "tie_word_embeddings": false, "layer_norm_epsilon": 0.1, "pad_token_id": 1},
			{"scale_attn_weights": false, "embd_pdrop": 0.2, "attn_pdrop": 0.3, "num_attention_heads": 4, "num_hidden_layers": 1},
		},
		"llama": {
			{"tie_word_embeddings": true, "attention_bias": true, "pad_token_id": 4, "rope_theta": 30, "attention_dropout": 0.2},
			{"mlp_bias": true, "head_dim": nil, "num_key_value_heads": nil, "rms_norm_eps": 0.1, "rope_scaling": nil},
			{"num_key_value_heads": 1, "rope_scaling": keys{"type": "linear", "factor": 3}, "rope_theta": 20},
			{"head_dim": 12, "rope_parameters": llama3, "max_position_embeddings": 40},
			{"head_dim": 12, "rope_scaling": olderLlama3, "rope_theta": 60},
		},
		"qwen2": {{"use_sliding_window": true, "tie_word_embeddings": true}, {"use_sliding_window": true, "sliding_window": nil}},
		"qwen3": {{
			"use_sliding_window": true, "layer_types": []any{"sliding_attention", "full_attention"}, "attention_bias": true,
			"rope_parameters": keys{"rope_type": "default", "rope_theta": 15}, "rms_norm_eps": 0.1,
		}},
		"bert":       {{"layer_norm_eps": 0.1, "classifier_dropout": 0.3, "attention_probs_dropout_prob": 0.2, "pad_token_id": nil}},
		"roberta":    {{"pad_token_id": 4, "type_vocab_size": 1, "hidden_dropout_prob": 0.3}},
		"distilbert": {{"activation": "relu", "dropout": 0.3, "sinusoidal_pos_embds": true, "num_attention_heads": 4}},
		"gpt_neox": {
			{"rotary_pct": 0.5, "rotary_emb_base": 30, "use_parallel_residual": false, "hidden_dropout": 0.2, "attention_dropout": 0.3},
			{"rope_parameters": keys{"partial_rotary_factor": 1, "rope_theta": 20}, "attention_bias": false, "tie_word_embeddings": true},
		},
	}
	for _, name := range []string{
		"gelu_python", "gelu_fast", "gelu_accurate", "gelu_pytorch_tanh", "gelu_python_tanh", "quick_gelu", "relu2", "swish", "tanh",
	} {
		varied["bert"] = append(varied["bert"], keys{"hidden_act": name, "num_hidden_layers": 1})
	}
	return varied
}

func twinsOf(component plugin.Component, modules []*modeltest.Module) []twin {
	var twins []twin
	for _, varied := range append([]keys{nil}, variedSettings()[component.Name]...) {
		for _, task := range component.Tasks {
			c := twin{ModelType: component.Name, Task: task, Config: keys{}, IDs: someTexts.IDs, modules: modules}
			for _, option := range component.Options {
				if option.Example != nil {
					c.Config[option.Name] = option.Example
				}
			}
			maps.Copy(c.Config, varied)
			if component.Name == "bert" {
				c.Types = [][]int{{0, 0, 0, 1, 1, 1, 1}, {0, 0, 1}, {0}, {0, 0, 0, 0, 0}}
			}
			twins = append(twins, c)
		}
	}
	return twins
}

func TestArchitecturesAgainstTransformers(t *testing.T) {
	python := tooltest.NeedTorch(t)
	example := []*modeltest.Module{modeltest.Build(t, "../../../examples/plugins/gpt-neox")}
	registry := modeltest.Registry(t, example...)
	var twins []twin
	for _, name := range registry.Names(abi.KindArchitecture) {
		component, _ := registry.Find(name)
		twins = append(twins, twinsOf(component, example)...)
	}
	dir := t.TempDir()
	listing, err := json.Marshal(twins)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "twins.json"), listing, 0o600))
	python.Run(t, "testdata/architectures/twins.py", dir)
	for i, c := range twins {
		t.Run(fmt.Sprint(c.ModelType, "/", c.Task), func(t *testing.T) { c.check(t, filepath.Join(dir, strconv.Itoa(i))) })
	}
}

func (c twin) check(t *testing.T, dir string) {
	t.Log(c.Config)
	read := func(path string) tensors {
		content, err := safetensors.Read(filepath.Join(dir, path))
		must(t, err)
		return content
	}
	weights, wantLogits := read("weights/model.safetensors"), read("logits.safetensors")
	options := maps.Clone(c.Config)
	delete(options, "sinusoidal_pos_embds") // which only says how a weight started
	a := modeltest.NewArchitecture(t, architecture{
		ModelType: c.ModelType, Task: c.Task, Options: options, NoExamples: true, Device: "cpu", Modules: c.modules, Weights: weights,
	})
	batch := texts{IDs: c.IDs, Types: c.Types}
	near(t, "the logits", slices.Concat(a.Logits(batch)...), slices.Concat(batch.WithoutPadding(wantLogits["inference"])...), 1e-4)
	logits, gradients := a.Train(batch)
	near(t, "the logits in training", slices.Concat(logits...), slices.Concat(batch.WithoutPadding(wantLogits["training"])...), 1e-4)
	for name, want := range read("gradients/model.safetensors") {
		near(t, "the gradient of "+name, gradients[name], want.Float64s(), 5e-4)
	}
	checkFacts(t, a.Component, c.Task, filepath.Join(dir, "facts.json"))
}

// checkFacts compares an architecture's description with what transformers says of itself.
func checkFacts(t *testing.T, component plugin.Component, task, path string) {
	t.Helper()
	var facts struct {
		Class, Prefix string
		Defaults      keys
	}
	content, err := os.ReadFile(path)
	must(t, err)
	must(t, json.Unmarshal(content, &facts))
	if component.ClassNames[task] != facts.Class || component.BasePrefix != facts.Prefix {
		t.Errorf("the class is %s and the prefix %s, want %s and %s", component.ClassNames[task], component.BasePrefix, facts.Class, facts.Prefix)
	}
	for _, option := range component.Options {
		if want := facts.Defaults[option.Name]; want != nil && option.Default != want {
			t.Errorf("the default of %s is %v, want %v", option.Name, option.Default, want)
		}
	}
}
