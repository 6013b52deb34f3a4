package architectures

import "github.com/trainhost/trainhost/abi/guest"

func init() {
	guest.RegisterArchitecture("bert", bert{newBertFamily(30522, 0)}, guest.Info{
		Doc:        "BERT: an encoder with learned positions and token types, and a layer norm after each attention and feed-forward network.",
		ClassNames: map[guest.Task]string{guest.Classification: "BertForSequenceClassification"},
		BasePrefix: "bert", PositionsOption: "max_position_embeddings",
	})
}

type bert struct{ bertFamily }

func (b bert) Forward(_ guest.Task, tokens guest.Tokens) guest.Tensor {
	checkLength(tokens, b.Positions)
	model := root("bert")
	x := b.encode(model, tokens, b.positionTable(model).Gather(tokens.Positions)) // [B, 1, C]

	// A checkpoint that was saved from a masked language model has no pooler, so that counts as part of the head.
	pooled := b.linear(head("bert.pooler.dense"), firstToken(x), b.Channels, true).Tanh() // [B, C]
	return b.linear(head("classifier"), b.headDropout(pooled), b.NumLabels, true)
}

// bertFamily is the encoder that BERT and RoBERTa share.
type bertFamily struct {
	VocabSize        int        `option:"vocab_size" min:"1" example:"11" doc:"The number of token ids."`
	Positions        int        `option:"max_position_embeddings" min:"1" example:"18" doc:"The rows of the table of positions."`
	Types            int        `option:"type_vocab_size" min:"1" doc:"The number of token types."`
	Channels         int        `option:"hidden_size" min:"1" example:"8" doc:"The width of the model."`
	Inner            int        `option:"intermediate_size" min:"1" example:"12" doc:"The width of the feed-forward networks."`
	Layers           int        `option:"num_hidden_layers" min:"1" max:"1024" example:"2" doc:"The number of blocks."`
	Heads            int        `option:"num_attention_heads" min:"1" example:"2" doc:"The number of attention heads."`
	Activation       activation `option:"hidden_act" doc:"The activation of the feed-forward networks."`
	Epsilon          float64    `option:"layer_norm_eps" above:"0" doc:"Added to the variance in each norm."`
	Dropout          float64    `option:"hidden_dropout_prob" min:"0" below:"1" doc:"The dropout of the embeddings and of what a block adds."`
	AttentionDropout float64    `option:"attention_probs_dropout_prob" min:"0" below:"1" doc:"The dropout of the attention weights."`
	HeadDropout      *float64   `option:"classifier_dropout" min:"0" below:"1" doc:"That of the head. hidden_dropout_prob unless set."`
	PadID            int        `option:"pad_token_id" null:"-1" doc:"The token whose embedding does not learn, or -1 for none."`
	NumLabels        int        `option:"num_labels" min:"1" example:"3" doc:"The number of classes."`
	PositionKind     string     `option:"position_embedding_type" doc:"Must be absolute."`
	IsDecoder        bool       `option:"is_decoder" doc:"Must be false."`
	IsCausal         bool       `option:"is_causal" doc:"Must be false."`
	CrossAttention   bool       `option:"add_cross_attention" doc:"Must be false."`
	newWeights
}

func newBertFamily(vocabSize, padID int) bertFamily {
	return bertFamily{
		VocabSize: vocabSize, Positions: 512, Types: 2, Channels: 768, Inner: 3072, Layers: 12, Heads: 12, Activation: "gelu", Epsilon: 1e-12,
		Dropout: 0.1, AttentionDropout: 0.1, PadID: padID, NumLabels: 2, PositionKind: "absolute", newWeights: newWeights{0.02},
	}
}

func (b bertFamily) positionTable(model module) guest.Tensor {
	return b.table(model.at("embeddings.position_embeddings"), b.Positions, b.Channels)
}

// encode returns the first token's last hidden state [B, 1, C]. positionRows holds the embeddings of the tokens' positions.
func (b bertFamily) encode(model module, tokens guest.Tokens, positionRows guest.Tensor) guest.Tensor {
	if b.IsDecoder || b.IsCausal || b.CrossAttention {
		guest.Fail("is_decoder, is_causal or add_cross_attention is true, but this model is implemented only as an encoder")
	}
	if b.PositionKind != "absolute" {
		guest.Fail("the position_embedding_type %q is not implemented; absolute is", b.PositionKind)
	}
	m := model.at("embeddings")
	wordRows := lookup(b.table(m.at("word_embeddings"), b.VocabSize, b.Channels), tokens.IDs, b.PadID)
	typeRows := b.table(m.at("token_type_embeddings"), b.Types, b.Channels).Gather(tokens.Types)

	x := dropout(layerNorm(m.at("LayerNorm"), wordRows.Add(typeRows).Add(positionRows), b.Epsilon), b.Dropout) // [B, T, C]
	for layer := range b.Layers {
		block := model.at("encoder.layer").index(layer)
		asking := askingTokens(x, layer == b.Layers-1)
		x = b.addAndNorm(block.at("attention.output"), asking, b.attention(block.at("attention.self"), asking, x, tokens.Mask))
		inner := b.Activation.apply(b.linear(block.at("intermediate.dense"), x, b.Inner, true))
		x = b.addAndNorm(block.at("output"), x, inner)
	}
	return x
}

// attention gives each of the asking tokens what it sees in x [B, T, C].
func (b bertFamily) attention(m module, asking, x, mask guest.Tensor) guest.Tensor {
	a := attention{scale: usualScale(headSizeOf(b.Channels, b.Heads)), dropout: b.AttentionDropout}
	q := splitHeads(b.linear(m.at("query"), asking, b.Channels, true), b.Heads) // [B, H, T, D]
	k := splitHeads(b.linear(m.at("key"), x, b.Channels, true), b.Heads)
	v := splitHeads(b.linear(m.at("value"), x, b.Channels, true), b.Heads)
	return a.bidirectional(q, k, v, mask)
}

// addAndNorm is norm(x + dense(branch)), which ends both halves of a block.
func (b bertFamily) addAndNorm(m module, x, branch guest.Tensor) guest.Tensor {
	branch = dropout(b.linear(m.at("dense"), branch, b.Channels, true), b.Dropout)
	return layerNorm(m.at("LayerNorm"), x.Add(wide(branch)), b.Epsilon)
}

func (b bertFamily) headDropout(x guest.Tensor) guest.Tensor {
	return dropout(x, orElse(b.HeadDropout, b.Dropout))
}

// askingTokens returns the tokens of x [B, T, C] that a block updates. The head reads only the first, so the last block skips the others.
func askingTokens(x guest.Tensor, isLastBlock bool) guest.Tensor {
	if isLastBlock {
		return x.Slice(1, 0, 1)
	}
	return x
}

// firstToken maps [B, 1, C] to [B, C]: the state of [CLS], which stands for the whole text.
func firstToken(x guest.Tensor) guest.Tensor { return x.Reshape(x.Dim(0), x.Dim(2)) }
