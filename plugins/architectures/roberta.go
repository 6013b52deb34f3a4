package architectures

import "github.com/trainhost/trainhost/abi/guest"

func init() {
	guest.RegisterArchitecture("roberta", roberta{newBertFamily(50265, 1)}, guest.Info{
		Doc:        "RoBERTa: bert with positions that start after pad_token_id, and another head.",
		ClassNames: map[guest.Task]string{guest.Classification: "RobertaForSequenceClassification"},
		BasePrefix: "roberta", PositionsOption: "max_position_embeddings", ReservedPositions: 2,
	})
}

type roberta struct{ bertFamily }

func (r roberta) Forward(_ guest.Task, tokens guest.Tokens) guest.Tensor {
	if r.PadID < 0 {
		guest.Fail("it counts positions from pad_token_id, which is not set; check the model's config.json")
	}
	checkLength(tokens, r.Positions-r.PadID-1)
	model := root("roberta")
	x := r.encode(model, tokens, lookup(r.positionTable(model), r.positions(tokens), r.PadID)) // [B, 1, C]

	pooled := r.linear(head("classifier.dense"), r.headDropout(firstToken(x)), r.Channels, true).Tanh() // [B, C]
	return r.linear(head("classifier.out_proj"), r.headDropout(pooled), r.NumLabels, true)
}

// positions returns [B, T]. The padding token has the position pad_token_id, even within a text, and the others count on from there.
func (r roberta) positions(tokens guest.Tokens) guest.Tensor {
	padID := guest.Scalar(float64(r.PadID))
	isText := tokens.Mask.And(tokens.IDs.NotEqual(padID))
	return guest.Select(isText, isText.Cast(guest.Int32).Cumsum(1).Add(padID), padID)
}
