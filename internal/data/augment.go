package data

import (
	"fmt"
	"math/bits"
	"math/rand/v2"

	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

func checkAugment(augment job.Augment, row, labels tensor.Shape) error {
	if augment == (job.Augment{}) {
		return nil
	}
	shape, err := imageShape(row)
	if err != nil {
		return fmt.Errorf("data.augment %w", err)
	}
	if augment.CropPadding >= min(shape.Height, shape.Width) {
		return fmt.Errorf("a crop_padding of %d can move an image of %dx%d out of sight; lower it", augment.CropPadding, shape.Height, shape.Width)
	}
	isScaledMask := len(labels) >= 2 && min(labels[0], labels[1]) > 2 && labels[0]*row[1] == labels[1]*row[0]
	if isScaledMask && !isMask(row, labels) {
		return fmt.Errorf("data.augment cannot move labels of %dx%d with images of %dx%d; give the masks the images' size, or remove it",
			labels[0], labels[1], row[0], row[1])
	}
	return nil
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

// augment moves each image in place, and with it labels that have one entry for each pixel.
func (p Plan) augment(b *Batch, epoch int64) {
	if p.Augment == (job.Augment{}) {
		return
	}
	movesLabels := b.Y != nil && isMask(b.X.Shape[1:], b.Y.Shape[1:])
	for i, row := range b.Rows {
		m := p.motion(epoch, row)
		m.apply(b.X, i, 0)
		if movesLabels {
			m.apply(b.Y, i, paddingBits(b.Y.DType))
		}
	}
}

// apply treats the elements as bits, so that it serves float32 and int32 alike.
func (m motion) apply(batch *tensor.Tensor, index int, border uint32) {
	size := batch.Shape[1:].Size()
	image, line := tensor.View[uint32](batch.Data)[index*size:][:size], size/batch.Shape[1]
	pixel := line / batch.Shape[2]
	for start := 0; start < size; start += line {
		if m.flipX {
			reverse(image[start:][:line], pixel)
		}
		shift(image[start:][:line], m.right*pixel, border)
	}
	if m.flipY {
		reverse(image, line)
	}
	shift(image, m.down*line, border)
}

// reverse turns around the order of groups of that length.
func reverse(values []uint32, group int) {
	for low, high := 0, len(values)-group; low < high; low, high = low+group, high-group {
		for i := range group {
			values[low+i], values[high+i] = values[high+i], values[low+i]
		}
	}
}

// shift moves values toward the end, and leaves the border behind.
func shift(values []uint32, by int, border uint32) {
	if by > 0 {
		copy(values[by:], values)
		fill(values[:by], border)
	} else if by < 0 {
		fill(values[copy(values, values[-by:]):], border)
	}
}
