package architectures

import "github.com/trainhost/trainhost/abi/guest"

func (g gpt2) GGUF(file guest.GGUFFile) {
	g.Activation.mustBeAmong("gelu_new", "gelu_fast", "gelu_accurate", "gelu_pytorch_tanh", "gelu_python_tanh")
	if !g.ScaleScores || g.ScaleByLayer {
		cannotExpress("another scale of the attention scores")
	}
	f, layers := newGGUFFile(file, "gpt2"), orElse(g.LayersAlias, g.Layers)
	f.set("context_length", g.Positions)
	f.set("embedding_length", g.Channels)
	f.set("feed_forward_length", orElse(g.Inner, 4*g.Channels))
	f.set("block_count", layers)
	f.set("attention.head_count", orElse(g.HeadsAlias, g.Heads))
	f.set("attention.layer_norm_epsilon", g.Epsilon)

	// llama.cpp's weights are all [out, in].
	addConv1D := func(name string, m module) {
		f.Add(guest.GGUFTensor{Name: name + ".weight", Variable: m.at("weight").path, Transpose: true})
		f.Add(guest.GGUFTensor{Name: name + ".bias", Variable: m.at("bias").path})
	}
	model := root("transformer")
	f.add("token_embd", model.at("wte"), false)
	f.add("position_embd", model.at("wpe"), false)
	for layer := range layers {
		name, block := ggufBlock(layer), model.at("h").index(layer)
		f.add(name+"attn_norm", block.at("ln_1"), true)
		addConv1D(name+"attn_qkv", block.at("attn.c_attn"))
		addConv1D(name+"attn_output", block.at("attn.c_proj"))
		f.add(name+"ffn_norm", block.at("ln_2"), true)
		addConv1D(name+"ffn_up", block.at("mlp.c_fc"))
		addConv1D(name+"ffn_down", block.at("mlp.c_proj"))
	}
	f.add("output_norm", model.at("ln_f"), true)
	g.ggufOutput(f)
}
