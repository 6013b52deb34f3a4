package data

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"golang.org/x/sync/semaphore"

	"github.com/trainhost/trainhost/internal/data/picture"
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

func openImageFile(ctx context.Context, path string, r request) (contents, error) {
	reader := imageReader{request: r, version1: r.readsAsVersion1(path)}
	found, err := reader.read(ctx, &folder{path: path, images: []string{path}})
	return contents{train: found, test: found}, err
}

func openImageFolder(ctx context.Context, dir string, r request) (found contents, err error) {
	reader := imageReader{request: r, version1: r.readsAsVersion1(dir)}
	walk := treeWalk{skipsOtherFormats: reader.version1, admit: r.tally()}
	root, err := walk.read(ctx, dir)
	if err != nil {
		return found, err
	}
	if len(root.images)+len(root.folders) == 0 {
		return found, fmt.Errorf("%s holds no IDX files, such as train-images-idx3-ubyte, and no PNG or JPEG images", dir)
	}
	r.leftOut(dir, "hidden or not images", walk.skipped)
	l, err := reader.findLayout(root)
	if err != nil {
		return found, err
	}
	if l.train == root {
		found.train, err = reader.read(ctx, root)
		return contents{train: found.train, test: found.train}, err
	}
	if r.training && l.test != nil && len(l.test.folders) == 0 {
		l.test = nil // as in a competition, where it has no labels
	}
	r.leftOut(dir, "beside the folders of the splits", l.unused(root))
	// Decoding is slow, so a split that nothing will use stays empty.
	wanted, splits := reader.wanted(l), map[*folder]*arrays{}
	for _, f := range []*folder{l.train, l.test, l.validation} {
		if f == nil || splits[f] != nil {
			continue
		}
		splits[f] = &arrays{}
		if !slices.Contains(wanted, f) {
			continue
		}
		if splits[f], err = reader.read(ctx, f); err != nil {
			return found, err
		}
	}
	return contents{train: splits[l.train], test: splits[l.test], validation: splits[l.validation]}, nil
}

// imageReader decodes the splits of one source.
type imageReader struct {
	request
	version1 bool
	// first is the split that was read first, whose shape the others get. held is the memory of all so far.
	first *arrays
	held  int64
}

// wanted returns the splits that the request can come to use.
func (r *imageReader) wanted(l layout) []*folder {
	holdsOut := r.config.ValidationSplit > 0
	switch {
	case !r.training && r.newRows && r.Split == "train":
		return []*folder{l.train}
	case !r.training && r.newRows && r.Split == "val":
		return []*folder{l.validation}
	case !r.training:
		return []*folder{cmp.Or(l.test, l.train)}
	case holdsOut && r.version1:
		return []*folder{l.train}
	case holdsOut:
		return []*folder{l.train, l.test}
	case r.hasOtherTestSource():
		return []*folder{l.train, l.validation}
	}
	return []*folder{l.train, l.validation, l.test}
}

func (r request) leftOut(dir, why string, paths []string) {
	var names []string
	for _, path := range paths {
		name, _ := filepath.Rel(dir, path)
		names = append(names, filepath.ToSlash(name))
	}
	if len(names) > 0 {
		r.inform("%s: skipping %s %s: %s", dir, english.Plural(len(names), "file or folder that is", "files or folders that are"), why, preview(names))
	}
}

// read decodes a folder of class folders, or of images without labels.
func (r *imageReader) read(ctx context.Context, f *folder) (*arrays, error) {
	a := &arrays{files: f.images}
	switch training := r.training && r.first == nil; {
	case training && len(f.folders) == 0:
		return nil, fmt.Errorf("%s has no labels; put the images of each class in a folder that has its name", f.path)
	case training && len(f.folders) == 1 && r.trained == nil:
		return nil, fmt.Errorf("%s has just one class, %s; give the directory that has a folder for each class", f.path, f.folders[0].path)
	case r.predicts:
		a.files = f.allImages()
	case len(f.folders) > 0:
		r.leftOut(f.path, "in no class's folder", f.images)
		a.label(f.folders)
	}
	options := picture.Options{OnWhite: r.trained != nil && r.trained.Reading.BytesOnWhite, Version1: r.version1}
	headers := make([]picture.Header, len(a.files))
	err := eachFile(ctx, a.files, func(i int) (err error) {
		headers[i], err = readImageHeader(a.files[i], options)
		return err
	})
	if err != nil {
		return nil, err
	}
	shape := chooseShape(f.path, headers, r.first, r.request)
	typ := tensor.Type{DType: tensor.Uint8, Shape: tensor.Shape{len(headers), shape.Height, shape.Width, shape.Channels}}
	options.Floats = !options.OnWhite && slices.ContainsFunc(headers, func(h picture.Header) bool { return h.Deep })
	if a.pixels = !options.Floats; options.Floats {
		typ.DType = tensor.Float32
	}
	room, err := r.reserve(f.path, typ)
	if err != nil {
		return nil, err
	}
	for i, header := range headers {
		if need := header.WorkingBytes(shape); r.MostBytes > 0 && need > room {
			return nil, r.admit("decoding "+a.files[i], r.held+need)
		}
	}
	a.x = tensor.New(typ.DType, typ.Shape)
	r.first = cmp.Or(r.first, a)
	shared := min(room, decodingBytes)
	memory := semaphore.NewWeighted(shared)
	return a, eachFile(ctx, a.files, func(i int) error {
		need := headers[i].WorkingBytes(shape)
		if err := memory.Acquire(ctx, min(need, shared)); err != nil {
			return err
		}
		defer memory.Release(min(need, shared))
		heap.MakeRoom(int(need))
		content, err := os.ReadFile(a.files[i])
		if err != nil {
			return err
		}
		return picture.Decode(a.x.Rows(i, i+1).Data, shape, content, options)
	})
}

// reserve counts the memory of a split's images, and returns what is left for decoding them.
func (r *imageReader) reserve(dir string, typ tensor.Type) (room int64, err error) {
	size := int64(typ.Bytes())
	r.held += size
	if typ.Shape.Check() != nil || r.MostBytes > 0 && r.held > r.MostBytes {
		return 0, fmt.Errorf("%s: %d images of %v take %s, which is more than the memory limit leaves; "+
			"set a smaller data.resize, or raise --max-memory", dir, typ.Shape[0], typ.Shape[1:], humanize.IBytes(uint64(size)))
	}
	if r.MostBytes == 0 {
		return decodingBytes, nil
	}
	const spare = 16 << 20 // so that images which just fit can still be decoded
	return min(r.MostBytes-r.held+spare, r.MostBytes), nil
}

func (a *arrays) label(classes []*folder) {
	var labels []float64
	a.files = nil
	for number, class := range classes {
		paths := class.allImages()
		a.classes, a.files = append(a.classes, filepath.Base(class.path)), append(a.files, paths...)
		labels = append(labels, slices.Repeat([]float64{float64(number)}, len(paths))...)
	}
	a.y = tensor.FromFloat64s(tensor.Int32, tensor.Shape{len(labels)}, labels)
}

func readImageHeader(path string, options picture.Options) (picture.Header, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return picture.Header{}, err
	case !info.Mode().IsRegular(): // opening a pipe would hang
		return picture.Header{}, errors.New("this is not a regular file")
	case info.Size() > mostImageFileSize:
		return picture.Header{}, fmt.Errorf("an image file has at most %s", humanize.IBytes(mostImageFileSize))
	}
	file, err := os.Open(path)
	if err != nil {
		return picture.Header{}, err
	}
	defer file.Close()
	return picture.ReadHeader(file, info.Size(), options)
}

// eachFile calls do with each index, on all cores. Its error names the first file that failed, and counts the others,
// so that nobody has to find a thousand damaged files one run at a time.
func eachFile(ctx context.Context, paths []string, do func(i int) error) error {
	errs := make([]error, len(paths))
	var next atomic.Int64
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for i := int(next.Add(1) - 1); i < len(paths) && ctx.Err() == nil; i = int(next.Add(1) - 1) {
				errs[i] = do(i)
			}
		})
	}
	workers.Wait()
	var first error
	var others []string
	for i, err := range errs {
		if err != nil && first == nil {
			first = fmt.Errorf("%s: %w", paths[i], files.Cause(err))
		} else if err != nil {
			others = append(others, filepath.Join(filepath.Base(filepath.Dir(paths[i])), filepath.Base(paths[i])))
		}
	}
	if others != nil {
		first = fmt.Errorf("%w; %d more cannot be read: %s", first, len(others), preview(others))
	}
	return cmp.Or(ctx.Err(), first)
}

// chooseShape prefers the training rows' shape, then the job's, and then what the images have.
func chooseShape(dir string, headers []picture.Header, like *arrays, r request) picture.Shape {
	var heights, widths []int
	channels := 1
	for _, h := range headers {
		heights, widths, channels = append(heights, h.Height), append(widths, h.Width), max(channels, h.Channels)
	}
	slices.Sort(heights)
	slices.Sort(widths)
	shape := picture.Shape{Height: heights[len(heights)/2], Width: widths[len(widths)/2], Channels: cmp.Or(r.config.Channels, channels)}
	mixed := heights[0] != heights[len(heights)-1] || widths[0] != widths[len(widths)-1]
	var row []int
	if like != nil {
		row = like.x.Shape[1:]
	} else if r.trained != nil {
		row = r.trained.X.Shape
	}
	switch trained, err := imageShape(row); {
	case err == nil && (trained.Channels == 1 || trained.Channels == 3):
		if r.config.Resize == nil && (mixed || trained.Height != shape.Height || trained.Width != shape.Width) {
			r.inform("%s: resizing the images to the %dx%d of the training rows", dir, trained.Height, trained.Width)
		}
		return trained
	case r.config.Resize != nil:
		shape.Height, shape.Width = r.config.Resize[0], r.config.Resize[1]
	case mixed:
		if longer := max(shape.Height, shape.Width); longer > defaultSide {
			shape.Height, shape.Width = max(shape.Height*defaultSide/longer, 1), max(shape.Width*defaultSide/longer, 1)
		}
		r.inform("%s: the images differ in size, so all become %dx%d; set data.resize to choose", dir, shape.Height, shape.Width)
	}
	return shape
}

// imageShape reads a row's shape as an image's.
func imageShape(row tensor.Shape) (picture.Shape, error) {
	const mostUsualChannels = 4
	switch {
	case len(row) == 2:
		return picture.Shape{Height: row[0], Width: row[1], Channels: 1}, nil
	case len(row) != 3:
		return picture.Shape{}, fmt.Errorf("needs images of [height, width] or [height, width, channels], but a row has the shape %v", row)
	case (row[0] == 1 || row[0] == 3) && row[2] > mostUsualChannels:
		return picture.Shape{}, fmt.Errorf("needs images of [height, width, channels], but a row of %v seems to have its channels first; transpose x", row)
	}
	return picture.Shape{Height: row[0], Width: row[1], Channels: row[2]}, nil
}
