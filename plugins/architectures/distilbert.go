package architectures

import "github.com/trainhost/trainhost/abi/guest"

func init() {
	defaults := distilBERT{
		VocabSize: 30522, Positions: 512, Channels: 768, Inner: 3072, Layers: 6, Heads: 12, Activation: "gelu",
		Dropout: 0.1, AttentionDropout: 0.1, HeadDropout: 0.2, NumLabels: 2, newWeights: newWeights{0.02},
	}
	guest.RegisterArchitecture("distilbert", defaults, guest.Info{
		Doc:        "DistilBERT: bert without token types, under other names.",
		ClassNames: map[guest.Task]string{guest.Classification: "DistilBertForSequenceClassification"},
		BasePrefix: "distilbert", PositionsOption: "max_position_embeddings",
	})
}

// distilBERTEpsilon is that of its layer norms, which config.json cannot change.
const distilBERTEpsilon = 1e-12

// distilBERT does not read sinusoidal_pos_embds. That only says how the table of positions started, and the checkpoint has the table.
type distilBERT struct {
	VocabSize        int        `option:"vocab_size" min:"1" example:"11" doc:"The number of token ids."`
	Positions        int        `option:"max_position_embeddings" min:"1" example:"16" doc:"The most tokens in a row."`
	Channels         int        `option:"dim" min:"1" example:"8" doc:"The width of the model."`
	Inner            int        `option:"hidden_dim" min:"1" example:"12" doc:"The width of the feed-forward networks."`
	Layers           int        `option:"n_layers" min:"1" max:"1024" example:"2" doc:"The number of blocks."`
	Heads            int        `option:"n_heads" min:"1" example:"2" doc:"The number of attention heads."`
	LayersAlias      *int       `option:"num_hidden_layers" min:"1" max:"1024" doc:"Overrides n_layers."`
	HeadsAlias       *int       `option:"num_attention_heads" min:"1" doc:"Overrides n_heads."`
	Activation       activation `option:"activation" doc:"The activation of the feed-forward networks."`
	Dropout          float64    `option:"dropout" min:"0" below:"1" doc:"The dropout of the embeddings and of the feed-forward networks."`
	AttentionDropout float64    `option:"attention_dropout" min:"0" below:"1" doc:"The dropout of the attention weights."`
	HeadDropout      float64    `option:"seq_classif_dropout" min:"0" below:"1" doc:"The dropout of the head."`
	PadID            int        `option:"pad_token_id" null:"-1" doc:"The token whose embedding does not learn, or -1 for none."`
	NumLabels        int        `option:"num_labels" min:"1" example:"3" doc:"The number of classes."`
	IsCausal         bool       `option:"is_causal" doc:"Must be false."`
	newWeights
}

func (d distilBERT) Forward(_ guest.Task, tokens guest.Tokens) guest.Tensor {
	if d.IsCausal {
		guest.Fail("is_causal is true, but this model is implemented only as an encoder")
	}
	checkLength(tokens, d.Positions)
	model := root("distilbert")
	m := model.at("embeddings")
	wordRows := lookup(d.table(m.at("word_embeddings"), d.VocabSize, d.Channels), tokens.IDs, d.PadID)
	positionRows := d.table(m.at("position_embeddings"), d.Positions, d.Channels).Gather(tokens.Positions)

	x := dropout(layerNorm(m.at("LayerNorm"), wordRows.Add(positionRows), distilBERTEpsilon), d.Dropout) // [B, T, C]
	layers := orElse(d.LayersAlias, d.Layers)
	for layer := range layers {
		block := model.at("transformer.layer").index(layer)
		asking := askingTokens(x, layer == layers-1)
		seen := d.attention(block.at("attention"), asking, x, tokens.Mask)
		x = layerNorm(block.at("sa_layer_norm"), asking.Add(wide(seen)), distilBERTEpsilon)
		x = layerNorm(block.at("output_layer_norm"), x.Add(wide(d.feedForward(block.at("ffn"), x))), distilBERTEpsilon)
	}

	pooled := d.linear(head("pre_classifier"), firstToken(x), d.Channels, true).Relu() // [B, C]
	return d.linear(head("classifier"), dropout(pooled, d.HeadDropout), d.NumLabels, true)
}

// attention gives each of the asking tokens what it sees in x [B, T, C].
func (d distilBERT) attention(m module, asking, x, mask guest.Tensor) guest.Tensor {
	C, H := d.Channels, orElse(d.HeadsAlias, d.Heads)
	a := attention{scale: usualScale(headSizeOf(C, H)), dropout: d.AttentionDropout}
	q := splitHeads(d.linear(m.at("q_lin"), asking, C, true), H) // [B, H, T, D]
	k := splitHeads(d.linear(m.at("k_lin"), x, C, true), H)
	v := splitHeads(d.linear(m.at("v_lin"), x, C, true), H)
	return d.linear(m.at("out_lin"), a.bidirectional(q, k, v, mask), C, true)
}

// feedForward maps [B, T, C] to [B, T, C].
func (d distilBERT) feedForward(m module, x guest.Tensor) guest.Tensor {
	inner := d.Activation.apply(d.linear(m.at("lin1"), x, d.Inner, true))
	return dropout(d.linear(m.at("lin2"), inner, d.Channels, true), d.Dropout)
}
