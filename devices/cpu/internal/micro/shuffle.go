package micro

import "math"

// shuffleLanes is the length of the vectors that a Shuffle works on, at any level.
const shuffleLanes = 8

// A Shuffle picks channels from pixels, with repeats and in any order.
type Shuffle struct {
	channels []int
	steps    []shuffleStep // nil if the pixels do not suit vectors
}

// A shuffleStep sets some lanes of one vector of dst to lanes of one vector of src.
type shuffleStep struct {
	src, dst int
	lanes    [shuffleLanes]int32 // the sign bit marks those that are set
}

// shuffling is the argument of the kernel.
type shuffling struct {
	dst, src                     []float32
	steps                        []shuffleStep
	pixels, dstStride, srcStride int
}

// NewShuffle returns the shuffle that sets dst[i] = src[channels[i]] for source pixels of that size.
func NewShuffle(channels []int, size int) *Shuffle {
	s := &Shuffle{channels: channels}
	if size < shuffleLanes || len(channels)%shuffleLanes != 0 {
		return s
	}
	for dst := 0; dst < len(channels); dst += shuffleLanes {
		var done [shuffleLanes]bool
		for first, channel := range channels[dst:][:shuffleLanes] {
			if done[first] {
				continue
			}
			step := shuffleStep{src: min(channel, size-shuffleLanes), dst: dst}
			for i := first; i < shuffleLanes; i++ {
				if lane := channels[dst+i] - step.src; 0 <= lane && lane < shuffleLanes {
					step.lanes[i], done[i] = int32(lane)|math.MinInt32, true
				}
			}
			s.steps = append(s.steps, step)
		}
	}
	return s
}

// Shuffle applies s to so many pixels.
func (k Kernels) Shuffle(s *Shuffle, dst, src []float32, pixels, dstStride, srcStride int) {
	if pixels == 0 || k.shuffle(&shuffling{dst, src, s.steps, pixels, dstStride, srcStride}) {
		return
	}
	for pixel := range pixels {
		to, from := dst[pixel*dstStride:][:len(s.channels)], src[pixel*srcStride:]
		for i, channel := range s.channels {
			to[i] = from[channel]
		}
	}
}
