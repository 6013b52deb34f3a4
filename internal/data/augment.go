package data

import (
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// firstImage returns the first input that is an image, or nil.
func firstImage(columns []*Column) *Column {
	at := slices.IndexFunc(columns, func(c *Column) bool { return c.Input && c.Image })
	if at < 0 {
		return nil
	}
	return columns[at]
}

// checkAugment refuses columns that belong to the image's pixels, and could not be moved with them.
func (e *Encoding) checkAugment(augment job.Augment) error {
	if augment == (job.Augment{}) {
		return nil
	}
	image := firstImage(e.Columns)
	height, width := image.Shape[0], image.Shape[1]
	if augment.CropPadding >= min(height, width) {
		return fmt.Errorf("a crop_padding of %d can move an image of %dx%d out of sight; lower it", augment.CropPadding, height, width)
	}
	for _, c := range e.Columns {
		row := c.Shape
		isScaledMask := len(row) >= 2 && min(row[0], row[1]) > 2 && row[0]*width == row[1]*height
		if (c.Image || isScaledMask) && !haveSamePixels(row, image.Shape) {
			what := "labels"
			if c.Name != job.DefaultTarget {
				what = "the rows of " + c.shown() + ","
			}
			return fmt.Errorf("data.augment cannot move %s of %dx%d with images of %dx%d; give them the images' size, or remove it",
				what, row[0], row[1], height, width)
		}
	}
	return nil
}

// moves returns for each column whether a plan's augmentation moves it, as it does all that have the image's pixels.
func (s *Split) moves(plan Plan) []bool {
	var entries []*Column
	for _, c := range s.columns {
		entries = append(entries, c.entry)
	}
	image := firstImage(entries)
	moves := make([]bool, len(entries))
	for i, c := range entries {
		moves[i] = plan.Augment != job.Augment{} && image != nil && haveSamePixels(c.Shape, image.Shape)
	}
	return moves
}

// motion is what happens to one image in one epoch. Padding and cropping it comes to a shift.
type motion struct {
	flipX, flipY bool
	right, down  int
}

// motion depends on nothing but its arguments and the plan, so no batch size, order or resume changes it.
func (p Plan) motion(epoch int64, row int) motion {
	var source rand.PCG
	source.Seed(uint64(p.Seed), ^uint64(epoch)) // apart from the shuffle's numbers
	const spread = 0x9e3779b97f4a7c15
	source.Seed(source.Uint64()+uint64(row)*spread, source.Uint64()^uint64(row))
	offset := func() int {
		place, _ := bits.Mul64(source.Uint64(), uint64(2*p.Augment.CropPadding+1))
		return int(place) - p.Augment.CropPadding
	}
	flips := func(direction string) bool {
		return source.Uint64()>>63 == 1 && (p.Augment.Flip == direction || p.Augment.Flip == "both")
	}
	return motion{flipX: flips("horizontal"), flipY: flips("vertical"), right: offset(), down: offset()}
}

// augment moves each row of a column in place, with its mask. The border that a shift leaves is 0, and so is masked.
func (p Plan) augment(c BatchColumn, rows []int, epoch int64) {
	shape := c.Values.Shape[1:]
	size := shape.Size()
	values := tensor.View[uint32](c.Values.Data) // as bits, which serves float32 and int32 alike
	for i, row := range rows {
		m := p.motion(epoch, row)
		move(values[i*size:][:size], shape, m)
		if c.Mask != nil {
			move(c.Mask.Data[i*size:][:size], shape, m)
		}
	}
}

func move[T uint32 | byte](image []T, shape tensor.Shape, m motion) {
	line := len(image) / shape[0]
	pixel := line / shape[1]
	for start := 0; start < len(image); start += line {
		if m.flipX {
			reverse(image[start:][:line], pixel)
		}
		shift(image[start:][:line], m.right*pixel)
	}
	if m.flipY {
		reverse(image, line)
	}
	shift(image, m.down*line)
}

// reverse turns around the order of groups of that length.
func reverse[T uint32 | byte](values []T, group int) {
	for low, high := 0, len(values)-group; low < high; low, high = low+group, high-group {
		for i := range group {
			values[low+i], values[high+i] = values[high+i], values[low+i]
		}
	}
}

// shift moves values toward the end, and leaves zeros behind.
func shift[T uint32 | byte](values []T, by int) {
	if by > 0 {
		copy(values[by:], values)
		clear(values[:by])
	} else if by < 0 {
		clear(values[copy(values, values[-by:]):])
	}
}
