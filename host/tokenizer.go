package host

import (
	"context"

	"github.com/trainhost/trainhost/host/internal/run"
	"github.com/trainhost/trainhost/internal/tokenizer"
)

// Tokenizer turns text into a pretrained model's token ids and back. It is safe for concurrent use.
type Tokenizer struct{ inner *tokenizer.Tokenizer }

// OpenTokenizer loads the tokenizer of hf:NAME, hf:NAME@REVISION or a folder, and downloads no weights.
// Of the options it uses Root, Logger and Download.
func OpenTokenizer(ctx context.Context, source string, options Options) (*Tokenizer, error) {
	inner, err := run.OpenTokenizer(ctx, source, options.environment())
	if err != nil {
		return nil, publicError(err)
	}
	return &Tokenizer{inner}, nil
}

// Encode returns the ids of a text in UTF-8, with the special tokens that the tokenizer puts around it.
func (t *Tokenizer) Encode(text string) ([]int32, error) { return t.inner.Encode(text) }

// Decode returns the text of the ids, without special tokens.
func (t *Tokenizer) Decode(ids []int32) string { return t.inner.Decode(ids) }
