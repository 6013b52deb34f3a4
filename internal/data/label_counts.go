package data

import (
	"slices"
	"strconv"

	"github.com/trainhost/trainhost/internal/tensor"
)

// kindOfKept is labelKind of the labels that are not the ignored one, which is as the job spells it.
func (e *Encoding) kindOfKept(y *column, format Format, ignored string) LabelKind {
	kind := e.labelKind(y, format)
	value, err := strconv.ParseFloat(ignored, 64)
	if kind != Probabilities || err != nil {
		return kind
	}
	value = y.stored.DType.Convert(value)
	length := 1
	if shape := y.stored.Shape; len(shape) > 1 {
		length = shape[len(shape)-1]
	}
	// A one-hot vector is ignored whole or not at all.
	oneHot := length > 1
	for begin, size := 0, y.stored.Shape.Size(); begin < size; begin += length {
		var ones, hidden int
		for i := range length {
			switch y.stored.At(begin + i) {
			case value:
				hidden++
			case 1:
				ones++
			case 0:
			default:
				return Probabilities
			}
		}
		oneHot = oneHot && (hidden == length || (hidden == 0 && ones == 1))
	}
	if oneHot {
		return OneHot
	}
	return Binary
}

// countClasses returns how many labels each class has, if the classes have names that are not all numbers.
func (e *Encoding) countClasses(labels *tensor.Tensor) []int {
	if !slices.ContainsFunc(e.Classes, func(name string) bool { return !isNumber(name) }) {
		return nil
	}
	counts := make([]int, len(e.Classes))
	for i := range labels.Shape.Size() {
		if class := int(labels.At(i)); class >= 0 && class < len(counts) {
			counts[class]++
		}
	}
	return counts
}
