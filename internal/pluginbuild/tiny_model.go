package pluginbuild

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path/filepath"

	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/initializer"
	"github.com/trainhost/trainhost/internal/tensor"
)

// The model that a new architecture's job starts from. Each character is a token.
const (
	tinyCharacters = "0123456789+= "
	tinyEndToken   = "<end>"
	tinyVocabulary = len(tinyCharacters) + 1
	tinyWidth      = 32
	tinyLayers     = 2
	tinyPositions  = 32
)

type jsonObject = map[string]any

// writeTinyModel writes the folder model, as a hub would have it but with random weights, and texts.jsonl to train it on.
func writeTinyModel(dir, modelType string) error {
	config := jsonObject{
		"model_type": modelType, "vocab_size": tinyVocabulary, "hidden_size": tinyWidth, "num_hidden_layers": tinyLayers,
		"max_position_embeddings": tinyPositions, "eos_token_id": 0,
	}
	documents := map[string]jsonObject{
		"config.json": config, "tokenizer.json": tinyTokenizer(), "tokenizer_config.json": {"eos_token": tinyEndToken},
	}
	for name, document := range documents {
		var text bytes.Buffer
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		if err := encoder.Encode(document); err != nil {
			return err
		}
		if err := appendTo(filepath.Join(dir, "model", name), text.Bytes()); err != nil {
			return err
		}
	}
	weights, err := tinyWeights()
	if err != nil {
		return err
	}
	if err := safetensors.Write(filepath.Join(dir, "model", "model.safetensors"), weights); err != nil {
		return err
	}
	var texts []byte
	for i := range 100 {
		texts = fmt.Appendf(texts, "{\"text\": \"%d + %d = %d\"}\n", i/10, i%10, i/10+i%10)
	}
	return appendTo(filepath.Join(dir, "texts.jsonl"), texts)
}

func tinyTokenizer() jsonObject {
	vocabulary := map[string]int{tinyEndToken: 0}
	for i, character := range tinyCharacters {
		vocabulary[string(character)] = i + 1
	}
	end := jsonObject{
		"id": 0, "content": tinyEndToken, "special": true, "normalized": false, "single_word": false, "lstrip": false, "rstrip": false,
	}
	return jsonObject{
		"version": "1.0", "added_tokens": []jsonObject{end}, "decoder": jsonObject{"type": "Fuse"},
		"model": jsonObject{"type": "BPE", "vocab": vocabulary, "merges": []string{}},
	}
}

func tinyWeights() (map[string]*tensor.Tensor, error) {
	rows := map[string]int{"model.embed_tokens.weight": tinyVocabulary, "model.embed_positions.weight": tinyPositions}
	for layer := range tinyLayers {
		for _, part := range []string{"q_proj", "k_proj", "v_proj"} {
			rows[fmt.Sprintf("model.layers.%d.%s.weight", layer, part)] = tinyWidth
		}
	}
	weights := map[string]*tensor.Tensor{}
	for name, count := range rows {
		of := tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{count, tinyWidth}}
		weight, err := initializer.Generate(initializer.Spec{Type: "glorot_normal"}, of, 0, name)
		if err != nil {
			return nil, err
		}
		weights[name] = weight
	}
	return weights, nil
}
