// Package picture decodes image files into upright bytes of a chosen size.
package picture

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"image"
	"image/color"
	_ "image/gif" // the web's images often have another format than their name says
	_ "image/jpeg"
	_ "image/png"
	"io"
	"path/filepath"
	"slices"
	"strings"

	_ "golang.org/x/image/bmp"
	"golang.org/x/image/draw"
	_ "golang.org/x/image/webp"

	"github.com/trainhost/trainhost/internal/files"
)

// A few bytes can declare any size, and a decoder allocates it at once.
const (
	mostPixels = 1 << 28
	mostSide   = 1<<16 - 1
)

// Endings lists those of image files' names, in lower case.
var Endings = []string{".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".webp"}

// IsNamed reports whether path has the name of an image.
func IsNamed(path string) bool { return slices.Contains(Endings, strings.ToLower(filepath.Ext(path))) }

// Shape is the size of an upright image. Channels is 1 for grey and 3 for colour.
type Shape struct {
	Height, Width, Channels int
}

// Header is what the start of a file tells.
type Header struct {
	Shape
	orientation orientation
}

// ReadHeader refuses an image that is too large to decode.
func ReadHeader(file io.ReaderAt, size int64) (Header, error) {
	head := make([]byte, min(size, 64))
	if _, err := io.ReadFull(io.NewSectionReader(file, 0, size), head); err != nil {
		return Header{}, explain(err)
	}
	config, format, err := image.DecodeConfig(io.NewSectionReader(file, 0, size))
	switch {
	case errors.Is(err, image.ErrFormat):
		return Header{}, cmp.Or(files.Diagnose(head), errors.New("this is not a PNG, JPEG, BMP, GIF or WebP image; convert or remove it"))
	case err != nil:
		return Header{}, explain(err)
	case min(config.Width, config.Height) < 1 || max(config.Width, config.Height) > mostSide || config.Width*config.Height > mostPixels:
		return Header{}, fmt.Errorf("it declares %dx%d pixels, and an image has from 1 to %d, with at most %d on a side; shrink or remove it",
			config.Height, config.Width, mostPixels, mostSide)
	}
	h := Header{Shape: Shape{Height: config.Height, Width: config.Width, Channels: 3}}
	const colorTypeOffset, greyWithAlpha = 25, 4 // which Go decodes as colour
	if isGrey(config.ColorModel) || format == "png" && head[colorTypeOffset] == greyWithAlpha {
		h.Channels = 1
	}
	if h.orientation = readOrientation(bufio.NewReader(io.NewSectionReader(file, 0, size)), format); h.orientation.transposed {
		h.Height, h.Width = h.Width, h.Height
	}
	return h, nil
}

func isGrey(model color.Model) bool {
	if palette, ok := model.(color.Palette); ok {
		return len(palette) > 0 && !slices.ContainsFunc(palette, func(c color.Color) bool {
			r, g, b, _ := c.RGBA()
			return r != g || g != b
		})
	}
	return model == color.GrayModel || model == color.Gray16Model
}

func explain(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the image is cut short; copy or download it again, or remove it")
	}
	return fmt.Errorf("the image is damaged or of a rare kind (%w); save it again or remove it", files.Cause(err))
}

// WorkingBytes estimates the memory that Decode needs for a result of that shape.
func (h Header) WorkingBytes(shape Shape) int64 {
	const perPixel, perScaledPixel = 16, 32 // a progressive JPEG's coefficients, and the scaler's first pass
	return int64(h.Height)*int64(h.Width)*perPixel + int64(max(h.Height, h.Width))*int64(max(shape.Height, shape.Width))*perScaledPixel
}

// Decode stretches the image to shape, over white where it is transparent, and writes its bytes to out.
func Decode(out []byte, shape Shape, content []byte) error {
	h, err := ReadHeader(bytes.NewReader(content), int64(len(content)))
	if err != nil {
		return err
	}
	source, _, err := image.Decode(bytes.NewReader(content))
	if err != nil {
		return explain(err)
	}
	bounds := image.Rect(0, 0, shape.Width, shape.Height)
	if h.orientation.transposed {
		bounds = image.Rect(0, 0, shape.Height, shape.Width)
	}
	scaled := image.NewRGBA(bounds)
	if source.Bounds().Size() == bounds.Size() {
		draw.Draw(scaled, bounds, source, source.Bounds().Min, draw.Src)
	} else {
		draw.BiLinear.Scale(scaled, bounds, source, source.Bounds(), draw.Src, nil) // widens its kernel to shrink, so nothing aliases
	}
	for y := range shape.Height {
		for x := range shape.Width {
			pixel := scaled.Pix[scaled.PixOffset(h.orientation.stored(x, y, shape)):][:4]
			white := 255 - pixel[3] // the colours are premultiplied
			r, g, b := pixel[0]+white, pixel[1]+white, pixel[2]+white
			if shape.Channels == 1 {
				out[0], _, _ = color.RGBToYCbCr(r, g, b)
			} else {
				out[0], out[1], out[2] = r, g, b
			}
			out = out[shape.Channels:]
		}
	}
	return nil
}
