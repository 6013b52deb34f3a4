package architectures

import "github.com/trainhost/trainhost/abi/guest"

func init() {
	defaults := gpt2{
		Positions: 1024, Channels: 768, Layers: 12, Heads: 12, Activation: "gelu_new", Epsilon: 1e-5,
		EmbeddingDropout: 0.1, AttentionDropout: 0.1, ResidualDropout: 0.1, ScaleScores: true, decoder: newDecoder(50257, true),
	}
	guest.RegisterArchitecture("gpt2", defaults, guest.Info{
		Doc:        "GPT-2: a decoder with learned positions, and a layer norm before each attention and feed-forward network.",
		ClassNames: map[guest.Task]string{guest.CausalLM: "GPT2LMHeadModel", guest.Classification: "GPT2ForSequenceClassification"},
		BasePrefix: "transformer", PositionsOption: "n_positions",
	})
}

type gpt2 struct {
	Positions        int        `option:"n_positions" min:"1" example:"16" doc:"The most tokens in a row."`
	Channels         int        `option:"n_embd" min:"1" example:"8" doc:"The width of the model."`
	Layers           int        `option:"n_layer" min:"1" max:"1024" example:"2" doc:"The number of blocks."`
	Heads            int        `option:"n_head" min:"1" example:"2" doc:"The number of attention heads."`
	LayersAlias      *int       `option:"num_hidden_layers" min:"1" max:"1024" doc:"Overrides n_layer."`
	HeadsAlias       *int       `option:"num_attention_heads" min:"1" doc:"Overrides n_head."`
	Inner            *int       `option:"n_inner" min:"1" doc:"The width of the feed-forward networks. 4 n_embd unless set."`
	Activation       activation `option:"activation_function" doc:"The activation of the feed-forward networks."`
	Epsilon          float64    `option:"layer_norm_epsilon" above:"0" doc:"Added to the variance in each norm."`
	EmbeddingDropout float64    `option:"embd_pdrop" min:"0" below:"1" doc:"The dropout of the embeddings."`
	AttentionDropout float64    `option:"attn_pdrop" min:"0" below:"1" doc:"The dropout of the attention weights."`
	ResidualDropout  float64    `option:"resid_pdrop" min:"0" below:"1" doc:"The dropout of what a block adds."`
	ScaleScores      bool       `option:"scale_attn_weights" doc:"Whether to divide the attention scores by the root of a head's width."`
	ScaleByLayer     bool       `option:"scale_attn_by_inverse_layer_idx" doc:"Whether to divide them by the block's number too."`
	CrossAttention   bool       `option:"add_cross_attention" doc:"Must be false."`
	decoder
}

func (g gpt2) Forward(task guest.Task, tokens guest.Tokens) guest.Tensor {
	if g.CrossAttention {
		guest.Fail("add_cross_attention is true, but attention to an encoder is not implemented")
	}
	checkLength(tokens, g.Positions)
	model := root("transformer")
	wte := g.table(model.at("wte"), g.VocabSize, g.Channels)
	wpe := g.table(model.at("wpe"), g.Positions, g.Channels)

	x := dropout(wte.Gather(tokens.IDs).Add(wpe.Gather(tokens.Positions)), g.EmbeddingDropout) // [B, T, C]
	for layer := range orElse(g.LayersAlias, g.Layers) {
		block := model.at("h").index(layer)
		x = x.Add(wide(g.attention(block.at("attn"), layerNorm(block.at("ln_1"), x, g.Epsilon), tokens.Positions, layer)))
		x = x.Add(wide(g.feedForward(block.at("mlp"), layerNorm(block.at("ln_2"), x, g.Epsilon))))
	}
	return g.logits(task, tokens, layerNorm(model.at("ln_f"), x, g.Epsilon), wte)
}

// attention maps [B, T, C] to [B, T, C].
func (g gpt2) attention(m module, x, positions guest.Tensor, layer int) guest.Tensor {
	C, H := g.Channels, orElse(g.HeadsAlias, g.Heads)
	a := attention{scale: usualScale(headSizeOf(C, H)), dropout: g.AttentionDropout}
	if !g.ScaleScores {
		a.scale = 1
	}
	if g.ScaleByLayer {
		a.scale /= float64(layer + 1)
	}
	qkv := g.conv1D(m.at("c_attn"), x, 3*C)    // [B, T, 3 C]
	q := splitHeads(qkv.Slice(2, 0, C), H)     // [B, H, T, D]
	k := splitHeads(qkv.Slice(2, C, 2*C), H)   // [B, H, T, D]
	v := splitHeads(qkv.Slice(2, 2*C, 3*C), H) // [B, H, T, D]
	mixed := a.causal(m, q, k, v, positions)   // [B, T, C]
	return dropout(g.conv1D(m.at("c_proj"), mixed, C), g.ResidualDropout)
}

// feedForward maps [B, T, C] to [B, T, C].
func (g gpt2) feedForward(m module, x guest.Tensor) guest.Tensor {
	inner := g.Activation.apply(g.conv1D(m.at("c_fc"), x, orElse(g.Inner, 4*g.Channels))) // [B, T, 4 C]
	return dropout(g.conv1D(m.at("c_proj"), inner, g.Channels), g.ResidualDropout)
}

// conv1D is GPT-2's name for a linear layer whose weight is [in, out].
func (g gpt2) conv1D(m module, x guest.Tensor, out int) guest.Tensor {
	weight := m.parameter("weight", g.start(), x.Dim(-1), out)
	return narrow(x).MatMul(narrow(weight)).Add(narrow(m.parameter("bias", guest.Zeros, out)))
}
