package tokenizer

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// A piece is a part of the text on its way to the model.
type piece struct {
	text string
	// start is where it begins in the original text. Without origins it says only whether the piece is the first.
	start int
	// origins has, for each byte, the start of the original character that it came from. It is nil unless Tokenizer.needsOrigins.
	origins []int32
}

func newPiece(text string, withOrigins bool) piece {
	p := piece{text: text}
	if withOrigins {
		p.origins = make([]int32, 0, len(text))
		for i, r := range text {
			for range utf8.RuneLen(r) {
				p.origins = append(p.origins, int32(i))
			}
		}
	}
	return p
}

// slice returns a part that is not empty.
func (p piece) slice(start, end int) piece {
	if p.origins == nil {
		return piece{text: p.text[start:end], start: p.start + start}
	}
	return piece{p.text[start:end], int(p.origins[start]), p.origins[start:end]}
}

// originOf returns the origin of a stretch. An empty one belongs to the character beside it.
func (p piece) originOf(start, end int) int32 {
	if start == end {
		return p.origins[max(start-1, 0)]
	}
	return p.origins[start]
}

// A rewriter replaces stretches of a piece, from left to right. It copies nothing if nothing is replaced.
type rewriter struct {
	encoder *encoder
	source  piece
	copied  int // how much of the source has been dealt with
	changed bool
	text    strings.Builder
	origins []int32
}

func (e *encoder) rewrite(p piece) *rewriter { return &rewriter{encoder: e, source: p} }

func (w *rewriter) replace(start, end int, with string) {
	if !w.encoder.grow(len(with) - (end - start)) {
		return
	}
	if !w.changed {
		w.text.Grow(len(w.source.text) + len(with))
		w.changed = true
	}
	w.copyUpTo(start)
	w.text.WriteString(with)
	if w.source.origins != nil {
		from := w.source.originOf(start, end)
		w.origins = slices.Grow(w.origins, len(with))
		for range len(with) {
			w.origins = append(w.origins, from)
		}
	}
	w.copied = end
}

func (w *rewriter) copyUpTo(end int) {
	w.text.WriteString(w.source.text[w.copied:end])
	if w.source.origins != nil {
		w.origins = append(w.origins, w.source.origins[w.copied:end]...)
	}
}

func (w *rewriter) result() piece {
	if !w.changed {
		return w.source
	}
	w.copyUpTo(len(w.source.text))
	return piece{w.text.String(), w.source.start, w.origins}
}

// mapRunes replaces each character for which change reports true.
func (e *encoder) mapRunes(p piece, change func(rune) (string, bool)) piece {
	w := e.rewrite(p)
	for i, r := range p.text {
		if with, changed := change(r); changed {
			w.replace(i, i+utf8.RuneLen(r), with)
		}
	}
	return w.result()
}

func (e *encoder) replaceAll(p piece, find pattern, with string) piece {
	w := e.rewrite(p)
	find(e, p.text, func(start, end int) { w.replace(start, end, with) })
	return w.result()
}

func (e *encoder) prepend(p piece, prefix string) piece {
	w := e.rewrite(p)
	w.replace(0, 0, prefix)
	return w.result()
}
