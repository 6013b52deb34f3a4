package source

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

func openImageFile(ctx context.Context, path string, r Request) (Contents, error) {
	part, err := newImageReader(r).read(ctx, &folder{path: path, images: []string{path}})
	return undivided(part), err
}

func openImageFolder(ctx context.Context, dir string, r Request) (Contents, error) {
	reader := newImageReader(r)
	walk := treeWalk{skipsOtherFormats: r.Version1, admit: r.tally()}
	root, err := walk.read(ctx, dir)
	if err != nil {
		return Contents{}, err
	}
	if len(root.images)+len(root.folders) == 0 {
		return Contents{}, fmt.Errorf("%s holds no IDX files, such as train-images-idx3-ubyte, and no PNG or JPEG images", dir)
	}
	usual := []string{reader.name, job.DefaultTarget}
	for _, w := range r.Columns {
		if !slices.Contains(usual, w.Name) {
			return Contents{}, fmt.Errorf("%s: %w", dir, Lacks(w.Name, "", usual))
		}
	}
	r.leftOut(dir, "hidden or not images", walk.skipped)
	l, err := reader.findLayout(root)
	if err != nil {
		return Contents{}, err
	}
	if l.train == root {
		part, err := reader.read(ctx, root)
		return undivided(part), err
	}
	if r.Training && l.test != nil && len(l.test.folders) == 0 && !reader.needsNoClasses() {
		l.test = nil // as in a competition, where it has no labels
	}
	r.leftOut(dir, "beside the folders of the splits", l.unused(root))
	// Decoding is slow, so a split that nothing will use stays empty.
	usable, parts := reader.usable(l), map[*folder]*Part{}
	for _, f := range []*folder{l.train, l.test, l.validation} {
		if f == nil || parts[f] != nil {
			continue
		}
		parts[f] = &Part{}
		if !slices.Contains(usable, f) {
			continue
		}
		if parts[f], err = reader.read(ctx, f); err != nil {
			return Contents{}, err
		}
	}
	return Contents{Train: parts[l.train], Test: parts[l.test], Validation: parts[l.validation]}, nil
}

// imageReader reads the splits of one folder.
type imageReader struct {
	imageDecoder
	// name is that of the column of images.
	name string
	// hasRead says that the first split, which is the training split if there is one, has been read.
	hasRead bool
}

func newImageReader(r Request) *imageReader {
	name := job.DefaultInput
	if r.Predicts && len(r.Columns) == 1 { // a model's only input may have been a table's column of images
		name = r.Columns[0].Name
	}
	return &imageReader{imageDecoder: imageDecoder{Request: r, wanted: r.wanted(name)}, name: name}
}

// needsNoClasses reports whether the folder serves a job without labels, so that its splits may hold the images directly.
func (r *imageReader) needsNoClasses() bool { return !r.Predicts && !r.wants(job.DefaultTarget) }

// usable returns the splits that the request can come to use.
func (r *imageReader) usable(l layout) []*folder {
	holdsOut := r.Config.ValidationSplit > 0
	switch {
	case !r.Training && r.NewRows && r.Split == "train":
		return []*folder{l.train}
	case !r.Training && r.NewRows && r.Split == "val":
		return []*folder{l.validation}
	case !r.Training:
		return []*folder{cmp.Or(l.test, l.train)}
	case holdsOut && r.Version1:
		return []*folder{l.train}
	case holdsOut:
		return []*folder{l.train, l.test}
	case HasOtherTestSource(r.Config):
		return []*folder{l.train, l.validation}
	}
	return []*folder{l.train, l.validation, l.test}
}

func (r Request) leftOut(dir, why string, paths []string) {
	var names []string
	for _, path := range paths {
		name, _ := filepath.Rel(dir, path)
		names = append(names, filepath.ToSlash(name))
	}
	if len(names) > 0 {
		count := english.Plural(len(names), "file or folder that is", "files or folders that are")
		r.Inform("%s: skipping %s %s: %s", dir, count, why, Preview(names))
	}
}

// read decodes a folder of class folders, or of images without labels.
func (r *imageReader) read(ctx context.Context, f *folder) (*Part, error) {
	paths := f.images
	var labels *Array
	trains := r.Training && !r.hasRead
	switch {
	case !r.wants(job.DefaultTarget):
		paths = f.allImages()
	case trains && len(f.folders) == 0:
		return nil, fmt.Errorf("%s has no labels; put the images of each class in a folder that has its name", f.path)
	case trains && len(f.folders) == 1 && r.Trained == nil:
		return nil, fmt.Errorf("%s has just one class, %s; give the directory that has a folder for each class", f.path, f.folders[0].path)
	case len(f.folders) > 0:
		r.leftOut(f.path, "in no class's folder", f.images)
		paths, labels = labelByFolder(f.folders)
	}
	r.hasRead = true
	images, err := r.decode(ctx, f.path, paths)
	if err != nil {
		return nil, err
	}
	part := &Part{Arrays: map[string]*Array{r.name: images}}
	if labels != nil {
		part.Arrays[job.DefaultTarget] = labels
	}
	return part, nil
}

// labelByFolder lists the images of all classes, with the name of its folder as each one's label.
func labelByFolder(classes []*folder) (paths []string, labels *Array) {
	labels = &Array{}
	var numbers []float64
	for number, class := range classes {
		images := class.allImages()
		paths = append(paths, images...)
		numbers = append(numbers, slices.Repeat([]float64{float64(number)}, len(images))...)
		labels.Texts = append(labels.Texts, class.name())
	}
	labels.Values = tensor.FromFloat64s(tensor.Int32, tensor.Shape{len(numbers)}, numbers)
	return paths, labels
}
