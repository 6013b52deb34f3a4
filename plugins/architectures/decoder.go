package architectures

import "github.com/trainhost/trainhost/abi/guest"

// decoder holds the options that all causal models have, and their two heads.
type decoder struct {
	VocabSize     int  `option:"vocab_size" min:"1" example:"11" doc:"The number of token ids."`
	TieEmbeddings bool `option:"tie_word_embeddings" doc:"Whether the embeddings also serve as lm_head."`
	PadID         *int `option:"pad_token_id" doc:"A classifier reads the last token that is not this one."`
	NumLabels     int  `option:"num_labels" min:"1" example:"3" doc:"The number of classes."`
	IsCausal      bool `option:"is_causal" doc:"Must be true."`
	newWeights
}

func newDecoder(vocabSize int, tieEmbeddings bool) decoder {
	return decoder{VocabSize: vocabSize, TieEmbeddings: tieEmbeddings, NumLabels: 2, IsCausal: true, newWeights: newWeights{0.02}}
}

// logits maps the last hidden states x [B, T, C] to [B, T, V] or [B, classes]. embeddings is [V, C].
func (d decoder) logits(task guest.Task, tokens guest.Tokens, x, embeddings guest.Tensor) guest.Tensor {
	switch {
	case !d.IsCausal:
		guest.Fail("is_causal is false, but a decoder with bidirectional attention is not implemented")
	case task == guest.Classification:
		return d.linear(head("score"), d.lastToken(x, tokens), d.NumLabels, false)
	case d.TieEmbeddings:
		return narrow(x).MatMulT(narrow(embeddings))
	}
	return d.linear(root("lm_head"), x, d.VocabSize, false)
}

// lastToken maps [B, T, C] to [B, C]: the state of the one token that has seen its whole text.
func (d decoder) lastToken(x guest.Tensor, tokens guest.Tokens) guest.Tensor {
	B, T, C := x.Dim(0), x.Dim(1), x.Dim(2)
	isText := tokens.Mask
	if d.PadID != nil { // transformers finds padding by its id, so it passes over that id at the end of a text too
		isText = isText.And(tokens.IDs.NotEqual(guest.Scalar(float64(*d.PadID))))
	}
	last := guest.Select(isText, guest.Iota(T), guest.Scalar(0)).Max(1) // [B]
	return x.Reshape(B*T, C).Gather(guest.Iota(B).Scale(float64(T)).Add(last))
}
