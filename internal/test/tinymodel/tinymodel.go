// Package tinymodel writes the folders of tiny pretrained models with random weights, as transformers would save them.
package tinymodel

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tokenizertest"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// Width is that of every model, and Positions the most tokens in a row.
const Width, Positions = 16, 64

// Model is a folder in the making. A test may change any of it.
type Model struct {
	Config  map[string]any
	Weights map[string]*tensor.Tensor
	// Files holds the tokenizer's, and any others.
	Files map[string][]byte
}

// Random returns weights of those shapes. They are large enough for every one to matter, and those of norms lie around 1.
func Random(shapes map[string]tensor.Shape) map[string]*tensor.Tensor {
	random := rand.New(rand.NewPCG(1, 2))
	weights := map[string]*tensor.Tensor{}
	for _, name := range slices.Sorted(maps.Keys(shapes)) {
		mean := 0.0
		if strings.HasSuffix(strings.ToLower(name), "norm.weight") {
			mean = 1
		}
		weights[name] = tensor.New(tensor.Float32, shapes[name])
		for i := range shapes[name].Size() {
			weights[name].Set(i, mean+0.2*random.NormFloat64())
		}
	}
	return weights
}

// Llama has two blocks, grouped heads and tied embeddings, with tokenizertest.ByteLevel.
func Llama() Model {
	const inner, keyWidth = 24, Width / 2
	shapes := map[string]tensor.Shape{"model.embed_tokens.weight": {tokenizertest.Size, Width}, "model.norm.weight": {Width}}
	for layer := range 2 {
		for module, shape := range map[string]tensor.Shape{
			"input_layernorm": {Width}, "post_attention_layernorm": {Width},
			"self_attn.q_proj": {Width, Width}, "self_attn.k_proj": {keyWidth, Width},
			"self_attn.v_proj": {keyWidth, Width}, "self_attn.o_proj": {Width, Width},
			"mlp.gate_proj": {inner, Width}, "mlp.up_proj": {inner, Width}, "mlp.down_proj": {Width, inner},
		} {
			shapes[fmt.Sprintf("model.layers.%d.%s.weight", layer, module)] = shape
		}
	}
	config := map[string]any{
		"model_type": "llama", "architectures": []string{"LlamaForCausalLM"}, "vocab_size": tokenizertest.Size, "hidden_size": Width,
		"intermediate_size": inner, "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2,
		"max_position_embeddings": Positions, "tie_word_embeddings": true, "eos_token_id": tokenizertest.EndOfText,
	}
	return Model{Config: config, Weights: Random(shapes), Files: tokenizertest.ByteLevel()}
}

// Reciter is a Llama that follows each of the ids with the next one, and the last or any other token with the first.
// The ids all differ, and are at most Width.
func Reciter(ids ...int) Model {
	m := Llama()
	for name, weight := range m.Weights {
		m.Weights[name] = tensor.New(tensor.Float32, weight.Shape)
	}
	embeddings, head := m.Weights["model.embed_tokens.weight"], tensor.New(tensor.Float32, tensor.Shape{tokenizertest.Size, Width})
	for id := range tokenizertest.Size {
		next := (slices.Index(ids, id) + 1) % len(ids)
		embeddings.Set(id*Width+next, 1)
	}
	for place, id := range ids {
		m.Weights["model.norm.weight"].Set(place, 1)
		head.Set(id*Width+place, 100)
	}
	m.Weights["lm_head.weight"] = head
	m.Config["tie_word_embeddings"] = false
	return m
}

// DistilBERT has one block and no dropout, with tokenizertest.WordPiece. With labels it is a classifier of those.
func DistilBERT(labels ...string) Model {
	const inner, block = 24, "distilbert.transformer.layer.0."
	shapes := map[string]tensor.Shape{
		"distilbert.embeddings.word_embeddings.weight":     {tokenizertest.Size, Width},
		"distilbert.embeddings.position_embeddings.weight": {Positions, Width},
	}
	withBias := map[string]tensor.Shape{
		"distilbert.embeddings.LayerNorm": {Width}, block + "sa_layer_norm": {Width}, block + "output_layer_norm": {Width},
		block + "attention.q_lin": {Width, Width}, block + "attention.k_lin": {Width, Width},
		block + "attention.v_lin": {Width, Width}, block + "attention.out_lin": {Width, Width},
		block + "ffn.lin1": {inner, Width}, block + "ffn.lin2": {Width, inner},
	}
	config := map[string]any{
		"model_type": "distilbert", "architectures": []string{"DistilBertModel"}, "vocab_size": tokenizertest.Size, "dim": Width,
		"hidden_dim": inner, "n_layers": 1, "n_heads": 2, "max_position_embeddings": Positions, "pad_token_id": tokenizertest.Pad,
		"dropout": 0, "attention_dropout": 0, "seq_classif_dropout": 0,
	}
	if len(labels) > 0 {
		names := map[int]string{}
		maps.Insert(names, slices.All(labels))
		config["id2label"] = names
		config["architectures"] = []string{"DistilBertForSequenceClassification"}
		withBias["pre_classifier"] = tensor.Shape{Width, Width}
		withBias["classifier"] = tensor.Shape{len(labels), Width}
	}
	for module, shape := range withBias {
		shapes[module+".weight"] = shape
		shapes[module+".bias"] = shape[:1]
	}
	return Model{Config: config, Weights: Random(shapes), Files: tokenizertest.WordPiece()}
}

// Write returns a new folder with the model.
func (m Model) Write(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	config, err := json.Marshal(m.Config)
	tooltest.Check(t, err)
	var weights strings.Builder
	tooltest.Check(t, safetensors.EncodeWithMetadata(&weights, m.Weights, map[string]string{"format": "pt"}))
	tokenizertest.Write(t, dir, map[string][]byte{"config.json": config, "model.safetensors": []byte(weights.String())})
	tokenizertest.Write(t, dir, m.Files)
	return dir
}
