package run

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/pjrt"
	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/pluginbuild"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/cudatest"
	"github.com/trainhost/trainhost/internal/test/tinymodel"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

const root = "../../.."

// trainForH100 runs a job on XLA's CPU library, and compiles each program that it needs for the card as well.
// It returns the instructions of them all.
func trainForH100(t *testing.T, card *pjrt.H100, path string, sets ...string) []cudatest.Instruction {
	t.Helper()
	overrides := []job.Override{job.Set("strategy.device=pjrt")}
	for _, set := range sets {
		overrides = append(overrides, job.Set(set))
	}
	spec, err := job.Load(path, overrides...)
	tooltest.Check(t, err)
	watcher := &cudatest.Device{Card: card}
	env := Environment{Logger: zap.NewNop(), PJRTLibrary: tooltest.PJRT(t), Limits: Limits{PrepareTime: time.Hour, PluginTime: time.Minute}}
	env.watchPJRT = func(device devices.Device) devices.Device {
		watcher.Device = device
		return watcher
	}
	_, err = Train(t.Context(), spec, Options{Environment: env, Dir: t.TempDir()})
	tooltest.Check(t, err)
	if len(watcher.Instructions) == 0 {
		t.Fatal("nothing was compiled")
	}
	return watcher.Instructions
}

func requireOps(t *testing.T, instructions []cudatest.Instruction, prefixes ...string) {
	t.Helper()
	for _, prefix := range prefixes {
		if !slices.ContainsFunc(instructions, func(i cudatest.Instruction) bool { return strings.HasPrefix(i.String(), prefix) }) {
			t.Errorf("no program has %s", prefix)
		}
	}
}

func TestH100CompilesTheReferenceCases(t *testing.T) {
	card := cudatest.Open(t)
	few := map[string]string{ // each with an op that it must have
		"bn-mixed-bfloat16": "__cudnn$convForward(bf16", "core-dense-sgd-mirrored": "all-reduce", "dist-embedding-sgd": "scatter",
	}
	paths, err := filepath.Glob(root + "/testdata/reference/cases/*/job.yaml")
	tooltest.Check(t, err)
	for _, path := range paths {
		dir := filepath.Dir(path)
		wanted, isAmongFew := few[filepath.Base(dir)]
		delete(few, filepath.Base(dir))
		if !isAmongFew && !cudatest.Everything() {
			continue
		}
		t.Run(filepath.Base(dir), func(t *testing.T) {
			requireOps(t, trainForH100(t, card, path, "data.test="+filepath.Join(dir, "data.safetensors")), wanted)
		})
	}
	if len(few) > 0 {
		t.Errorf("these cases are gone: %v", few)
	}
}

func TestH100CompilesAShardedOptimizer(t *testing.T) {
	card := cudatest.Open(t)
	// The first has sums over a variable, and the second a sparse update of each replica's own rows.
	for _, name := range []string{"rule-lamb-mirrored", "dist-embedding-adagrad"} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(root, "testdata/reference/cases", name, "job.yaml")
			requireOps(t, trainForH100(t, card, path, "strategy.replicas=2", "strategy.shard_optimizer=true"), "reduce-scatter", "all-gather")
		})
	}
}

func writeFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	tooltest.Check(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

const forwardAttention, backwardAttention = "__cudnn$fmhaSoftmax(", "__cudnn$fmhaSoftmaxBackward("

func TestH100CompilesLoRA(t *testing.T) {
	card := cudatest.Open(t)
	llama := tinymodel.Llama()
	llama.Config["num_attention_heads"], llama.Config["num_key_value_heads"] = 2, 1 // for heads of 8
	rows := writeFile(t, "rows.jsonl", strings.Repeat(fmt.Sprintf("{\"text\": %q, \"label\": 0}\n{\"text\": %q, \"label\": 1}\n",
		strings.Repeat("the cat sat ", 20), strings.Repeat("a dog ", 10)), 2))
	train := func(t *testing.T, model tinymodel.Model, task, precision string) []cudatest.Instruction {
		text := fmt.Sprintf("{pretrained: {from: %q, task: %s, lora: {rank: 2}}, optimizer: adam, "+
			"data: {train: %q, text: text, max_length: 32}, train: {batch_size: 4, steps: 1, precision: %s}}",
			model.Write(t), task, rows, precision)
		return trainForH100(t, card, writeFile(t, "job.yaml", text))
	}
	t.Run("llama in bfloat16", func(t *testing.T) {
		requireOps(t, train(t, llama, "causal_lm", "mixed_bfloat16"), forwardAttention, backwardAttention)
	})
	if !cudatest.Everything() {
		return
	}
	t.Run("llama in float32", func(t *testing.T) { train(t, llama, "causal_lm", "float32") })
	t.Run("distilbert in bfloat16", func(t *testing.T) {
		// A classifier's last block has one query, which is not fused. So it needs two.
		bert := tinymodel.DistilBERT("0", "1")
		bert.Config["n_layers"] = 2
		for name, weight := range maps.Clone(bert.Weights) {
			bert.Weights[strings.Replace(name, "layer.0.", "layer.1.", 1)] = weight
		}
		requireOps(t, train(t, bert, "classification", "mixed_bfloat16"), "__cudnn$fmhaScaleBiasSoftmaxBackward(")
	})
}

func TestH100CompilesLargerJobs(t *testing.T) {
	card := cudatest.Open(t)
	if !cudatest.Everything() {
		t.Skip("TRAINHOST_TEST_CUDA_ALL is not true")
	}
	layers := filepath.Join(t.TempDir(), "layers.wasm")
	tooltest.Check(t, pluginbuild.Build(t.Context(), root+"/bench/layers", layers))
	var tokens strings.Builder
	ids := tensor.New(tensor.Int32, tensor.Shape{4, 512})
	tooltest.Check(t, safetensors.EncodeWithMetadata(&tokens, map[string]*tensor.Tensor{"x": ids, "y": ids}, nil))
	data := writeFile(t, "tokens.safetensors", tokens.String())
	gpt := []string{fmt.Sprintf("plugins=[%q]", layers), fmt.Sprintf("data={train: %q}", data)}
	stockAttention := []string{
		"model=[{type: multi_head_attention, num_heads: 2, key_dim: 16, use_causal_mask: true}, {type: flatten}, {type: dense, units: 3}]",
		"data={train: 'random:32x16:3'}",
	}
	const mixed = "train.precision=mixed_bfloat16"
	fused := []string{forwardAttention, backwardAttention}
	for _, c := range []struct {
		name, path string
		sets, ops  []string
	}{
		{"resnet20", "examples/resnet20.yaml", nil, []string{"__cudnn$convForward(f32"}},
		{"resnet20 in bfloat16", "examples/resnet20.yaml", []string{mixed}, []string{"__cudnn$convBackwardFilter(bf16"}},
		{"gpt", "bench/models/gpt.yaml", gpt, nil},
		{"gpt in bfloat16", "bench/models/gpt.yaml", slices.Concat(gpt, []string{mixed}), fused},
		{"stock attention", "examples/mlp.yaml", slices.Concat(stockAttention, []string{mixed}), fused},
	} {
		t.Run(c.name, func(t *testing.T) {
			sets := slices.Concat(c.sets, []string{"train.steps=1", "train.refit_statistics=false"})
			requireOps(t, trainForH100(t, card, filepath.Join(root, c.path), sets...), c.ops...)
		})
	}
}
