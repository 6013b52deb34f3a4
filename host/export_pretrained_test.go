package host_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tinymodel"
	"github.com/trainhost/trainhost/internal/test/tokenizertest"
)

type settings = map[string]any

// tinyOf returns a random model of a stock architecture, as the class of that task would save it.
func tinyOf(t *testing.T, modelType, task string, changes settings) tinymodel.Model {
	tiny := tinymodel.Model{Files: tokenizertest.ByteLevel()}
	switch modelType {
	case "gpt2":
		tiny.Config = settings{"n_positions": tinymodel.Positions, "n_embd": 32, "n_layer": 2, "n_head": 2}
	case "distilbert":
		tiny.Config = settings{"max_position_embeddings": tinymodel.Positions, "dim": 16, "hidden_dim": 24, "n_layers": 1, "n_heads": 2}
	default:
		tiny.Config = settings{
			"max_position_embeddings": tinymodel.Positions, "hidden_size": 32, "intermediate_size": 24, "num_hidden_layers": 2,
			"num_attention_heads": 4,
		}
	}
	if strings.HasSuffix(modelType, "bert") {
		tiny.Files = tokenizertest.WordPiece()
	}
	tiny.Config["vocab_size"] = tokenizertest.Size
	maps.Copy(tiny.Config, changes)
	a := modeltest.NewArchitecture(t, modeltest.ArchitectureConfig{ModelType: modelType, Task: task, Options: tiny.Config, NoExamples: true})
	must(t, a.Trace(modeltest.Texts{IDs: [][]int{{5}}}))
	shapes := map[string]tensor.Shape{}
	for _, v := range a.Strategy.Variables() {
		shapes[v.Name] = v.Shape
	}
	tiny.Weights = tinymodel.Random(shapes)
	tiny.Config["model_type"] = modelType
	tiny.Config["architectures"] = []string{a.Component.ClassNames[task]}
	return tiny
}

// exportTo returns the path of a new export.
func exportTo(t *testing.T, model *host.Model, name string, options host.ExportOptions) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	must(t, model.Export(t.Context(), path, options))
	return path
}

// expectSettings compares keys of a JSON file, as they are spelled there.
func expectSettings(t *testing.T, dir, name string, want map[string]string) {
	t.Helper()
	var got map[string]json.RawMessage
	must(t, json.Unmarshal(readFile(t, dir, name), &got))
	for key, value := range want {
		if spelled := strings.Join(strings.Fields(string(got[key])), ""); spelled != value {
			t.Errorf("%s: %s is %s, want %s", name, key, spelled, value)
		}
	}
}

func TestAnExportedFolderIsTheModelThatWasTrained(t *testing.T) {
	texts, labelled := plainTexts(t), labelledTexts(t, "x", "y", "z")
	for name, c := range map[string]struct {
		tiny       tinymodel.Model
		rows, lora string
		config     map[string]string
	}{
		"all weights": {tinymodel.Llama(), texts, "false", map[string]string{"architectures": `["LlamaForCausalLM"]`, "dtype": `"float32"`}},
		"transposed":  {tinyOf(t, "gpt2", abi.TaskCausalLM, nil), texts, "{rank: 2, alpha: 20}", map[string]string{"initializer_range": "1.0"}},
		"new head": {tinymodel.Llama(), labelled, "{rank: 2, alpha: 20}", map[string]string{
			"architectures": `["LlamaForSequenceClassification"]`, "id2label": `{"0":"x","1":"y","2":"z"}`, "label2id": `{"x":0,"y":1,"z":2}`,
			"num_labels": "3", "problem_type": `"single_label_classification"`, "pad_token_id": "317",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			source := c.tiny.Write(t)
			run := tune(t, source, c.rows, "pretrained.lora="+c.lora, "pretrained.config={initializer_range: 1}", "train={steps: 2, batch_size: 8}")
			out := exportTo(t, openRun(t, run), "out", host.ExportOptions{Format: "hf"})
			must(t, os.RemoveAll(source))
			expectSettings(t, out, "config.json", c.config)
			again := tune(t, out, c.rows, "train={steps: 0, batch_size: 8}")
			expectClose(t, "the loss", []float64{again.Test.Loss}, []float64{run.Test.Loss})
			if first := loggedLosses(t, run.Dir)[0]; again.Test.Loss > 0.99*first {
				t.Errorf("the loss went only from %v to %v, which shows no training", first, again.Test.Loss)
			}
		})
	}
}

func TestAnAdapterNamesItsModulesAndNoPathOfThisMachine(t *testing.T) {
	source := tinyOf(t, "gpt2", abi.TaskClassification, nil).Write(t)
	run := tune(t, source, labelledTexts(t, 0, 1, 2), "pretrained.lora={rank: 2, targets: [attn.c_proj, h.1.mlp.c_fc]}", "train.steps=0")
	out := exportTo(t, openRun(t, run), "adapter", host.ExportOptions{Format: "peft"})
	expectSettings(t, out, "adapter_config.json", map[string]string{
		"target_modules": `["1.mlp.c_fc","attn.c_proj"]`, "modules_to_save": `["score"]`, "fan_in_fan_out": "true", "task_type": `"SEQ_CLS"`,
		"r": "2", "lora_alpha": "4", "base_model_name_or_path": `"./` + filepath.Base(source) + `"`,
	})
	expectSettings(t, out, "base_config.json", map[string]string{"num_labels": "3"})
	expectSettings(t, out, "tokenizer_config.json", map[string]string{"pad_token": `"<|endoftext|>"`})
	saved, exported := readTensors(t, run.Dir, modelFile), readTensors(t, out, "adapter_model.safetensors")
	delete(saved, "global_step")
	for name, value := range saved {
		if got := exported["base_model.model."+name]; got == nil || !bytes.Equal(got.Data, value.Data) || len(exported) != len(saved) {
			t.Errorf("%s is not among the adapter's %d tensors as it was trained", name, len(exported))
		}
	}
}

func TestAGGUFFileHasLlamaCppsLayoutsAndTheTokenizer(t *testing.T) {
	tiny := tinymodel.Llama()
	model := openRun(t, tune(t, tiny.Write(t), plainTexts(t), "train.steps=0"))
	// Each of the two heads of keys has four channels, of which the first and the third are a pair.
	keys, paired := tiny.Weights["model.layers.1.self_attn.k_proj.weight"], tensor.New(tensor.Float32, tensor.Shape{8, tinymodel.Width})
	for i, row := range []int{0, 2, 1, 3, 4, 6, 5, 7} {
		copy(paired.Rows(i, i+1).Data, keys.Rows(row, row+1).Data)
	}
	for _, dtype := range []tensor.DType{tensor.Float32, tensor.Float16, tensor.BFloat16} {
		file := readFile(t, exportTo(t, model, "model.GGUF", host.ExportOptions{DType: dtype.String()}), "")
		for what, part := range map[string][]byte{
			"the paired keys": paired.Cast(dtype).Data, "a norm in float32": tiny.Weights["model.norm.weight"].Data,
			"a name": []byte("blk.1.attn_k.weight"), "the template": []byte(tokenizertest.ChatTemplate),
		} {
			if !bytes.Contains(file, part) {
				t.Errorf("the file of %v lacks %s", dtype, what)
			}
		}
	}
}

func TestAnExportThatCannotBeRightIsRefused(t *testing.T) {
	tiny := tinymodel.Llama()
	tiny.Weights["model.layers.0.mlp.up_proj.weight"].Set(0, 1e5)
	run := tune(t, tiny.Write(t), plainTexts(t), "train.steps=0", "pretrained.config={hidden_act: relu}")
	language := openRun(t, run)
	classifier := openRun(t, tune(t, tinymodel.DistilBERT().Write(t), labelledTexts(t, 0, 1), "train.steps=0"))
	layers := openRun(t, finish(t, t.TempDir(), tinyJob(t, "train={steps: 0}")))
	cramped, _ := openWith(t, run.Dir, host.OpenOptions{Limits: host.Limits{JobMemory: 60_000}})
	dir := t.TempDir()
	for _, c := range []struct {
		model   *host.Model
		name    string
		options host.ExportOptions
		want    string
	}{
		{language, "m.onnx", host.ExportOptions{}, "--format hf -o FOLDER"},
		{classifier, "m", host.ExportOptions{}, "is not exported as ONNX"},
		{classifier, "m.gguf", host.ExportOptions{}, "GGUF is for language models"},
		{language, "m", host.ExportOptions{Format: "peft"}, "trained without LoRA"},
		{language, "m", host.ExportOptions{Format: "pfet"}, `did you mean "peft"`},
		{language, "m.gguf", host.ExportOptions{Format: "hf"}, "ends in .gguf"},
		{language, "m", host.ExportOptions{Format: "hf", BatchSize: 2}, "are for ONNX"},
		{language, "m", host.ExportOptions{Format: "hf", DType: "int32"}, "choose float32"},
		{language, "m", host.ExportOptions{Format: "hf", DType: "float16"}, "up_proj.weight holds 100000, which is too large for float16"},
		{cramped, "m", host.ExportOptions{Format: "hf"}, "raise --max-memory"},
		{layers, "m.gguf", host.ExportOptions{}, "has a list of layers"},
		{layers, "m", host.ExportOptions{Format: "hf"}, "has a list of layers"},
		{layers, "m.onnx", host.ExportOptions{DType: "float16"}, "an ONNX model is float32"},
	} {
		wantJobError(t, c.model.Export(t.Context(), filepath.Join(dir, c.name), c.options), c.want)
	}
	expectError(t, language.Export(t.Context(), filepath.Join(dir, "m.gguf"), host.ExportOptions{}), "with the activation relu")
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("the refusals left %v", left)
	}
}

func TestAnExportReplacesOnlyAnEarlierOne(t *testing.T) {
	cache := t.TempDir()
	t.Setenv("HF_HUB_CACHE", cache)
	tiny, rows, hf := tinymodel.Llama(), plainTexts(t), host.ExportOptions{Format: "hf"}
	stranger := tiny.Write(t)
	source := exportTo(t, openRun(t, tune(t, stranger, rows, "train.steps=0")), "source", hf)
	expectSettings(t, source, "generation_config.json", map[string]string{"eos_token_id": "317"})
	run := tune(t, source, rows, "train.steps=0", "pretrained.lora=true")
	model := openRun(t, run)
	for path, want := range map[string]string{
		source: "the model that the run started from", stranger: "is not a model that was exported", run.Dir: "is a run directory",
		filepath.Join(run.Dir, "checkpoints"): "files of the run", filepath.Join(cache, "a", "b"): "the hub's cache", rows: "not a folder",
		exportTo(t, model, "adapter", host.ExportOptions{Format: "peft"}): "no part of a model",
	} {
		wantJobError(t, model.Export(t.Context(), path, hf), want)
	}
	for path, want := range map[string]string{
		filepath.Join(source, modelFile): "the model that the run started from", filepath.Join(stranger, modelFile): "is not a GGUF file",
		filepath.Join(cache, "a.gguf"): "the hub's cache", rows: "which the run or this command reads",
	} {
		wantJobError(t, model.Export(t.Context(), path, host.ExportOptions{Format: "gguf"}), want)
	}
	must(t, model.Export(t.Context(), exportTo(t, model, "m.gguf", host.ExportOptions{}), host.ExportOptions{}))

	classifier := openRun(t, tune(t, tinymodel.DistilBERT().Write(t), labelledTexts(t, 0, 1), "train.steps=0"))
	out := exportTo(t, model, "out", hf)
	must(t, classifier.Export(t.Context(), out, hf))
	entries, err := os.ReadDir(out)
	must(t, err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	if want := []string{"config.json", modelFile, "tokenizer.json", "tokenizer_config.json"}; !slices.Equal(names, want) {
		t.Errorf("the replaced folder holds %v, want %v", names, want)
	}
}
