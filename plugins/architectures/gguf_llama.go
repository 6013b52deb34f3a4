package architectures

import (
	"math"

	"github.com/trainhost/trainhost/abi/guest"
)

func (l llama) GGUF(file guest.GGUFFile) {
	l.gguf(newGGUFFile(file, "llama"), variant{qkvBias: l.AttentionBias, outputBias: l.AttentionBias, mlpBias: l.MLPBias})
}

func (q qwen2) GGUF(file guest.GGUFFile) {
	architecture := "qwen2"
	// llama.cpp's qwen2 has neither of these. Its llama has both, and takes the biases too.
	if H, _, D := q.heads(); H*D != q.Channels || q.ropeType() == "llama3" {
		architecture = "llama"
	}
	q.gguf(newGGUFFile(file, architecture), variant{qkvBias: true, windows: q.windows(q.Layers)})
}

func (q qwen3) GGUF(file guest.GGUFFile) {
	if q.AttentionBias {
		cannotExpress("attention_bias")
	}
	if q.ropeType() == "llama3" {
		cannotExpress("the rope_type llama3")
	}
	q.gguf(newGGUFFile(file, "qwen3"), variant{normsHeads: true, windows: q.windows(q.Layers)})
}

func (l llamaFamily) gguf(f ggufFile, kind variant) {
	l.Activation.mustBeAmong("silu", "swish")
	for _, window := range kind.windows {
		if window < l.MaxPositions {
			cannotExpress("a sliding window")
		}
	}
	H, G, D := l.heads()
	f.set("vocab_size", l.VocabSize)
	f.set("context_length", l.MaxPositions)
	f.set("embedding_length", l.Channels)
	f.set("feed_forward_length", l.Inner)
	f.set("block_count", l.Layers)
	f.set("attention.head_count", H)
	f.set("attention.head_count_kv", G)
	f.set("attention.key_length", D)
	f.set("attention.value_length", D)
	f.set("attention.layer_norm_rms_epsilon", l.Epsilon)
	l.ggufRotary(f, D)

	var queryRows, keyRows []int
	if f.architecture == "llama" {
		queryRows, keyRows = adjacentPairs(H, D), adjacentPairs(G, D)
	}
	model := root("model")
	f.add("token_embd", model.at("embed_tokens"), false)
	for layer := range l.Layers {
		name, block := ggufBlock(layer), model.at("layers").index(layer)
		f.add(name+"attn_norm", block.at("input_layernorm"), false)
		f.addRows(name+"attn_q", block.at("self_attn.q_proj"), kind.qkvBias, queryRows)
		f.addRows(name+"attn_k", block.at("self_attn.k_proj"), kind.qkvBias, keyRows)
		f.add(name+"attn_v", block.at("self_attn.v_proj"), kind.qkvBias)
		if kind.normsHeads {
			f.add(name+"attn_q_norm", block.at("self_attn.q_norm"), false)
			f.add(name+"attn_k_norm", block.at("self_attn.k_norm"), false)
		}
		f.add(name+"attn_output", block.at("self_attn.o_proj"), kind.outputBias)
		f.add(name+"ffn_norm", block.at("post_attention_layernorm"), false)
		f.add(name+"ffn_gate", block.at("mlp.gate_proj"), kind.mlpBias)
		f.add(name+"ffn_up", block.at("mlp.up_proj"), kind.mlpBias)
		f.add(name+"ffn_down", block.at("mlp.down_proj"), kind.mlpBias)
	}
	f.add("output_norm", model.at("norm"), false)
	l.ggufOutput(f)
}

// adjacentPairs puts channel i + D/2 of each head next to channel i, since llama.cpp's llama turns neighbours as a pair.
func adjacentPairs(heads, headSize int) []int {
	var rows []int
	for head := range heads {
		for i := range headSize / 2 {
			rows = append(rows, head*headSize+i, head*headSize+i+headSize/2)
		}
	}
	return rows
}

func (o rotaryOptions) ropeType() string {
	p := o.parameters()
	return orElse(p.Type, orElse(p.OlderType, "default"))
}

func (o rotaryOptions) ggufRotary(f ggufFile, headSize int) {
	p, frequencies := o.parameters(), o.frequencies(headSize)
	theta := orElse(p.Theta, o.Theta)
	f.set("rope.dimension_count", headSize)
	f.set("rope.freq_base", theta)
	switch kind := o.ropeType(); kind {
	case "default":
	case "linear":
		f.set("rope.scaling.type", "linear")
		f.set("rope.scaling.factor", *p.Factor)
	case "llama3":
		divisors := make([]float64, len(frequencies))
		for i, stretched := range frequencies {
			divisors[i] = math.Pow(theta, -float64(2*i)/float64(headSize)) / stretched
		}
		f.Add(guest.GGUFTensor{Name: "rope_freqs.weight", Values: divisors})
	default:
		cannotExpress("the rope_type %s", kind)
	}
}
