package chars

import (
	"slices"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// normalized holds the characters that normalization affects in the library's version of Unicode.
var normalized = lazy("normalized")

// Normalize brings text to a normal form. It calls replace, in order, for each stretch that changes.
//
// Package norm supplies the facts about characters but cannot do the whole: it knows newer characters than the library,
// and puts a joiner into a run of more than 30 marks.
func Normalize(form norm.Form, text string, replace func(start, end int, with string)) {
	n := normalizer{form: form, known: normalized()}
	for start := 0; start < len(text); {
		if text[start] < utf8.RuneSelf && (start+1 == len(text) || text[start+1] < utf8.RuneSelf) {
			start++
			continue
		}
		end := start + n.segment(text[start:])
		segment := text[start:end]
		if form.QuickSpanString(segment) < len(segment) {
			if result := n.normalize(segment); result != segment {
				replace(start, end, result)
			}
		}
		start = end
	}
}

type normalizer struct {
	form    norm.Form
	known   *Set
	parts   []part
	scratch []byte
}

// A part is a character with its canonical combining class.
type part struct {
	r     rune
	class uint8
}

// segment returns the length of the first character with those after it that may combine or change places.
func (n *normalizer) segment(text string) int {
	for i, r := range text {
		if i > 0 && (r < utf8.RuneSelf || !n.known.Has(r) || n.startsSegment(text[i:])) {
			return i
		}
	}
	return len(text)
}

func (n *normalizer) startsSegment(text string) bool {
	properties := n.form.PropertiesString(text)
	if decomposition := properties.Decomposition(); decomposition != nil {
		properties = n.form.Properties(decomposition)
	}
	return properties.BoundaryBefore()
}

func (n *normalizer) normalize(segment string) string {
	n.decompose(segment)
	n.reorder()
	if n.form == norm.NFC || n.form == norm.NFKC {
		n.compose()
	}
	n.scratch = n.scratch[:0]
	for _, p := range n.parts {
		n.scratch = utf8.AppendRune(n.scratch, p.r)
	}
	return string(n.scratch)
}

func (n *normalizer) decompose(segment string) {
	form := norm.NFD
	if n.form == norm.NFKC || n.form == norm.NFKD {
		form = norm.NFKD
	}
	n.parts = n.parts[:0]
	for i, r := range segment {
		if !n.known.Has(r) {
			n.parts = append(n.parts, part{r: r})
			continue
		}
		n.scratch = form.AppendString(n.scratch[:0], segment[i:i+utf8.RuneLen(r)])
		for rest := n.scratch; len(rest) > 0; {
			r, size := utf8.DecodeRune(rest)
			n.parts = append(n.parts, part{r, form.Properties(rest).CCC()})
			rest = rest[size:]
		}
	}
}

// reorder sorts each run of marks by class.
func (n *normalizer) reorder() {
	for start := 0; start < len(n.parts); start++ {
		end := start
		for end < len(n.parts) && n.parts[end].class != 0 {
			end++
		}
		slices.SortStableFunc(n.parts[start:end], func(a, b part) int { return int(a.class) - int(b.class) })
		start = end
	}
}

// compose joins each character to the last one of class 0, unless one between them blocks it.
func (n *normalizer) compose() {
	kept, starter := n.parts[:0], -1
	for _, p := range n.parts {
		last := len(kept) - 1
		if starter >= 0 && (starter == last || kept[last].class < p.class) {
			n.scratch = norm.NFC.AppendString(n.scratch[:0], string([]rune{kept[starter].r, p.r}))
			joined, size := utf8.DecodeRune(n.scratch)
			if size == len(n.scratch) && n.known.Has(joined) {
				kept[starter].r = joined
				continue
			}
		}
		if p.class == 0 {
			starter = len(kept)
		}
		kept = append(kept, p)
	}
	n.parts = kept
}
