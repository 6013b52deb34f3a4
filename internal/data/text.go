package data

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/trainhost/trainhost/internal/tensor"
)

const defaultWindow = 64

// alphabet returns the different characters of a text, in order.
func alphabet(text string) []string {
	var ascii [utf8.RuneSelf]bool
	seen := map[rune]bool{}
	for _, r := range text {
		if r >= utf8.RuneSelf {
			seen[r] = true
		} else if !ascii[r] {
			ascii[r], seen[r] = true, true
		}
	}
	var characters []string
	for _, r := range slices.Sorted(maps.Keys(seen)) {
		characters = append(characters, string(r))
	}
	return characters
}

func fitText(a *arrays, r request) (*Set, error) {
	switch config := r.config; {
	case !r.Format.IntegerInputs || !r.Format.IntegerLabels:
		return nil, errors.New("text needs a model that starts with an embedding, and a loss that takes class numbers, such as softmax_cross_entropy")
	case config.Scale != 1 || config.Standardize != nil:
		return nil, errors.New("data.scale and data.standardize cannot change characters; remove them")
	}
	window := cmp.Or(r.config.Window, defaultWindow)
	row := rowOf(tensor.Type{DType: tensor.Int32, Shape: tensor.Shape{window}})
	e := &Encoding{Version: encodingVersion, X: row, Y: row, Scale: 1, Labels: ClassNumbers, Classes: alphabet(a.text), Text: true}
	e.Reading = a.reading
	if old := r.Inherited.inputs; old != nil {
		e.Classes, e.Text = old.Classes, old.Text
	}
	e.fitHeldOut(a, r)
	return e.divideText(a.text, r)
}

// divideText makes the training split of a run's text and, with a validation_split, the test split.
func (e *Encoding) divideText(text string, r request) (*Set, error) {
	name, window := r.config.Train.String(), e.X.Shape[0]
	ids, err := e.characterIDs(text, r)
	if err != nil {
		return nil, err
	}
	head, tail := e.cutText(ids, e.heldOut(r).Share)
	set := &Set{Encoding: e}
	if set.Train, err = e.windows(name, head, cmp.Or(r.config.Stride, window), WithLabels, r); err != nil {
		return nil, err
	}
	r.inform("%s: %d different characters, in %d windows of %d to train on", name, len(e.Classes), set.Train.Rows(), window)
	if tail != nil {
		r.inform("%s: holding out the last %d characters", name, tail.Shape[0])
		set.Test, err = e.windows(name, tail, window, WithLabels, r)
	}
	return set, err
}

// applyText makes consecutive windows of a text.
func (e *Encoding) applyText(name, text string, use Use, r request) (*Split, error) {
	ids, err := e.characterIDs(text, r)
	if err != nil {
		return nil, err
	}
	return e.windows(name, ids, e.X.Shape[0], use, r)
}

// characterIDs numbers a text's characters. Up to 256 different ones take a byte each.
func (e *Encoding) characterIDs(text string, r request) (*tensor.Tensor, error) {
	if !e.Text {
		return nil, errors.New("this is text, and the model was not trained on text")
	}
	var ascii [utf8.RuneSelf]int
	others := map[rune]int{} // both hold an id plus 1
	for id, character := range e.Classes {
		if c, _ := utf8.DecodeRuneInString(character); c < utf8.RuneSelf {
			ascii[c] = id + 1
		} else {
			others[c] = id + 1
		}
	}
	dtype := tensor.Int32
	if len(e.Classes) <= 256 {
		dtype = tensor.Uint8
	}
	ids := tensor.New(dtype, tensor.Shape{utf8.RuneCountInString(text)})
	wide, count := tensor.View[int32](ids.Data), 0
	for at, c := range text {
		var id int
		if c < utf8.RuneSelf {
			id = ascii[c]
		} else {
			id = others[c]
		}
		switch {
		case id == 0 && r.own && e.BeganWithVersion1():
			continue // as when that run was scored on its test text
		case id == 0:
			return nil, fmt.Errorf("line %d has the character %q, which the model does not know, as its training text lacked it; "+
				"remove it, or train a new model on a text that has it", 1+strings.Count(text[:at], "\n"), c)
		case dtype == tensor.Uint8:
			ids.Data[count] = byte(id - 1)
		default:
			wide[count] = int32(id - 1)
		}
		count++
	}
	return ids.Rows(0, count), nil
}

// cutText holds out an unbroken tail of at least one window, since windows drawn at random would overlap the training ones.
func (e *Encoding) cutText(ids *tensor.Tensor, share float64) (head, tail *tensor.Tensor) {
	if share == 0 {
		return ids, nil
	}
	length := ids.Shape[0]
	cut := max(length-max(int(float64(length)*share+0.5), e.X.Shape[0]+1), 0)
	return ids.Rows(0, cut), ids.Rows(cut, length)
}

// windows makes a row of every offset in ids without copying them, and selects those a stride apart.
// A last window that overlaps the one before it reaches the end of the text, and has padding for the labels that they share.
func (e *Encoding) windows(name string, ids *tensor.Tensor, stride int, use Use, r request) (*Split, error) {
	window, length := e.X.Shape[0], ids.Shape[0]
	last := length - window
	if use == WithLabels {
		last--
	}
	if last < 0 {
		return nil, fmt.Errorf("there are %d characters to use, and a window needs %d; give more text, or train with a smaller data.window", length, length-last)
	}
	from := func(offset int) *column {
		return &column{stored: ids.Rows(offset, length), row: e.X.Type(), width: window, step: 1, scale: 1}
	}
	s := &Split{Name: name, x: from(0), index: make([]int, 0, last/stride+2)}
	for offset := 0; offset <= last; offset += stride {
		s.index = append(s.index, offset)
	}
	if use == WithLabels {
		s.y = from(1)
	}
	rest := last % stride
	if rest > 0 && (!r.own || !e.BeganWithVersion1()) {
		s.index = append(s.index, last)
		s.overlap = overlap{row: last, labels: max(window-rest, 0)}
	}
	return s, nil
}
