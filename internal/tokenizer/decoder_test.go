package tokenizer_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/trainhost/trainhost/internal/test/tokenizertest"
)

func TestDecoderHoldsBackOnlyWhatMayChange(t *testing.T) {
	tidy := with(tokenizertest.WordPiece(), config+" clean_up_tokenization_spaces", "true")
	for _, c := range []struct {
		files                map[string][]byte
		prompt, tokens, want string
	}{
		{tokenizertest.ByteLevel(), "", "a Ã <|end|> © Ġcat", "a|||é| cat|"},
		{tokenizertest.ByteLevel(), "a Ã", "©", "é|"},
		{tokenizertest.ByteLevel(), "", "â Ĥ a © â", "||\ufffda|\ufffd||\ufffd"},
		{tokenizertest.ByteFallback(), "<s>", "▁cat ▁sat", "cat| sat|"},
		{tokenizertest.ByteFallback(), "<s> <0x0A>", "▁cat <0xC3> <0xA9> s", " cat|||és|"},
		{tokenizertest.ByteFallback(), "", "<0x41> <0xC3>", "||\ufffd\ufffd"},
		{tokenizertest.WordPiece(), "the", "cat ##s ' a ! [SEP]", " cat|s| '| a|!||"},
		{tidy, "", "it ' a", "it||'a|"},
	} {
		tk := tokenizertest.Load(t, c.files)
		ids := func(tokens string) (ids []int32) {
			for token := range strings.FieldsSeq(tokens) {
				id, _ := tk.ID(token)
				ids = append(ids, id)
			}
			return ids
		}
		decoder := tk.NewDecoder(ids(c.prompt)...)
		got := ""
		for _, id := range ids(c.tokens) {
			got += decoder.Add(id) + "|"
		}
		if got += decoder.Flush(); got != c.want {
			t.Errorf("after %q, %q gave %q, want %q", c.prompt, c.tokens, got, c.want)
		}
	}
}

func TestAContinuationAddsToItsPromptsText(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, files := range []map[string][]byte{tokenizertest.ByteLevel(), tokenizertest.ByteFallback(), tokenizertest.WordPiece()} {
		tk := tokenizertest.Load(t, files)
		for range 500 {
			prompt, _ := tk.Encode([]string{"", "the cat", "é a", "a "}[random.IntN(4)])
			all, decoder, text := slices.Clone(prompt), tk.NewDecoder(prompt...), tk.Decode(prompt)
			for range 8 {
				id := random.Int32N(tokenizertest.Size+2) - 1
				all = append(all, id)
				text += decoder.Add(id)
				if !utf8.ValidString(text) {
					t.Fatalf("%v gave half a character: %q", all, text)
				}
			}
			if text += decoder.Flush(); text != tk.Decode(all) {
				t.Fatalf("%v gave %q, want %q", all, text, tk.Decode(all))
			}
		}
	}
}
