package tokenizer

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// Most words repeat, so an encoder remembers the tokens of short ones, and starts afresh when it has too many.
const (
	cachedWords      = 1 << 15
	cachedWordLength = 48
	// keptScratch is the longest word whose working space stays with an idle encoder.
	keptScratch = 1 << 16
)

// A model turns a word into tokens.
type model interface {
	// tokenize appends to e.tokens.
	tokenize(e *encoder, word string)
}

// An encoder is the state of encoding one text. It is pooled for the sake of its cache.
type encoder struct {
	*Tokenizer
	ids []int32
	// err is the first failure. The stages do no more work once it is set.
	err error
	// room is by how many bytes the text may still grow, and patternTime how long regular expressions may still take.
	room        int
	patternTime time.Duration

	// stage[i] gives a piece to splitter i, and the last one gives it to the model.
	stage  []func(piece)
	cache  map[string][]int32
	tokens []int32
	merger merger
	key    []byte
}

func (t *Tokenizer) newEncoder() *encoder {
	e := &encoder{Tokenizer: t, cache: map[string][]int32{}, stage: make([]func(piece), len(t.splitters)+1)}
	for i, split := range t.splitters {
		e.stage[i] = func(p piece) {
			if e.err == nil {
				split(e, p, e.stage[i+1])
			}
		}
	}
	e.stage[len(t.splitters)] = e.encodeWord
	return e
}

// begin sets the limits for a text of that size.
func (e *encoder) begin(size int) {
	e.err = nil
	e.room = min(size*maxGrowth, 2*maxTextSize) + growthAllowance
	e.patternTime = patternTime + time.Duration(size)*patternTimePerByte
}

// EncodePlain returns the ids of a text alone. Special tokens that are written in it are still recognized.
func (t *Tokenizer) EncodePlain(text string) ([]int32, error) {
	if len(text) > maxTextSize {
		return nil, fmt.Errorf("the text has %d bytes, and the tokenizer takes at most %d MiB; split it", len(text), maxTextSize>>20)
	}
	if !utf8.ValidString(text) {
		return nil, errors.New("the text is not valid UTF-8; convert it to UTF-8")
	}
	e, ok := t.encoders.Get().(*encoder)
	if !ok {
		e = t.newEncoder()
	}
	e.begin(len(text))
	e.ids = make([]int32, 0, len(text)/4)
	e.cutAdded(&t.added.raw, newPiece(text, t.needsOrigins), func(p piece) {
		e.cutAdded(&t.added.normalized, e.normalize(p), e.stage[0])
	})
	ids, err := e.ids, e.err
	e.ids = nil
	if max(cap(e.tokens), cap(e.merger.symbols)) > keptScratch {
		e.tokens, e.merger = nil, merger{}
	}
	t.encoders.Put(e)
	if err != nil {
		return nil, err
	}
	return ids, nil
}

func (e *encoder) fail(err error) {
	if e.err == nil {
		e.err = err
	}
}

// grow reports whether the text may become longer by so many bytes.
func (e *encoder) grow(bytes int) bool {
	e.room -= bytes
	if e.room < 0 && e.err == nil {
		e.err = errors.New("the tokenizer's normalizer or pre-tokenizer makes the text too long; check those in tokenizer.json")
	}
	return e.err == nil
}

func (e *encoder) normalize(p piece) piece {
	for _, step := range e.normalizer {
		if p.text != "" && e.err == nil {
			p = step(e, p)
		}
	}
	return p
}

func (e *encoder) encodeWord(word piece) {
	tokens, ok := e.cache[word.text]
	if !ok {
		tokens = e.runModel(word.text)
		if len(word.text) <= cachedWordLength && e.err == nil {
			if len(e.cache) == cachedWords {
				clear(e.cache)
			}
			e.cache[strings.Clone(word.text)] = slices.Clone(tokens)
		}
	}
	e.ids = append(e.ids, tokens...)
}

func (e *encoder) runModel(word string) []int32 {
	if e.byteLevel {
		word = spellBytes(word)
	}
	e.tokens = e.tokens[:0]
	e.model.tokenize(e, word)
	return e.tokens
}
