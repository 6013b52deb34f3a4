// Package tokenizer turns text into a pretrained model's token ids and back, as transformers' AutoTokenizer does.
//
// A text passes through the stages of a tokenizer.json: added tokens are cut out (added.go), the rest is normalized
// (normalizer.go) and split into words (pretokenizer.go), a model turns each word into tokens (bpe.go, wordpiece.go), and
// a template puts special tokens around them (template.go). load.go builds the stages from a repository's files.
package tokenizer

import (
	"fmt"
	"slices"
	"sync"
)

// A Tokenizer is safe for concurrent use.
type Tokenizer struct {
	vocabulary *vocabulary
	added      *addedTokens
	normalizer []normalizer
	splitters  []splitter
	// byteLevel says that the model gets each word's bytes as characters.
	byteLevel bool
	// needsOrigins says that a stage asks where in the original text a rewritten piece lay.
	needsOrigins bool
	model        model
	single, pair template
	decoders     []func() decodeStage
	// stages is what the above were built from.
	stages   stages
	settings *settings
	encoders sync.Pool
}

// An Encoding is one or two texts with the template's special tokens.
type Encoding struct {
	IDs []int32
	// TypeIDs has each token's type, by which models such as BERT tell the texts of a pair apart.
	TypeIDs []int32
	// Cut reports whether tokens were dropped.
	Cut bool
}

// Encode returns the ids of a text with the template's special tokens.
func (t *Tokenizer) Encode(text string) ([]int32, error) {
	ids, err := t.EncodePlain(text)
	if err != nil || len(t.single) == 1 {
		return ids, err
	}
	before, after := t.Wrap()
	return slices.Concat(before, ids, after), nil
}

// EncodeCut encodes a text, and a second one unless pair is empty, in at most maxLength tokens.
// It keeps the special tokens, and drops tokens of the longer text first.
func (t *Tokenizer) EncodeCut(text, pair string, maxLength int) (Encoding, error) {
	layout := t.single
	if pair != "" {
		layout = t.pair
	}
	specials := layout.specialCount()
	room := maxLength - specials
	if room < 0 {
		return Encoding{}, fmt.Errorf("a length of %d cannot hold the tokenizer's %d special tokens; raise it", maxLength, specials)
	}
	first, err := t.EncodePlain(text)
	if err != nil {
		return Encoding{}, err
	}
	second, err := t.EncodePlain(pair)
	if err != nil {
		return Encoding{}, err
	}
	keepFirst, keepSecond := shareRoom(len(first), len(second), room)
	encoding := layout.apply(t.cut(first, keepFirst), t.cut(second, keepSecond))
	encoding.Cut = len(first)+len(second) > room
	return encoding, nil
}

// shareRoom returns how many tokens each text keeps. The shorter gets up to half the room, and the longer the rest.
func shareRoom(first, second, room int) (int, int) {
	if first > second {
		second, first = shareRoom(second, first, room)
		return first, second
	}
	first = min(first, room/2)
	return first, min(second, room-first)
}

func (t *Tokenizer) cut(ids []int32, keep int) []int32 {
	if t.settings.TruncationSide == "left" {
		return ids[len(ids)-keep:]
	}
	return ids[:keep]
}

// Wrap returns the special tokens that Encode puts before and after a text.
func (t *Tokenizer) Wrap() (before, after []int32) {
	text := slices.IndexFunc(t.single, func(part templatePart) bool { return part.text == firstText })
	return t.single[:text].apply(nil, nil).IDs, t.single[text+1:].apply(nil, nil).IDs
}

// EOS returns the token that ends a text, if there is one.
func (t *Tokenizer) EOS() (int32, bool) { return t.namedID("eos_token") }

// BOS returns the token that begins a text, if there is one. Encode need not add it.
func (t *Tokenizer) BOS() (int32, bool) { return t.namedID("bos_token") }

// Pad returns the token for padding, if there is one.
func (t *Tokenizer) Pad() (int32, bool) { return t.namedID("pad_token") }

func (t *Tokenizer) namedID(name string) (int32, bool) {
	token := t.settings.named[name]
	if token == nil {
		return 0, false
	}
	return t.ID(token.Content)
}

// Size returns one more than the highest id.
func (t *Tokenizer) Size() int { return max(len(t.vocabulary.tokens), int(t.added.next)) }

// ID returns the id of a token, spelled as in the vocabulary.
func (t *Tokenizer) ID(token string) (int32, bool) {
	if added, ok := t.added.byContent[token]; ok {
		return added.ID, true
	}
	id, ok := t.vocabulary.ids[token]
	return id, ok
}

// Token returns the spelling of a token, or "" if no token has the id.
func (t *Tokenizer) Token(id int32) string {
	if added, ok := t.added.byID[id]; ok {
		return added.Content
	}
	if id < 0 || int(id) >= len(t.vocabulary.tokens) {
		return ""
	}
	return t.vocabulary.tokens[id]
}

// IsSpecial reports whether decoding skips the token.
func (t *Tokenizer) IsSpecial(id int32) bool {
	added, ok := t.added.byID[id]
	return ok && added.Special
}

// ChatTemplate returns the default chat template, or "" if there is none, and the variables that it may use, such as bos_token.
func (t *Tokenizer) ChatTemplate() (string, map[string]any) {
	variables := map[string]any{}
	for name, token := range t.settings.named {
		if token != nil {
			variables[name] = token.Content
		}
	}
	return t.settings.ChatTemplates["default"], variables
}

// ToolTemplate returns the chat template for conversations that have tools, or "" if the default one serves them too.
func (t *Tokenizer) ToolTemplate() string { return t.settings.ChatTemplates["tool_use"] }
