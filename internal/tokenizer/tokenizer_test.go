package tokenizer_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/test/tokenizertest"
	"github.com/trainhost/trainhost/internal/tokenizer"
)

// spelled returns the tokens of the ids, with a space between them.
func spelled(tk *tokenizer.Tokenizer, ids []int32) string {
	var tokens []string
	for _, id := range ids {
		tokens = append(tokens, tk.Token(id))
	}
	return strings.Join(tokens, " ")
}

func checkTokens(t *testing.T, tk *tokenizer.Tokenizer, text, want string) []int32 {
	t.Helper()
	ids, err := tk.Encode(text)
	if got := spelled(tk, ids); err != nil || got != want {
		t.Errorf("%q became %q (%v), want %q", text, got, err, want)
	}
	return ids
}

func TestEachKindOfModelEncodesAndDecodes(t *testing.T) {
	const text = "The cat sat, é"
	for _, c := range []struct {
		files           map[string][]byte
		tokens, decoded string
	}{
		{tokenizertest.ByteLevel(), "T h e Ġcat Ġsat , Ġ Ã ©", text},
		{tokenizertest.ByteFallback(), "<s> ▁ <0x54> h e ▁cat ▁sat <0x2C> ▁ <0xC3> <0xA9>", text},
		{tokenizertest.WordPiece(), "[CLS] the cat sat , e [SEP]", "the cat sat, e"},
	} {
		tk := tokenizertest.Load(t, c.files)
		ids := checkTokens(t, tk, text, c.tokens)
		if got := tk.Decode(ids); got != c.decoded {
			t.Errorf("%s was decoded as %q, want %q", c.tokens, got, c.decoded)
		}
		plain, _ := tk.EncodePlain(text)
		before, after := tk.Wrap()
		if !slices.Equal(slices.Concat(before, plain, after), ids) || tk.Size() != tokenizertest.Size {
			t.Errorf("%s: the parts are %v, %v and %v, and the size is %d", c.tokens, before, plain, after, tk.Size())
		}
	}
}
