package data

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

func plainImage(height, width int, ink color.Color) []byte {
	var picture draw.Image = image.NewRGBA(image.Rect(0, 0, width, height))
	if _, grey := ink.(color.Gray); grey {
		picture = image.NewGray(picture.Bounds())
	}
	draw.Draw(picture, picture.Bounds(), image.NewUniform(ink), image.Point{}, draw.Src)
	var out bytes.Buffer
	_ = png.Encode(&out, picture)
	return out.Bytes()
}

var (
	whiteDot = plainImage(1, 1, color.Gray{Y: 255})
	redBar   = plainImage(3, 2, color.RGBA{R: 255, A: 255})
)

func loadNoting(t *testing.T, config job.Data) (set *Set, notices string) {
	t.Helper()
	config.Scale = 1
	set, err := Load(t.Context(), config, Options{Needs: classes, Inform: func(format string, args ...any) { notices += fmt.Sprintf(format+"\n", args...) }})
	if err != nil {
		t.Fatal(err)
	}
	return set, notices
}

func TestAnUntidyImageFolder(t *testing.T) {
	source := directory(t, map[string][]byte{
		"car/1.PNG": whiteDot, "car/more/2.jpeg": whiteDot, "train/1.png": redBar, "car/Thumbs.db": nil, "car/._1.png": nil,
		".ipynb_checkpoints/1.png": redBar, "__MACOSX/car/1.png": nil, "notes/read.me": nil, "cover.png": redBar,
	})
	_ = os.Symlink(source.Path, filepath.Join(source.Path, "car", "loop")) // not everyone may on Windows
	set, notices := loadNoting(t, job.Data{Train: source})
	expect(t, whole(set.Train).x(), "float32[3, 1, 1, 3]", 1, 1, 1, 1, 1, 1, 1, 0, 0)
	expect(t, whole(set.Train).y(), "int32[3]", 0, 0, 1)
	for _, want := range []string{"car/Thumbs.db", `"notes"`, "cover.png", "all become 1x1"} {
		if !strings.Contains(notices, want) {
			t.Errorf("no notice has %s:\n%s", want, notices)
		}
	}
	if !slices.Equal(set.Encoding.Column("y").Classes, []string{"car", "train"}) || set.Test != nil || set.Train.columns[0].stored.DType != tensor.Uint8 {
		t.Errorf("got the classes %q and the test split %v", set.Encoding.Column("y").Classes, set.Test)
	}
}

func TestSplitsOfAnImageFolder(t *testing.T) {
	source := directory(t, map[string][]byte{
		"Train/10/a.png": whiteDot, "Train/9/a.png": whiteDot, "val/10/a.png": redBar, "test/b.png": redBar, "test/a.png": whiteDot,
	})
	set, _ := loadNoting(t, job.Data{Train: source})
	expect(t, whole(set.Train).y(), "int32[2]", 1, 0)
	expect(t, whole(set.Test).y(), "int32[1]", 1)
	expect(t, whole(set.Test).x(), "float32[1, 1, 1, 1]", float64(76*float32(1.0/255)))
	set, _ = loadNoting(t, job.Data{Train: source, Resize: []int{1, 2}, Channels: 3})
	for path, want := range map[string][]float64{"test": {1, 1, 1, 1, 1, 1, 1, 0, 0, 1, 0, 0}, "test/b.png": {1, 0, 0, 1, 0, 0}} {
		split, err := set.Encoding.OpenInputs(t.Context(), job.Source{Path: filepath.Join(source.Path, path)}, onlyX, job.Data{}, Options{})
		if err != nil || filepath.Base(split.Files[len(split.Files)-1]) != "b.png" {
			t.Fatal(split, err)
		}
		expect(t, whole(split).x(), fmt.Sprintf("float32[%d, 1, 2, 3]", len(want)/6), want...)
	}
}

func TestUnfitImageFolders(t *testing.T) {
	for want, contents := range map[string]map[string][]byte{
		"has no labels":                  {"a.png": whiteDot},
		"has just one class":             {"unpacked/a/1.png": whiteDot, "unpacked/b/1.png": whiteDot},
		"bad.png: the image is cut":      {"a/1.png": whiteDot, "b/bad.png": redBar[:len(redBar)-6]},
		"empty; 1 more cannot be read: ": {"a/1.png": nil, "b/2.png": nil},
		`has the label "c"`:              {"train/a/1.png": whiteDot, "train/b/1.png": whiteDot, "test/c/1.png": whiteDot},
	} {
		expectError(t, job.Data{Train: directory(t, contents)}, classes, want)
	}
	config := job.Data{Train: directory(t, map[string][]byte{"a/1.png": whiteDot, "b/1.png": whiteDot}), Resize: []int{999, 999}}
	if _, err := Load(t.Context(), config, Options{MostBytes: 1 << 20}); err == nil || !strings.Contains(err.Error(), "set a smaller data.resize") {
		t.Errorf("got %v", err)
	}
}

func TestResizingArrays(t *testing.T) {
	source := saved(t, named{"x": tensorOf(tensor.Int16, tensor.Shape{1, 2, 4}, 0, 7, 14, 70, 28, 35, 42, 98), "y": tensorOf(tensor.Uint8, tensor.Shape{1})})
	train, _ := mustLoad(t, job.Data{Train: source, Scale: 1, Resize: []int{4, 2}}, classes)
	want := []float64{5, 37, 12, 44, 26, 58, 33, 65} // as PyTorch's bilinear interpolation with antialias
	if got := whole(train).x(); got.Type().String() != "float32[1, 4, 2]" || !slices.EqualFunc(got.Float64s(), want, func(a, b float64) bool { return max(a-b, b-a) < 1e-4 }) {
		t.Errorf("got %v %v, want %v", got.Type(), got.Float64s(), want)
	}
	expectError(t, job.Data{Train: job.Source{Name: "random:9:2"}, Resize: []int{2, 2}}, classes, "data.resize needs images")
	expectError(t, job.Data{Train: job.Source{Name: "random:3x8x8:2"}, Augment: job.Augment{Flip: "both"}}, classes, "channels first")
}

func BenchmarkImageFolder(b *testing.B) {
	content := plainImage(64, 48, color.RGBA{R: 255, A: 255})
	for _, rows := range []int{200, 2000} {
		b.Run(fmt.Sprint(rows), func(b *testing.B) {
			contents := map[string][]byte{}
			for i := range rows {
				contents[fmt.Sprintf("%d/%d.png", i%2, i)] = content
			}
			benchmarkLoadAndEpoch(b, job.Data{Train: directory(b, contents), Resize: []int{32, 32}}, 0)
		})
	}
}
