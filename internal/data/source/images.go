package source

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/semaphore"

	"github.com/trainhost/trainhost/internal/data/parallel"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/tensor/heap"
)

const (
	// defaultSide bounds the size that images of mixed sizes get without data.resize.
	defaultSide = 128
	// decodingBytes is the memory that all cores' decoders share. A larger image is decoded alone.
	decodingBytes     = 1 << 30
	mostImageFileSize = 1 << 31
)

// imageDecoder makes arrays of lists of image files, all of one shape.
type imageDecoder struct {
	Request
	wanted Wanted
	// blame, if set, adds to the error about a file where it was named.
	blame func(row int, err error) error
	// held is the memory of the arrays so far.
	held int64
}

// decode returns a row for each path. That of an empty path is zeros. The list is called name in messages.
func (d *imageDecoder) decode(ctx context.Context, name string, paths []string) (*Array, error) {
	options := imageOptions{OnWhite: d.wanted.OnWhite, Version1: d.Version1}
	headers := make([]imageHeader, len(paths))
	errs, err := eachFile(ctx, paths, func(i int) (err error) {
		headers[i], err = statImage(paths[i], options)
		return err
	})
	if err := cmp.Or(err, d.describe(paths, errs)); err != nil {
		return nil, err
	}
	shape := d.chooseShape(name, headers)
	typ := tensor.Type{DType: tensor.Uint8, Shape: tensor.Shape{len(headers), shape.Height, shape.Width, shape.Channels}}
	options.Floats = !options.OnWhite && slices.ContainsFunc(headers, func(h imageHeader) bool { return h.Deep })
	if options.Floats {
		typ.DType = tensor.Float32
	}
	room, err := d.reserve(name, typ)
	if err != nil {
		return nil, err
	}
	for i, header := range headers {
		need := header.WorkingBytes(shape)
		if d.MostBytes > 0 && need > room {
			return nil, d.admit("decoding "+paths[i], d.held+need)
		}
	}
	d.wanted.Shape = typ.Shape[1:] // for the source's other splits
	images := d.newArray(typ)
	images.Pixels, images.Paths = !options.Floats, paths
	shared := min(room, decodingBytes)
	memory := semaphore.NewWeighted(shared)
	decodeFile := func(i int, pixels []byte) (content []byte, err error) {
		need := headers[i].WorkingBytes(shape)
		if err := memory.Acquire(ctx, min(need, shared)); err != nil {
			return nil, err
		}
		defer memory.Release(min(need, shared))
		heap.MakeRoom(int(need))
		content, err = os.ReadFile(paths[i])
		if err != nil {
			return nil, err
		}
		return content, decodeImage(pixels, shape, content, options)
	}
	if images.Divided != nil {
		errs, err = decodeShare(ctx, images, decodeFile)
	} else {
		errs, err = eachFile(ctx, paths, func(i int) error {
			_, err := decodeFile(i, images.Values.Rows(i, i+1).Data)
			return err
		})
	}
	return images, cmp.Or(err, d.describe(paths, errs))
}

// reserve counts the memory of an array, and returns what is left for decoding its images.
func (d *imageDecoder) reserve(name string, typ tensor.Type) (room int64, err error) {
	size := d.Ranks.ShareOf(typ)
	d.held += size
	if typ.Shape.Check() != nil || d.MostBytes > 0 && d.held > d.MostBytes {
		return 0, fmt.Errorf("%s: %d images of %v take %s%s, which is more than the memory limit leaves; "+
			"set a smaller data.resize, or raise --max-memory",
			name, typ.Shape[0], typ.Shape[1:], humanize.IBytes(uint64(size)), d.onEachRank())
	}
	if d.MostBytes == 0 {
		return decodingBytes, nil
	}
	const spare = 16 << 20 // so that images which just fit can still be decoded
	return min(d.MostBytes-d.held+spare, d.MostBytes), nil
}

func statImage(path string, options imageOptions) (imageHeader, error) {
	info, err := files.StatRegular(path)
	switch {
	case err != nil:
		return imageHeader{}, err
	case info.Size() > mostImageFileSize:
		return imageHeader{}, fmt.Errorf("an image file has at most %s", humanize.IBytes(mostImageFileSize))
	}
	file, err := os.Open(path)
	if err != nil {
		return imageHeader{}, err
	}
	defer file.Close()
	return readImageHeader(file, info.Size(), options)
}

// eachFile calls do with the index of each path that is not empty, on all cores, and returns the error for each.
func eachFile(ctx context.Context, paths []string, do func(i int) error) (errs []error, interruption error) {
	errs = make([]error, len(paths))
	return errs, parallel.Each(ctx, len(paths), func(i int) error {
		if paths[i] != "" {
			errs[i] = do(i)
		}
		return nil
	})
}

// describe returns nil if no file has an error. Otherwise it names the first, and counts the others,
// so that nobody has to find a thousand damaged files one run at a time.
func (d *imageDecoder) describe(paths []string, errs []error) error {
	first := slices.IndexFunc(errs, func(err error) bool { return err != nil })
	if first < 0 {
		return nil
	}
	failure := fmt.Errorf("%.500s: %w", paths[first], files.Cause(errs[first]))
	var others []string
	for i := first + 1; i < len(paths); i++ {
		if errs[i] != nil {
			others = append(others, filepath.Join(filepath.Base(filepath.Dir(paths[i])), filepath.Base(paths[i])))
		}
	}
	if others != nil {
		failure = fmt.Errorf("%w; %d more cannot be read: %s", failure, len(others), Preview(others))
	}
	if d.blame != nil {
		return d.blame(first, failure)
	}
	return failure
}

// chooseShape prefers the training rows' shape, then the job's, and then what the images have. At least one must be a file's.
func (d *imageDecoder) chooseShape(name string, headers []imageHeader) ImageShape {
	var heights, widths []int
	channels := 1
	for _, h := range headers {
		if h.Height > 0 {
			heights = append(heights, h.Height)
			widths = append(widths, h.Width)
			channels = max(channels, h.Channels)
		}
	}
	slices.Sort(heights)
	slices.Sort(widths)
	if d.Config.Channels != 0 && (d.wanted.Input || d.Config.Channels < channels) { // a grey mask stays so beside colour inputs
		channels = d.Config.Channels
	}
	shape := ImageShape{Height: heights[len(heights)/2], Width: widths[len(widths)/2], Channels: channels}
	mixed := heights[0] != heights[len(heights)-1] || widths[0] != widths[len(widths)-1]
	resize := d.wanted.Resize
	trained, err := AsImage(d.wanted.Shape)
	switch {
	case err == nil && (trained.Channels == 1 || trained.Channels == 3):
		if resize == nil && (mixed || trained.Height != shape.Height || trained.Width != shape.Width) {
			d.Inform("%s: resizing the images to the %dx%d of the training rows", name, trained.Height, trained.Width)
		}
		return trained
	case resize != nil:
		shape.Height, shape.Width = resize[0], resize[1]
	case mixed:
		longer := max(shape.Height, shape.Width)
		if longer > defaultSide {
			shape.Height = max(shape.Height*defaultSide/longer, 1)
			shape.Width = max(shape.Width*defaultSide/longer, 1)
		}
		d.Inform("%s: the images differ in size, so all become %dx%d; set data.resize to choose", name, shape.Height, shape.Width)
	}
	return shape
}

// AsImage reads a row's shape as an image's. Its error completes a sentence such as "data.resize ...".
func AsImage(row tensor.Shape) (ImageShape, error) {
	const mostUsualChannels = 4
	switch {
	case len(row) == 2:
		return ImageShape{Height: row[0], Width: row[1], Channels: 1}, nil
	case len(row) != 3:
		return ImageShape{}, fmt.Errorf("needs images of [height, width] or [height, width, channels], but a row has the shape %v", row)
	case (row[0] == 1 || row[0] == 3) && row[2] > mostUsualChannels:
		return ImageShape{}, fmt.Errorf("needs images of [height, width, channels], "+
			"but a row of %v seems to have its channels first; transpose the array", row)
	}
	return ImageShape{Height: row[0], Width: row[1], Channels: row[2]}, nil
}
