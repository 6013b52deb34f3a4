package stock_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

type (
	architecture = modeltest.ArchitectureConfig
	texts        = modeltest.Texts
	keys         = map[string]any
)

// someTexts has ids 0 and 1, which pad BERT and RoBERTa, within a text and at the end of one.
var someTexts = texts{IDs: [][]int{{3, 0, 9, 1, 4, 4, 7}, {5, 2, 1}, {8}, {10, 6, 2, 7, 0}}}

// eachArchitecture runs a test for every task of every stock architecture.
func eachArchitecture(t *testing.T, test func(t *testing.T, c architecture)) {
	t.Helper()
	registry := modeltest.Registry(t)
	for _, name := range registry.Names(abi.KindArchitecture) {
		component, _ := registry.Find(name)
		for _, task := range component.Tasks {
			t.Run(name+"/"+task, func(t *testing.T) { test(t, architecture{ModelType: name, Task: task, Device: "cpu"}) })
		}
	}
}

func TestARowsLogitsDependOnNeitherPaddingNorOtherRows(t *testing.T) {
	eachArchitecture(t, func(t *testing.T, c architecture) {
		a := modeltest.NewArchitecture(t, c)
		together := a.Logits(texts{IDs: append(slices.Clone(someTexts.IDs), nil), Time: 12})
		for row, ids := range someTexts.IDs[:2] {
			near(t, fmt.Sprint("row ", row), together[row], a.Logits(texts{IDs: [][]int{ids}})[0], 1e-5)
		}
		near(t, "a row of nothing but padding", together[4], together[4], 0) // which NaN is not
	})
}

func TestTheCacheGivesWhatAWholePassGives(t *testing.T) {
	ids := someTexts.IDs[0]
	for name, options := range map[string]keys{"gpt2": nil, "llama": nil, "qwen2": {"use_sliding_window": true}, "qwen3": nil} {
		onDevices(t, name, func(t *testing.T, device string) {
			a := modeltest.NewArchitecture(t, architecture{ModelType: name, Task: abi.TaskCausalLM, Options: options, Device: device})
			// The prompt's padding is cached too, and then overwritten.
			got := a.Continue(texts{IDs: [][]int{ids[:4]}, Time: 6}, 0, 9)[0]
			got = append(got, a.Continue(texts{IDs: [][]int{ids[4:5]}}, 4, 9)[0]...)
			got = append(got, a.Continue(texts{IDs: [][]int{ids[5:]}}, 5, 9)[0]...)
			near(t, "the logits", got, a.Logits(texts{IDs: [][]int{ids}})[0], 1e-5)
			for _, v := range a.Strategy.Variables() {
				if isCache := strings.HasPrefix(v.Name, "cache:"); isCache != (v.Role == strategies.RoleCache) || isCache == v.Trainable {
					t.Errorf("%s has the role %s, and trainable is %v", v.Name, v.Role, v.Trainable)
				}
			}
		})
	}
}

func TestArchitecturesTrainOnAnEmptyShardAndInMixedPrecision(t *testing.T) {
	eachArchitecture(t, func(t *testing.T, c architecture) {
		a := modeltest.NewArchitecture(t, c)
		_, gradients := a.Train(texts{Time: 5})
		for name, gradient := range gradients {
			near(t, name+" on no rows", gradient, make([]float64, len(gradient)), 0)
		}
		if len(gradients) != len(a.Strategy.Variables()) {
			t.Errorf("%d of %d variables have a gradient", len(gradients), len(a.Strategy.Variables()))
		}
		c.Compute = tensor.Float16
		narrow, _ := modeltest.NewArchitecture(t, c).Train(someTexts)
		c.Compute, c.Device = tensor.Float32, "reference"
		wide, _ := modeltest.NewArchitecture(t, c).Train(someTexts)
		near(t, "the logits in float16", slices.Concat(narrow...), slices.Concat(wide...), 0.02)
	})
}

func TestOnlyAClassifiersNewVariablesAreInItsHead(t *testing.T) {
	eachArchitecture(t, func(t *testing.T, c architecture) {
		a := modeltest.NewArchitecture(t, c)
		must(t, a.Trace(someTexts))
		for _, v := range a.Strategy.Variables() {
			inBase := strings.HasPrefix(v.Name, a.Component.BasePrefix+".") && !strings.Contains(v.Name, ".pooler.")
			if want := !inBase && c.Task == abi.TaskClassification; slices.Contains(v.Collections, abi.HeadCollection) != want {
				t.Errorf("%s is in the collections %q", v.Name, v.Collections)
			}
		}
	})
}

func TestATextMayFillTheTableOfPositionsButNoMore(t *testing.T) {
	for _, name := range []string{"gpt2", "bert", "distilbert", "roberta"} {
		a := modeltest.NewArchitecture(t, architecture{ModelType: name, Task: abi.TaskClassification})
		limit := a.Component.MaxPositions(a.Options)
		a.Logits(texts{IDs: [][]int{slices.Repeat([]int{5}, limit)}})
		want := fmt.Sprintf("a row has %d tokens, but the model has positions for only %d; set data.max_length", limit+1, limit)
		if err := a.Trace(texts{IDs: [][]int{{5}}, Time: limit + 1}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", name, err, want)
		}
	}
}

func TestWhatAnArchitectureDoesNotImplementIsAnError(t *testing.T) {
	for _, c := range []struct {
		modelType string
		options   keys
		want      string
	}{
		{"gpt2", keys{"add_cross_attention": true}, "attention to an encoder is not implemented"},
		{"gpt2", keys{"activation_function": "prelu"}, `the activation "prelu" is not implemented; these are: gelu, `},
		{"gpt2", keys{"n_head": 3}, "8 channels cannot be divided among 3 heads"},
		{"llama", keys{"is_causal": false}, "a decoder with bidirectional attention is not implemented"},
		{"llama", keys{"rope_scaling": keys{"type": "dynamic", "factor": 2}}, `the rope_type "dynamic" is not implemented`},
		{"llama", keys{"rope_parameters": keys{"rope_type": "yarn", "factor": 2}}, `the rope_type "yarn" is not implemented`},
		{"llama", keys{"rope_parameters": keys{"rope_type": "llama3", "factor": 2}}, "llama3 needs low_freq_factor"},
		{"llama", keys{"partial_rotary_factor": 0.5}, "turning only a part of each head is not implemented"},
		{"llama", keys{"rope_parameters": keys{"partial_rotary_factor": 0.5}}, "partial_rotary_factor is 0.5"},
		{"llama", keys{"head_dim": 3}, "rotary embeddings need an even number"},
		{"llama", keys{"num_key_value_heads": 3}, "num_key_value_heads is 3, which does not divide"},
		{"qwen2", keys{"layer_types": []any{"full_attention"}}, "layer_types has 1 entries, but num_hidden_layers is 2"},
		{"qwen3", keys{"layer_types": []any{"full_attention", "linear_attention"}}, `"linear_attention" is not implemented`},
		{"qwen3", keys{"layer_types": []any{"full_attention", "sliding_attention"}}, "which needs use_sliding_window"},
		{"bert", keys{"position_embedding_type": "relative_key"}, `"relative_key" is not implemented`},
		{"bert", keys{"is_decoder": true}, "implemented only as an encoder"},
		{"distilbert", keys{"is_causal": true}, "implemented only as an encoder"},
		{"roberta", keys{"pad_token_id": nil}, "it counts positions from pad_token_id, which is not set"},
	} {
		a := modeltest.NewArchitecture(t, architecture{ModelType: c.modelType, Task: abi.TaskClassification, Options: c.options})
		if err := a.Trace(someTexts); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s with %v: got %v, want %s", c.modelType, c.options, err, c.want)
		}
	}
	const want = `architecture: bert (stock): it cannot do the task "causal_lm", only classification`
	if err := modeltest.NewArchitecture(t, architecture{ModelType: "bert", Task: abi.TaskCausalLM}).Trace(someTexts); fmt.Sprint(err) != want {
		t.Errorf("got %v, want %s", err, want)
	}
}
