package host_test

import (
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/test/tinymodel"
)

// expectAttention checks that each of so many layers has a kernel for each pass.
func expectAttention(t *testing.T, job *host.Job, layers int) {
	t.Helper()
	explained, err := host.Explain(t.Context(), job, host.Options{})
	must(t, err)
	counts := map[string]int{}
	for _, kernel := range explained.Kernels {
		name, _, _ := strings.Cut(kernel.Name, "/")
		counts[name]++
	}
	if counts["attention"] != layers || counts["attention-grad"] != layers {
		t.Errorf("%d layers have the kernels %v", layers, counts)
	}
}

func TestTheStockAttentionRunsInBlocks(t *testing.T) {
	t.Parallel()
	const text = `
model:
  - {type: embedding, input_dim: 5, output_dim: 8, mask_zero: true}
  - {type: multi_head_attention, num_heads: 2, key_dim: 4, use_causal_mask: true, dropout: 0.2}
  - {type: multi_head_attention, num_heads: 2, key_dim: 4, value_dim: 6, sliding_window: 9, use_gate: true}
  - global_avg_pool1d
  - {type: dense, units: 5}
loss: softmax_cross_entropy
optimizer: {type: sgd, learning_rate: 0.5}
data: {train: "random:50:5"}
train: {batch_size: 3, steps: 3}`
	with := func(set string) *host.Job {
		job, err := host.ParseJob("job.yaml", []byte(text), host.Set(set))
		must(t, err)
		return job
	}
	expectAttention(t, with("train.precision=float32"), 2)
	expectAttention(t, with("train.precision=mixed_bfloat16"), 2)
	losses := func(device string) []float64 {
		return loggedLosses(t, finish(t, t.TempDir(), with("strategy.device="+device)).Dir)
	}
	expectClose(t, "the losses", losses("cpu"), losses("reference"))
}

func TestTheStockArchitecturesRunAttentionInBlocks(t *testing.T) {
	t.Parallel()
	llama := tinymodel.Llama().Write(t)
	expectAttention(t, tuningJob(t, llama, plainTexts(t), "pretrained.lora={rank: 2}"), 2)
	expectAttention(t, tuningJob(t, llama, plainTexts(t), "train.precision=mixed_float16"), 2)
	expectAttention(t, tuningJob(t, tinymodel.DistilBERT().Write(t), labelledTexts(t, "no", "yes"), "pretrained.lora=false"), 1)
}

func TestScoresThatAreNotStoredDoNotCountAgainstTheLimit(t *testing.T) {
	t.Parallel()
	const text = `
model:
  - {type: embedding, input_dim: 5, output_dim: 8}
  - {type: multi_head_attention, num_heads: 2, key_dim: 4, use_causal_mask: true, dropout: 0.2}
  - global_avg_pool1d
  - {type: dense, units: 5}
loss: softmax_cross_entropy
optimizer: sgd
data: {train: "random:8192:5"}
train: {batch_size: 1}`
	explain := func(device string) error {
		job, err := host.ParseJob("job.yaml", []byte(text), host.Set("strategy.device="+device))
		must(t, err)
		_, err = host.Explain(t.Context(), job, host.Options{Threads: 2, Limits: host.Limits{JobMemory: 200 << 20}})
		return err
	}
	must(t, explain("cpu"))
	expectError(t, explain("reference"), "the largest tensor is float32[1, 2, 8192, 8192]")
}
