package data

import (
	"archive/zip"
	"bytes"
	"image"
	"image/png"
	"runtime"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/data/npy"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

func packedArrays(t *testing.T, size int, names ...string) string {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	for _, name := range names {
		w, _ := archive.Create(name + ".npy")
		if err := npy.Write(w, tensor.New(tensor.Uint8, tensor.Shape{size})); err != nil {
			t.Fatal(err)
		}
	}
	_ = archive.Close()
	return packed.String()
}

func TestWhatUnpacksBeyondTheLimitIsRefusedBeforeItIsHeld(t *testing.T) {
	const limit, side = 1 << 20, 1 << 12
	const size = side * side
	var picture bytes.Buffer
	if err := png.Encode(&picture, image.NewGray(image.Rect(0, 0, side, side))); err != nil {
		t.Fatal(err)
	}
	text := string(gzipped(bytes.Repeat([]byte("1,2\n"), size/4)))
	idx := gzipped(append([]byte{0, 0, 8, 1, size >> 24, 0, 0, 0}, make([]byte, size)...))
	for name, config := range map[string]job.Data{
		"table":           written(t, "a.csv.gz", text),
		"text":            written(t, "a.txt", text),
		"array":           written(t, "a.npz", packedArrays(t, size, "x", "y")),
		"arrays together": written(t, "a.npz", packedArrays(t, limit/2+1, "x", "y")),
		"IDX":             {Train: directory(t, map[string][]byte{"train-images-idx3-ubyte.gz": idx, "train-labels-idx1-ubyte": idxLabels})},
		"image":           {Train: directory(t, map[string][]byte{"a/1.png": picture.Bytes(), "b/1.png": picture.Bytes()}), Resize: []int{2, 2}},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Read(t.Context(), config, Options{MostBytes: limit})
		runtime.ReadMemStats(&after)
		if err == nil || !strings.Contains(err.Error(), "raise --max-memory") {
			t.Errorf("%s: got %v", name, err)
		}
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > size/2 {
			t.Errorf("%s: %d bytes were allocated", name, allocated)
		}
	}
}
