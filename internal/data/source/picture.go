package source

import (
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
	"github.com/trainhost/trainhost/internal/tensor"
)

// A few bytes can declare any size, and a decoder allocates it at once.
const (
	mostPixels = 1 << 28
	mostSide   = 1<<16 - 1
)

// imageEndings lists those of image files' names, in lower case.
var imageEndings = []string{".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".webp"}

// hasImageEnding reports whether path has the name of an image.
func hasImageEnding(path string) bool {
	return slices.Contains(imageEndings, strings.ToLower(filepath.Ext(path)))
}

// ImageShape is the size of an upright image. Channels is 1 for grey and 3 for colour.
type ImageShape struct {
	Height, Width, Channels int
}

// imageHeader is what the start of a file tells.
type imageHeader struct {
	ImageShape
	// Deep says that a channel has 16 bits.
	Deep        bool
	fileBytes   int64
	orientation orientation
}

// imageOptions say how files become pixels.
type imageOptions struct {
	// Floats asks for float32 in [0, 1], which keeps 16 bits, in place of bytes.
	Floats bool
	// OnWhite makes all that is transparent white, whatever that hides.
	OnWhite bool
	// Version1 looks for the orientation only where version 1 of the stored encoding did.
	Version1 bool
}

// readImageHeader refuses an image that is too large to decode.
func readImageHeader(file io.ReaderAt, size int64, options imageOptions) (imageHeader, error) {
	head := make([]byte, min(size, 64))
	if _, err := io.ReadFull(io.NewSectionReader(file, 0, size), head); err != nil {
		return imageHeader{}, explainImageError(err)
	}
	config, format, err := image.DecodeConfig(io.NewSectionReader(file, 0, size))
	switch {
	case errors.Is(err, image.ErrFormat):
		return imageHeader{}, cmp.Or(files.Diagnose(head), errors.New("this is not a PNG, JPEG, BMP, GIF or WebP image; convert or remove it"))
	case err != nil:
		return imageHeader{}, explainImageError(err)
	case min(config.Width, config.Height) < 1 || max(config.Width, config.Height) > mostSide || config.Width*config.Height > mostPixels:
		return imageHeader{}, fmt.Errorf("it declares %dx%d pixels, and an image has from 1 to %d, with at most %d on a side; "+
			"shrink or remove it", config.Height, config.Width, mostPixels, mostSide)
	}
	h := imageHeader{ImageShape: ImageShape{Height: config.Height, Width: config.Width, Channels: 3}, fileBytes: size}
	model := config.ColorModel
	h.Deep = model == color.Gray16Model || model == color.RGBA64Model || model == color.NRGBA64Model
	const colorTypeOffset, greyWithAlpha = 25, 4 // which Go decodes as colour
	if isGrey(model) || format == "png" && head[colorTypeOffset] == greyWithAlpha {
		h.Channels = 1
	}
	if options.Version1 {
		size = version1Length(file, size, format)
	}
	h.orientation = readOrientation(io.NewSectionReader(file, 0, size), format)
	if h.orientation.transposed {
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

func explainImageError(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the image is cut short; copy or download it again, or remove it")
	}
	return fmt.Errorf("the image is damaged or of a rare kind (%w); save it again or remove it", files.Cause(err))
}

// WorkingBytes estimates the memory that decodeImage needs for a result of that shape.
func (h imageHeader) WorkingBytes(shape ImageShape) int64 {
	// The largest are a progressive JPEG's coefficients, the scaler's first pass, and a result of 16 bits.
	const perPixel, perScaledPixel, perResultPixel, fileCopies = 16, 32, 8, 2
	decoding := int64(h.Height)*int64(h.Width)*perPixel + fileCopies*h.fileBytes
	scaling := int64(max(h.Height, h.Width)) * int64(max(shape.Height, shape.Width)) * perScaledPixel
	if h.Height == shape.Height && h.Width == shape.Width {
		scaling = 0
	}
	return decoding + scaling + int64(shape.Height)*int64(shape.Width)*perResultPixel
}

// decodeImage stretches the image to shape, fills in a ground where it is transparent, and writes its values to out.
func decodeImage(out []byte, shape ImageShape, content []byte, options imageOptions) error {
	h, err := readImageHeader(bytes.NewReader(content), int64(len(content)), options)
	if err != nil {
		return err
	}
	source, _, err := image.Decode(bytes.NewReader(content))
	if err != nil {
		return explainImageError(err)
	}
	bounds := image.Rect(0, 0, shape.Width, shape.Height)
	if h.orientation.transposed {
		bounds = image.Rect(0, 0, shape.Height, shape.Width)
	}
	scaled := scale(source, bounds, options.Floats && h.Deep)
	ground := uint32(white)
	if !options.OnWhite {
		ground = chooseGround(scaled)
	}
	put := putBytes
	if options.Floats {
		put = putFloats
	}
	size := len(out) / (shape.Height * shape.Width)
	for y := range shape.Height {
		for x := range shape.Width {
			pixel := scaled.RGBA64At(h.orientation.stored(x, y, shape))
			shows := uint16(ground * uint32(opaque-pixel.A) / opaque) // the colours are premultiplied
			put(out[:size], color.RGBA64{R: pixel.R + shows, G: pixel.G + shows, B: pixel.B + shows, A: opaque})
			out = out[size:]
		}
	}
	return nil
}

// canvas is an image.RGBA or an image.RGBA64.
type canvas interface {
	draw.RGBA64Image
	Opaque() bool
}

func scale(source image.Image, bounds image.Rectangle, deep bool) (scaled canvas) {
	if deep {
		scaled = image.NewRGBA64(bounds)
	} else {
		scaled = image.NewRGBA(bounds)
	}
	if source.Bounds().Size() == bounds.Size() {
		draw.Draw(scaled, bounds, source, source.Bounds().Min, draw.Src)
	} else {
		draw.BiLinear.Scale(scaled, bounds, source, source.Bounds(), draw.Src, nil) // widens its kernel to shrink, so nothing aliases
	}
	return scaled
}

// putBytes writes one channel or three, as out has room for.
func putBytes(out []byte, pixel color.RGBA64) {
	r, g, b := byte(pixel.R>>8), byte(pixel.G>>8), byte(pixel.B>>8)
	if len(out) == 1 {
		out[0], _, _ = color.RGBToYCbCr(r, g, b)
	} else {
		out[0], out[1], out[2] = r, g, b
	}
}

func putFloats(out []byte, pixel color.RGBA64) {
	values := tensor.View[float32](out)
	if len(values) == 1 {
		values[0] = float32(luma(pixel)) / white
		return
	}
	for i, channel := range [...]uint16{pixel.R, pixel.G, pixel.B} {
		values[i] = float32(channel) / white
	}
}

// luma has the weights of color.Gray16Model.
func luma(c color.RGBA64) uint32 {
	return (19595*uint32(c.R) + 38470*uint32(c.G) + 7471*uint32(c.B) + 1<<15) >> 16
}
