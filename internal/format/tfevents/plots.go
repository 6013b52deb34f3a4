package tfevents

import (
	"bytes"
	"encoding/binary"
	"image"
	"image/png"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// The field numbers of the messages Summary.Image and HistogramProto.
const (
	imageHeight   = 1
	imageWidth    = 2
	imageChannels = 3
	imageBytes    = 4

	histogramMin          = 1
	histogramMax          = 2
	histogramCount        = 3
	histogramSum          = 4
	histogramSumOfSquares = 5
	histogramLimits       = 6
	histogramBuckets      = 7
)

// Plot is an image or a histogram with its tag, as an encoded Summary.Value.
type Plot []byte

// NewImage takes 1, 3 or 4 bytes for each pixel, row by row: grey, RGB or RGBA. The image must not be empty.
func NewImage(tag string, pixels []byte, height, width int) (Plot, error) {
	bounds := image.Rect(0, 0, width, height)
	channels := len(pixels) / (height * width)
	var picture image.Image
	switch channels {
	case 1:
		picture = &image.Gray{Pix: pixels, Stride: width, Rect: bounds}
	case 3:
		opaque := image.NewNRGBA(bounds)
		for i := range height * width {
			copy(opaque.Pix[4*i:], pixels[3*i:][:3])
			opaque.Pix[4*i+3] = math.MaxUint8
		}
		picture = opaque
	default:
		picture = &image.NRGBA{Pix: pixels, Stride: 4 * width, Rect: bounds}
	}
	var encoded bytes.Buffer
	if err := (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(&encoded, picture); err != nil {
		return nil, err
	}
	message := appendInt(nil, imageHeight, height)
	message = appendInt(message, imageWidth, width)
	message = appendInt(message, imageChannels, channels)
	message = appendBytes(message, imageBytes, encoded.Bytes())
	return newPlot(tag, valueImage, message), nil
}

// Histogram describes some numbers.
type Histogram struct {
	Min, Max, Sum, SumOfSquares float64
	// Counts has those of equal buckets from Min to Max.
	Counts []float64
}

// NewHistogram writes one bucket if all numbers are equal, and an empty one at 0 if there are none.
func NewHistogram(tag string, h Histogram) Plot {
	count := 0.0
	for _, inBucket := range h.Counts {
		count += inBucket
	}
	if count == 0 {
		h = Histogram{}
	}
	if h.Min == h.Max {
		h.Counts = []float64{count}
	}
	var limits, buckets []byte
	for i, inBucket := range h.Counts {
		upper := h.Min + (h.Max-h.Min)*float64(i+1)/float64(len(h.Counts))
		limits = binary.LittleEndian.AppendUint64(limits, math.Float64bits(upper))
		buckets = binary.LittleEndian.AppendUint64(buckets, math.Float64bits(inBucket))
	}
	message := appendDouble(nil, histogramMin, h.Min)
	message = appendDouble(message, histogramMax, h.Max)
	message = appendDouble(message, histogramCount, count)
	message = appendDouble(message, histogramSum, h.Sum)
	message = appendDouble(message, histogramSumOfSquares, h.SumOfSquares)
	message = appendBytes(message, histogramLimits, limits)
	message = appendBytes(message, histogramBuckets, buckets)
	return newPlot(tag, valueHistogram, message)
}

func newPlot(tag string, field protowire.Number, message []byte) Plot {
	return appendBytes(appendBytes(nil, valueTag, []byte(tag)), field, message)
}

// Tag returns the plot's.
func (p Plot) Tag() string { return parseScalar(p).Tag }

func isPlot(value []byte) bool {
	for field := range fields(value) {
		if field == valueImage || field == valueHistogram {
			return true
		}
	}
	return false
}

func appendInt(b []byte, field protowire.Number, value int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(b, field, protowire.VarintType), uint64(value))
}

func appendDouble(b []byte, field protowire.Number, value float64) []byte {
	return protowire.AppendFixed64(protowire.AppendTag(b, field, protowire.Fixed64Type), math.Float64bits(value))
}

func appendBytes(b []byte, field protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(b, field, protowire.BytesType), value)
}
