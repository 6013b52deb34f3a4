package data

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/data/source"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// fitText is fit for a text. Its columns are x, windows of characters, and y, the characters that follow each.
func (e *Encoding) fitText(text *source.Text, r request) (*Set, error) {
	window, characters := cmp.Or(r.window(), source.DefaultWindow), text.Alphabet
	if r.Inherited.KeepsInputs() {
		if !r.Inherited.model.isText() {
			return nil, errNotText
		}
		characters = r.Inherited.model.Columns[0].Classes
	}
	usual := []string{job.DefaultInput, job.DefaultTarget}
	for _, c := range e.Columns {
		switch {
		case !slices.Contains(usual, c.Name):
			return nil, source.Lacks(c.Name, "", usual)
		case !c.isInteger() || c.Weight:
			return nil, errors.New("text needs a model that starts with an embedding, " +
				"and a loss that takes class numbers, such as softmax_cross_entropy")
		case r.config.Scale != 1 || r.config.Standardize != nil || len(r.config.Columns) > 0:
			return nil, errors.New("data.scale, data.standardize and data.columns cannot change characters; remove them")
		}
		c.Shape, c.Text, c.Classes = []int{window}, true, characters
		if c.Input {
			c.Scale = 1
		}
		if c.Target {
			c.Labels = ClassNumbers
		}
	}
	e.fitHeldOut(nil, r)
	r.columns = e.Columns
	return e.divideText(text, r)
}

var errNotText = errors.New("this is text, and the model was not trained on text")

// window returns the characters in a row of a text.
func (e *Encoding) window() int { return e.Columns[0].Shape[0] }

// divideText makes the training split of a run's text and, with a validation_split, the test split.
func (e *Encoding) divideText(text *source.Text, r request) (*Set, error) {
	name := r.config.Train.String()
	ids, err := e.characterIDs(text, r)
	if err != nil {
		return nil, err
	}
	window := e.window()
	head, tail := e.cutText(ids, e.heldOut(r).Share)
	set := &Set{Encoding: e}
	if set.Train, err = e.windows(name, head, cmp.Or(r.config.Stride, window), r); err != nil {
		return nil, err
	}
	r.inform("%s: %d different characters, in %d windows of %d to train on", name, len(e.Columns[0].Classes), set.Train.Rows(), window)
	if tail != nil {
		r.inform("%s: holding out the last %d characters", name, tail.Values.Shape[0])
		set.Test, err = e.windows(name, tail, window, r)
	}
	return set, err
}

// applyText makes consecutive windows of a text.
func (e *Encoding) applyText(name string, text *source.Text, r request) (*Split, error) {
	ids, err := e.characterIDs(text, r)
	if err != nil {
		return nil, err
	}
	return e.windows(name, ids, e.window(), r)
}

// cutText holds out an unbroken tail of at least one window, since windows drawn at random would overlap the training ones.
func (e *Encoding) cutText(ids *source.Array, share float64) (head, tail *source.Array) {
	if share == 0 {
		return ids, nil
	}
	length := ids.Values.Shape[0]
	cut := max(length-max(int(float64(length)*share+0.5), e.window()+1), 0)
	return sliceIDs(ids, 0, cut), sliceIDs(ids, cut, length)
}

// sliceIDs returns a view of some characters.
func sliceIDs(ids *source.Array, begin, end int) *source.Array {
	if ids.Divided == nil {
		return &source.Array{Values: ids.Values.Rows(begin, end)}
	}
	dtype := ids.Values.DType
	values := &tensor.Tensor{DType: dtype, Shape: tensor.Shape{end - begin}}
	return &source.Array{Values: values, Divided: ids.Divided.Slice(begin*dtype.Size(), end*dtype.Size())}
}

// windows makes a row of every offset in ids without copying them, and selects those a stride apart.
// A last window that overlaps the one before it reaches the end of the text, and masks the labels that they share.
func (e *Encoding) windows(name string, ids *source.Array, stride int, r request) (*Split, error) {
	window, length := e.window(), ids.Values.Shape[0]
	last := length - window
	if slices.Contains(namesOf(r.columns), job.DefaultTarget) {
		last--
	}
	if last < 0 {
		return nil, fmt.Errorf("there are %d characters to use, and a window needs %d; "+
			"give more text, or train with a smaller data.window", length, length-last)
	}
	s := &Split{Name: name, index: make([]int, 0, last/stride+2)}
	for offset := 0; offset <= last; offset += stride {
		s.index = append(s.index, offset)
	}
	var shared overlap
	rest := last % stride
	if rest > 0 && (!r.own || !e.BeganWithVersion1()) {
		s.index = append(s.index, last)
		shared = overlap{row: last, labels: max(window-rest, 0)}
	}
	for _, entry := range r.columns {
		own := ids
		if entry.Name == job.DefaultTarget {
			own = sliceIDs(ids, 1, length)
		}
		c := &splitColumn{entry: entry, stored: own.Values, divided: own.Divided, row: entry.Type(), width: window, step: 1, scale: 1}
		if entry.isLabels() {
			c.overlap = shared
		}
		s.columns = append(s.columns, c)
	}
	return s, nil
}
