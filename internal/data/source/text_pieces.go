package source

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"unicode/utf8"
	"unsafe"

	"golang.org/x/text/unicode/norm"
)

// Text is the characters of a text file, with their accents composed. One that ranks divide stays in its file.
type Text struct {
	// Alphabet has the different characters in order, and Length counts all.
	Alphabet []string
	Length   int

	// Either whole is set, or open and the context of the reading.
	whole string
	open  func() (io.ReadCloser, error)
	ctx   context.Context
}

// Each visits the text in pieces of whole characters, which are valid for the call.
func (t *Text) Each(visit func(piece string) error) error {
	if t.open == nil {
		return visit(t.whole)
	}
	file, err := t.open()
	if err != nil {
		return err
	}
	defer file.Close()
	var composed []byte
	lastBoundary := func(text []byte) int { return max(norm.NFC.LastBoundary(text), 0) }
	return eachPiece(interruptible{ctx: t.ctx, reader: file}, lastBoundary, func(piece []byte) error {
		if !norm.NFC.IsNormal(piece) {
			composed = norm.NFC.Append(composed[:0], piece...)
			piece = composed
		}
		return visit(unsafe.String(unsafe.SliceData(piece), len(piece)))
	})
}

// eachPiece reads a text in blocks. cut returns how much of a block makes a piece, and the rest starts the next block.
func eachPiece(text io.Reader, cut func(block []byte) int, visit func(piece []byte) error) error {
	var block []byte
	for {
		kept := len(block)
		block = slices.Grow(block, max(bufferBytes, kept))
		count, err := io.ReadFull(text, block[kept:cap(block)])
		block = block[:kept+count]
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) { // a file that is cut short gives an error of its own
			return visit(block)
		}
		if err != nil {
			return err
		}
		end := cut(block[:characterStart(block, len(block)-1)])
		if end == 0 {
			continue
		}
		if err := visit(block[:end]); err != nil {
			return err
		}
		block = block[:copy(block, block[end:])]
	}
}

// count sets the Alphabet and the Length.
func (t *Text) count() error {
	var ascii [utf8.RuneSelf]bool
	seen := map[rune]bool{}
	err := t.Each(func(piece string) error {
		t.Length += utf8.RuneCountInString(piece)
		for _, r := range piece {
			if r >= utf8.RuneSelf {
				seen[r] = true
			} else if !ascii[r] {
				ascii[r], seen[r] = true, true
			}
		}
		return nil
	})
	for _, r := range slices.Sorted(maps.Keys(seen)) {
		t.Alphabet = append(t.Alphabet, string(r))
	}
	return err
}
