package data

// Images are saved in [0, 1], from 0 to 255 or standardized, and a model that has learned one is useless on another.
// So the encoding keeps the range of its training rows. Image files are brought to it, since their values are known
// to be pixels. Arrays that are plainly in another range are refused.

import (
	"fmt"
	"math"

	"github.com/trainhost/trainhost/internal/tensor"
)

// Range describes the values of an input before data.scale.
type Range struct {
	Low  float64 `json:"low"`
	High float64 `json:"high"`
	// Whole says that none has a fraction.
	Whole bool `json:"whole,omitempty"`
}

// The largest values of image files, and the least that shows values not to be in [0, 1].
const (
	whiteByte, whiteWord = 255, 65535
	beyondUnit           = 32
)

// startsAtZero allows for noise.
func (r Range) startsAtZero() bool { return r.Low >= -r.High/2 }

func (r Range) isUnit() bool { return r.startsAtZero() && r.High <= 1.5 }

func (r Range) String() string { return fmt.Sprintf("from %.4g to %.5g", r.Low, r.High) }

// couldBeImages reports whether the rows have several axes, or are long enough to be flattened images.
func (a *array) couldBeImages() bool {
	const fewestPixels = 16
	return len(a.Values.Shape) > 1 && a.Values.Shape.Size() > 0 && (len(a.Values.Shape) > 2 || a.Values.Shape[1] >= fewestPixels)
}

func (a *array) isImageShaped() bool {
	const fewestOnASide = 8
	row := a.Values.Shape[1:]
	return len(row) == 3 || (len(row) == 2 && min(row[0], row[1]) >= fewestOnASide)
}

// arePixels reports whether the values came from image files, as bytes or as the floats of 16-bit images.
func (a *array) arePixels() bool { return a.Pixels || a.Paths != nil }

func (a *array) byteUnit() int {
	switch {
	case a.Values.DType != tensor.Uint8:
		return 0
	case a.Pixels:
		return whiteByte
	}
	return 1
}

func (a *array) trainingRange() (*Range, error) {
	switch {
	case !a.couldBeImages():
		return nil, nil
	case a.arePixels():
		return &Range{High: 1}, nil
	}
	stored, err := a.storedRange()
	return &stored, err
}

// storedRange looks at about a million values, in evenly spaced rows or in the first of those on disk.
func (a *array) storedRange() (Range, error) {
	const mostValues = 1 << 20
	width := a.Values.Shape[1:].Size()
	x, err := a.Sample()
	if err != nil {
		return Range{}, err
	}
	r := Range{Low: math.MaxFloat64, High: -math.MaxFloat64, Whole: true}
	for row, stride := 0, x.Shape.Size()/mostValues+1; row < x.Shape[0]; row += stride {
		for i := range width {
			if value := x.At(row*width + i); math.Abs(value) <= math.MaxFloat64 { // the others are refused with their row
				r.Low, r.High = min(r.Low, value), max(r.High, value)
				r.Whole = r.Whole && value == math.Trunc(value)
			}
		}
	}
	return r, nil
}

// matchRange brings an array that has just been read into the range of the column's training rows.
func (c *Column) matchRange(a *array) error {
	trained := c.Range
	if trained == nil || !a.couldBeImages() || c.isInteger() {
		return nil
	}
	areBytes := a.Values.DType == tensor.Uint8
	if areBytes && (c.ByteUnit == whiteByte || (c.ByteUnit == 1 && !trained.isUnit())) {
		return nil // they mean what they meant in training
	}
	stored, err := a.storedRange()
	if err != nil {
		return err
	}
	var fits bool
	switch {
	case a.arePixels():
		fits = a.rescalePixels(stored, *trained, c.ByteUnit)
	case trained.isUnit() && areBytes && c.ByteUnit == 0 && a.isImageShaped():
		a.Pixels, fits = stored.High > 1, true
	default:
		fits = !a.plainlyDiffers(stored, *trained)
	}
	if fits {
		return nil
	}
	return fmt.Errorf("its values are %v, but those of the training rows were %v; "+
		"scale them as those were, and save them as %s in a .npz file", stored, trained, c.shown())
}

// rescalePixels gives image files the range of the training rows, if those were in [0, 1] or had the files' own values.
func (a *array) rescalePixels(stored, trained Range, byteUnit int) (fits bool) {
	reaches := func(white float64) bool { return trained.startsAtZero() && trained.High <= 1.5*white }
	if a.Pixels {
		a.Pixels = trained.isUnit()
		if a.Pixels {
			return byteUnit == 0 || stored.High <= 1 // bytes of 0 and 1 are not divided
		}
		return reaches(whiteByte) && stored.High <= 2*trained.High
	}
	switch {
	case trained.isUnit():
		return true
	case reaches(whiteWord) && stored.High*whiteWord <= 2*trained.High:
		a.white = whiteWord
	case reaches(whiteByte) && stored.High*whiteByte <= 2*trained.High:
		a.white = whiteByte
	default:
		return false
	}
	return true
}

// plainlyDiffers asks for more evidence of rows that are not shaped like images, since their new values may well be extreme.
func (a *array) plainlyDiffers(stored, trained Range) bool {
	images := a.isImageShaped()
	switch {
	case trained.isUnit() && stored.High >= beyondUnit:
		return images || (stored.Whole && stored.Low >= 0 && stored.High <= whiteByte)
	case trained.isUnit():
		return images && trained.Low >= 0 && !stored.startsAtZero() && stored.Low <= -0.4
	case trained.startsAtZero() && trained.High >= beyondUnit:
		const timesLarger = 16
		isSmall := stored.isUnit() || (!stored.startsAtZero() && stored.High < beyondUnit/4 && trained.Low >= 0)
		otherDepth := stored.High > timesLarger*trained.High || (a.Values.DType == tensor.Uint8 && trained.High > timesLarger*whiteByte)
		return (isSmall && !stored.Whole && (images || trained.Whole)) || (images && otherDepth)
	}
	return images && trained.High < beyondUnit/4 && stored.startsAtZero() && stored.High >= 2*beyondUnit
}
