package data

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/trainhost/trainhost/internal/data/source"
	"github.com/trainhost/trainhost/internal/tensor"
)

var errTextChanged = errors.New("the file changed while it was read; leave it as it is until the run has started")

// characterIDs numbers a text's characters. Up to 256 different ones take a byte each.
func (e *Encoding) characterIDs(text *source.Text, r request) (*source.Array, error) {
	if !e.isText() {
		return nil, errNotText
	}
	n := newCharacterNumbers(e.Columns[0].Classes)
	n.skipsUnknown = r.own && e.BeganWithVersion1() // as when that run was scored on its test text
	typ := tensor.Type{DType: n.dtype, Shape: tensor.Shape{text.Length}}
	ids := &source.Array{Values: &tensor.Tensor{DType: typ.DType, Shape: typ.Shape}}
	if r.Ranks.IsWorthDividing(int64(typ.Bytes())) {
		ids.Divided = r.Ranks.NewArray(typ)
	} else {
		ids.Values = tensor.New(typ.DType, typ.Shape)
	}
	size, written := typ.DType.Size(), 0
	var passing []byte
	err := text.Each(func(piece string) error {
		most := utf8.RuneCountInString(piece) * size
		if written+most > typ.Bytes() {
			return errTextChanged
		}
		if ids.Divided == nil {
			count, err := n.write(ids.Values.Data[written:], piece)
			written += count * size
			return err
		}
		if most > len(passing) {
			passing = tensor.AlignedBytes(most)
		}
		count, err := n.write(passing, piece)
		if err == nil {
			_, err = ids.Divided.Write(passing[:count*size])
		}
		written += count * size
		return err
	})
	return sliceIDs(ids, 0, written/size), err
}

// characterNumbers numbers the pieces of one text, in order.
type characterNumbers struct {
	// Both hold an id plus 1.
	ascii        [utf8.RuneSelf]int
	others       map[rune]int
	dtype        tensor.DType
	skipsUnknown bool
	// lines counts those that earlier pieces have ended.
	lines int
}

func newCharacterNumbers(characters []string) *characterNumbers {
	n := &characterNumbers{others: map[rune]int{}, dtype: tensor.Int32}
	for id, character := range characters {
		if c, _ := utf8.DecodeRuneInString(character); c < utf8.RuneSelf {
			n.ascii[c] = id + 1
		} else {
			n.others[c] = id + 1
		}
	}
	if len(characters) <= 256 {
		n.dtype = tensor.Uint8
	}
	return n
}

// write returns how many ids it has put in out.
func (n *characterNumbers) write(out []byte, piece string) (count int, err error) {
	wide, isNarrow := tensor.View[int32](out), n.dtype == tensor.Uint8
	for at, c := range piece {
		var id int
		if c < utf8.RuneSelf {
			id = n.ascii[c]
		} else {
			id = n.others[c]
		}
		switch {
		case id == 0 && n.skipsUnknown:
			continue
		case id == 0:
			return 0, fmt.Errorf("line %d has the character %q, which the model does not know, as its training text lacked it; "+
				"remove it, or train a new model on a text that has it", 1+n.lines+strings.Count(piece[:at], "\n"), c)
		case isNarrow:
			out[count] = byte(id - 1)
		default:
			wide[count] = int32(id - 1)
		}
		count++
	}
	n.lines += strings.Count(piece, "\n")
	return count, nil
}
