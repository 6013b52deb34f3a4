package gallery

import . "github.com/trainhost/trainhost/abi/guest"

func init() {
	for _, name := range []string{
		"ok_decoder", "sees_the_future", "forgotten_cache", "positions_from_zero", "classifies_padding", "headless", "wrong_prefix",
		"one_cache_name", "transposed_logits",
	} {
		classes := map[Task]string{CausalLM: "ForCausalLM", Classification: "ForClassification"}
		info := Info{ClassNames: classes, BasePrefix: "model"}
		if name == "wrong_prefix" {
			info.BasePrefix = "transformer"
		}
		RegisterArchitecture(name, decoder{mistake: name, NumLabels: 2}, info)
	}
	RegisterArchitecture("forgetful_exporter", forgetfulExporter{}, Info{ClassNames: map[Task]string{CausalLM: "ForCausalLM"}})
}

// decoder is one head of attention, with the mistake that it is registered under.
type decoder struct {
	NumLabels int `option:"num_labels"`
	mistake   string
}

func (d decoder) Forward(task Task, tokens Tokens) Tensor {
	const vocabulary, width = 4, 3
	positions := tokens.Positions
	if d.mistake == "positions_from_zero" {
		positions = Iota(tokens.IDs.Dim(1))
	}
	table := Weight("model.tokens.weight", Normal(0, 1), vocabulary, width)
	x := table.Gather(tokens.IDs).Add(Weight("model.positions.weight", Normal(0, 1), 8, width).Gather(positions))

	keys := x
	if d.mistake != "forgotten_cache" {
		keys = x.Cache("keys", 1)
	}
	if d.mistake == "one_cache_name" {
		x.Cache("keys", 1)
	}
	last := tokens.Positions.Reshape(-1, 1)
	if d.mistake == "sees_the_future" {
		last = last.Shift(1)
	}
	scores := Select(Iota(keys.Dim(1)).LessEqual(last), x.MatMulT(keys).Scale(0.3), Scalar(-1e9))
	x = x.Add(scores.Softmax(-1).MatMul(keys))

	switch {
	case task == Classification:
		return d.classify(x, tokens.Mask)
	case d.mistake == "transposed_logits":
		return x.MatMulT(table).Transpose(0, 2, 1)
	}
	return x.MatMulT(table)
}

func (d decoder) classify(x, mask Tensor) Tensor {
	if d.mistake != "classifies_padding" {
		x = x.FillMasked(mask, 0)
	}
	spec := VariableSpec{Shape: []int{d.NumLabels, x.Dim(2)}, Initializer: Normal(0, 1)}
	if d.mistake != "headless" {
		spec.Collections = []string{HeadCollection}
	}
	return x.Sum(1).MatMulT(CreateVariable("score.weight", spec).Read())
}

// forgetfulExporter leaves the positions out of its file for llama.cpp.
type forgetfulExporter struct{ decoder }

func (forgetfulExporter) GGUF(file GGUFFile) {
	file.Set("general.architecture", "gpt2")
	file.Add(GGUFTensor{Name: "token_embd.weight", Variable: "model.tokens.weight"})
}
