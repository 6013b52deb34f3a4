package architectures

import (
	"cmp"

	"github.com/trainhost/trainhost/abi/guest"
)

func init() {
	defaults := llama{llamaFamily: llamaFamily{
		Channels: 4096, Inner: 11008, Layers: 32, Heads: 32, Activation: "silu", Epsilon: 1e-6,
		rotaryOptions: newRotaryOptions(2048), decoder: newDecoder(32000, false),
	}}
	guest.RegisterArchitecture("llama", defaults, guest.Info{
		Doc:        "Llama 1 to 3, and SmolLM2: a decoder with rotary positions, grouped heads, RMS norms and gated feed-forward networks.",
		ClassNames: map[guest.Task]string{guest.CausalLM: "LlamaForCausalLM", guest.Classification: "LlamaForSequenceClassification"},
		BasePrefix: "model", PositionsOption: "max_position_embeddings",
	})
}

type llama struct {
	llamaFamily
	AttentionBias bool `option:"attention_bias" doc:"Whether the four projections of attention have biases."`
	MLPBias       bool `option:"mlp_bias" doc:"Whether those of the feed-forward networks have."`
}

func (l llama) Forward(task guest.Task, tokens guest.Tokens) guest.Tensor {
	return l.forward(task, tokens, variant{qkvBias: l.AttentionBias, outputBias: l.AttentionBias, mlpBias: l.MLPBias})
}

// llamaFamily is the model that Llama and its descendants share.
type llamaFamily struct {
	Channels         int        `option:"hidden_size" min:"1" example:"8" doc:"The width of the model."`
	Inner            int        `option:"intermediate_size" min:"1" example:"12" doc:"The width of the feed-forward networks."`
	Layers           int        `option:"num_hidden_layers" min:"1" max:"1024" example:"2" doc:"The number of blocks."`
	Heads            int        `option:"num_attention_heads" min:"1" example:"4" doc:"The heads of queries."`
	KeyHeads         int        `option:"num_key_value_heads" min:"0" null:"0" example:"2" doc:"Heads of keys and values; 0 for as many."`
	HeadSize         int        `option:"head_dim" min:"0" null:"0" example:"4" doc:"The width of a head, or 0 for its share of hidden_size."`
	Activation       activation `option:"hidden_act" doc:"The activation of the gates."`
	Epsilon          float64    `option:"rms_norm_eps" above:"0" doc:"Added to the mean square in each norm."`
	AttentionDropout float64    `option:"attention_dropout" min:"0" below:"1" doc:"The dropout of the attention weights."`
	rotaryOptions
	decoder
}

// variant is where the members of the family differ.
type variant struct {
	qkvBias, outputBias, mlpBias bool
	// normsHeads gives each head's queries and keys an RMS norm.
	normsHeads bool
	// windows has the sliding window of those blocks that have one.
	windows map[int]int
}

// heads returns H, G and D.
func (l llamaFamily) heads() (heads, keyHeads, headSize int) {
	keyHeads = cmp.Or(l.KeyHeads, l.Heads)
	if l.Heads%keyHeads != 0 {
		guest.Fail("num_key_value_heads is %d, which does not divide num_attention_heads, %d; check the model's config.json", keyHeads, l.Heads)
	}
	if l.HeadSize == 0 {
		return l.Heads, keyHeads, headSizeOf(l.Channels, l.Heads)
	}
	return l.Heads, keyHeads, l.HeadSize
}

func (l llamaFamily) forward(task guest.Task, tokens guest.Tokens, kind variant) guest.Tensor {
	model := root("model")
	embeddings := l.table(model.at("embed_tokens"), l.VocabSize, l.Channels)
	H, G, D := l.heads()
	rotate := l.rotation(tokens.Positions, D).apply

	// selfAttention maps [B, T, C] to [B, T, C].
	selfAttention := func(m module, x guest.Tensor, window int) guest.Tensor {
		q := splitHeads(l.linear(m.at("q_proj"), x, H*D, kind.qkvBias), H) // [B, H, T, D]
		k := splitHeads(l.linear(m.at("k_proj"), x, G*D, kind.qkvBias), G) // [B, G, T, D]
		v := splitHeads(l.linear(m.at("v_proj"), x, G*D, kind.qkvBias), G) // [B, G, T, D]
		if kind.normsHeads {
			q = rmsNorm(m.at("q_norm"), q, l.Epsilon)
			k = rmsNorm(m.at("k_norm"), k, l.Epsilon)
		}
		a := attention{scale: usualScale(D), dropout: l.AttentionDropout, window: window}
		mixed := a.causal(m, rotate(q), rotate(k), v, tokens.Positions) // [B, T, H D]
		return l.linear(m.at("o_proj"), mixed, l.Channels, kind.outputBias)
	}

	x := lookup(embeddings, tokens.IDs, orElse(l.PadID, -1)) // [B, T, C]
	for layer := range l.Layers {
		block := model.at("layers").index(layer)
		x = x.Add(wide(selfAttention(block.at("self_attn"), rmsNorm(block.at("input_layernorm"), x, l.Epsilon), kind.windows[layer])))
		x = x.Add(wide(l.feedForward(block.at("mlp"), rmsNorm(block.at("post_attention_layernorm"), x, l.Epsilon), kind.mlpBias)))
	}
	return l.logits(task, tokens, rmsNorm(model.at("norm"), x, l.Epsilon), embeddings)
}

// feedForward is down(activation(gate(x)) up(x)), from [B, T, C] to [B, T, C].
func (l llamaFamily) feedForward(m module, x guest.Tensor, hasBias bool) guest.Tensor {
	gate := l.Activation.apply(l.linear(m.at("gate_proj"), x, l.Inner, hasBias))
	up := l.linear(m.at("up_proj"), x, l.Inner, hasBias)
	return l.linear(m.at("down_proj"), gate.Mul(up), l.Channels, hasBias)
}
