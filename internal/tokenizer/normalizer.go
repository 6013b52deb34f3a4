package tokenizer

import (
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/trainhost/trainhost/internal/tokenizer/chars"
)

// A normalizer rewrites a piece that is not empty.
type normalizer func(e *encoder, p piece) piece

var normalForms = map[string]norm.Form{"NFC": norm.NFC, "NFD": norm.NFD, "NFKC": norm.NFKC, "NFKD": norm.NFKD}

// chinese is what BERT takes for words of one character each.
var chinese = chars.NewSet(
	chars.Range{Low: 0x3400, High: 0x4dbf}, chars.Range{Low: 0x4e00, High: 0x9fff}, chars.Range{Low: 0xf900, High: 0xfaff},
	chars.Range{Low: 0x20000, High: 0x2a6df}, chars.Range{Low: 0x2a700, High: 0x2b81f}, chars.Range{Low: 0x2b920, High: 0x2ceaf},
	chars.Range{Low: 0x2f800, High: 0x2fa1f},
)

func newNormalizers(s step) ([]normalizer, error) {
	if form, ok := normalForms[s.Type]; ok {
		return []normalizer{toNormalForm(form)}, nil
	}
	switch s.Type {
	case "BertNormalizer":
		return bertNormalizers(s), nil
	case "Lowercase":
		return []normalizer{eachRune(chars.Lower)}, nil
	case "StripAccents":
		return []normalizer{removeRunes(chars.Mark())}, nil
	case "Strip":
		return []normalizer{stripSpaces(s.StripLeft, s.StripRight)}, nil
	case "Prepend":
		return []normalizer{func(e *encoder, p piece) piece { return e.prepend(p, s.Prepend) }}, nil
	case "Replace":
		find, err := newPattern(s.Pattern)
		return []normalizer{func(e *encoder, p piece) piece { return e.replaceAll(p, find, s.Content) }}, err
	}
	return nil, notImplemented("the normalizer %.40q", s.Type)
}

func bertNormalizers(s step) []normalizer {
	var all []normalizer
	if valueOr(s.CleanText, true) {
		control, space := chars.Control(), chars.Space()
		all = append(all, eachRune(func(r rune) (string, bool) {
			if control.Has(r) {
				return "", true
			}
			return " ", r != ' ' && space.Has(r)
		}))
	}
	if valueOr(s.ChineseChars, true) {
		all = append(all, eachRune(func(r rune) (string, bool) {
			if !chinese.Has(r) {
				return "", false
			}
			return " " + string(r) + " ", true
		}))
	}
	lowercase := valueOr(s.Lowercase, true)
	if valueOr(s.StripAccents, lowercase) {
		all = append(all, toNormalForm(norm.NFD), removeRunes(chars.Accent()))
	}
	if lowercase {
		all = append(all, eachRune(chars.Lower))
	}
	return all
}

func eachRune(change func(rune) (string, bool)) normalizer {
	return func(e *encoder, p piece) piece { return e.mapRunes(p, change) }
}

func removeRunes(set *chars.Set) normalizer {
	return eachRune(func(r rune) (string, bool) { return "", set.Has(r) })
}

func toNormalForm(form norm.Form) normalizer {
	return func(e *encoder, p piece) piece {
		w := e.rewrite(p)
		chars.Normalize(form, p.text, w.replace)
		return w.result()
	}
}

func stripSpaces(left, right bool) normalizer {
	return func(_ *encoder, p piece) piece {
		start, end := 0, len(p.text)
		if left {
			start = end - len(strings.TrimLeftFunc(p.text, chars.Space().Has))
		}
		if right {
			end = len(strings.TrimRightFunc(p.text, chars.Space().Has))
		}
		if start >= end {
			return piece{}
		}
		return p.slice(start, end)
	}
}
