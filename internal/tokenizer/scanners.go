package tokenizer

// Most models split words with one of three regular expressions. They are written out here, which is many times faster
// than the general engine and needs no limit on time. A test holds each to its expression.

import (
	"strings"
	"unicode/utf8"

	"github.com/trainhost/trainhost/internal/tokenizer/chars"
)

const (
	gpt2Pattern = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`

	beforeDigits  = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|`
	afterDigits   = `| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
	qwen2Pattern  = beforeDigits + `\p{N}` + afterDigits
	llama3Pattern = beforeDigits + `\p{N}{1,3}` + afterDigits
)

var scanners = map[string]pattern{
	gpt2Pattern:   scanner(characterKinds.gpt2Word),
	qwen2Pattern:  scanner(func(k characterKinds, text string) int { return k.wordWithDigits(text, 1) }),
	llama3Pattern: scanner(func(k characterKinds, text string) int { return k.wordWithDigits(text, 3) }),
}

// scanner makes a pattern from a function that returns the length of a text's first word.
func scanner(firstWord func(characterKinds, string) int) pattern {
	return func(_ *encoder, text string, found func(start, end int)) {
		kinds := characterKinds{chars.Letter(), chars.Number(), chars.Space(), chars.Other()}
		for start := 0; start < len(text); {
			end := start + firstWord(kinds, text[start:])
			found(start, end)
			start = end
		}
	}
}

// characterKinds are \p{L}, \p{N}, \s and the rest.
type characterKinds struct{ letter, number, space, other *chars.Set }

func (k characterKinds) gpt2Word(text string) int {
	if length := contraction(text, false); length > 0 {
		return length
	}
	rest := strings.TrimPrefix(text, " ")
	for _, kind := range [...]*chars.Set{k.letter, k.number, k.other} {
		if length := lengthIn(kind, rest); length > 0 {
			return len(text) - len(rest) + length
		}
	}
	return spacesBeforeWord(text, lengthIn(k.space, text))
}

func (k characterKinds) wordWithDigits(text string, maxDigits int) int {
	if length := contraction(text, true); length > 0 {
		return length
	}
	first, size := utf8.DecodeRuneInString(text)
	if k.number.Has(first) {
		return k.digits(text, maxDigits)
	}
	if first != '\r' && first != '\n' {
		if length := lengthIn(k.letter, text[size:]); length > 0 || k.letter.Has(first) {
			return size + length
		}
	}
	rest := strings.TrimPrefix(text, " ")
	if length := lengthIn(k.other, rest); length > 0 {
		return len(text) - len(strings.TrimLeft(rest[length:], "\r\n"))
	}
	spaces := lengthIn(k.space, text)
	if lastBreak := strings.LastIndexAny(text[:spaces], "\r\n"); lastBreak >= 0 {
		return lastBreak + 1
	}
	return spacesBeforeWord(text, spaces)
}

func (k characterKinds) digits(text string, count int) int {
	for i, r := range text {
		if count == 0 || !k.number.Has(r) {
			return i
		}
		count--
	}
	return len(text)
}

// spacesBeforeWord is \s+(?!\S)|\s+ for a text that starts with so many bytes of spaces: the last of several is left for the word.
func spacesBeforeWord(text string, spaces int) int {
	_, last := utf8.DecodeLastRuneInString(text[:spaces])
	if spaces < len(text) && last < spaces {
		return spaces - last
	}
	return spaces
}

// contraction returns the length of the 's, 't, 're, 've, 'm, 'll or 'd that text starts with, or 0.
func contraction(text string, anyCase bool) int {
	if text[0] != '\'' {
		return 0
	}
	for _, ending := range [...]string{"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"} {
		start := text[:min(len(ending), len(text))]
		if start == ending || anyCase && strings.EqualFold(start, ending) {
			return len(ending)
		}
	}
	if anyCase && strings.HasPrefix(text, "'ſ") {
		return len("'ſ")
	}
	return 0
}
