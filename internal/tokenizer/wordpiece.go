package tokenizer

import (
	"fmt"
	"unicode/utf8"
)

// wordPiece takes the longest token that the word starts with, again and again. A word that it cannot finish is unknown.
type wordPiece struct {
	*vocabulary
	unknown string
	// prefix marks the tokens that continue a word.
	prefix        string
	maxCharacters int
	longestToken  int
}

func newWordPiece(spec modelSpec, v *vocabulary) (*wordPiece, error) {
	m := &wordPiece{
		vocabulary:    v,
		unknown:       valueOr(spec.Unknown, "[UNK]"),
		prefix:        valueOr(spec.Prefix, "##"),
		maxCharacters: valueOr(spec.MaxCharacters, 100),
	}
	if m.maxCharacters > maxWordPiece || len(m.prefix) > maxWordPiece {
		return nil, fmt.Errorf("max_input_chars_per_word or continuing_subword_prefix is past the limit of %d characters", maxWordPiece)
	}
	for _, token := range v.tokens {
		m.longestToken = max(m.longestToken, len(token))
	}
	return m, nil
}

func (m *wordPiece) tokenize(e *encoder, word string) {
	if utf8.RuneCountInString(word) > m.maxCharacters || !m.split(e, word) {
		e.tokens = append(e.tokens[:0], e.unknownID(m.unknown))
	}
}

func (m *wordPiece) split(e *encoder, word string) bool {
	prefix := ""
	for start := 0; start < len(word); prefix = m.prefix {
		end := min(len(word), start+m.longestToken)
		e.key = append(e.key[:0], prefix...)
		e.key = append(e.key, word[start:end]...)
		for ; end > start; end-- {
			if id, ok := m.ids[string(e.key[:len(prefix)+end-start])]; ok {
				e.tokens = append(e.tokens, id)
				break
			}
		}
		if end == start {
			return false
		}
		start = end
	}
	return true
}
