package data

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/trainhost/trainhost/internal/data/parallel"
)

// windows cuts a sample of a text file into as many rows as it needs. Each starts with the last id of the one before,
// so that every id but the first is predicted once.
func (m *rowMaker) windows(ctx context.Context, text string) (result tokenized, err error) {
	pieces := cutIntoPieces(text)
	encoded := make([][]int32, len(pieces))
	err = parallel.Each(ctx, len(pieces), func(i int) error {
		var err error
		encoded[i], err = m.encodePiece(pieces[i], i == 0)
		return cmp.Or(err, m.hold(8*len(encoded[i]))) // here, and once they are joined
	})
	if err != nil {
		return result, err
	}
	before, after := m.Tokenizer.Wrap()
	body := slices.Concat(encoded...)
	defer m.held.Add(int64(-8 * len(body)))
	ids := slices.Concat(before, body, after, m.stops[:1])
	for start := 0; start < len(ids)-1; start += m.maxLength - 1 {
		result.rows = append(result.rows, tokenRow{ids: ids[start:min(start+m.maxLength, len(ids))]})
	}
	if result.rows == nil {
		result.outcome = lacksText
	}
	return result, nil
}

func (m *rowMaker) encodePiece(piece string, isFirst bool) (ids []int32, err error) {
	err = m.within(len(piece), func() (err error) {
		if isFirst {
			ids, err = m.Tokenizer.EncodePlain(piece)
		} else {
			ids, err = m.continuation(piece)
		}
		return err
	})
	return ids, err
}

// cutIntoPieces divides a long text for the cores.
func cutIntoPieces(text string) (pieces []string) {
	for len(text) > 2*pieceBytes {
		end := firstPiece(text)
		pieces = append(pieces, text[:end])
		text = text[end:]
	}
	return append(pieces, text)
}

const pieceBytes = 32 << 10

// firstPiece returns the length of that of a text with over twice pieceBytes, and looks no further than that.
// It cuts before a space between two words, where a token starts anyway.
func firstPiece(text string) int {
	end := pieceBytes
	for end < 2*pieceBytes && (text[end] != ' ' || text[end-1] <= ' ') {
		end++
	}
	if end == 2*pieceBytes { // a script without spaces
		end = max(strings.LastIndexByte(text[:end], '\n')+1, pieceBytes)
	}
	for !utf8.RuneStart(text[end]) {
		end--
	}
	return end
}
