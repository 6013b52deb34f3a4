package data

import (
	"archive/zip"
	"bytes"
	"fmt"
	"image"
	"image/png"
	"runtime"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/format/npy"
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

// Each of these files fits the limit once it is unpacked, but what is made of it does not.
func TestWhatGrowsBeyondTheLimitIsRefusedBeforeItIsHeld(t *testing.T) {
	const limit = 4 << 20
	const size = limit / 2
	wanted := written(t, "a.csv", "id,label\n"+lines(size/100, func(i int) string { return fmt.Sprintf("n%d,0", i) }))
	wanted.Table.TextColumns = []string{"id"}
	windows := written(t, "a.txt", strings.Repeat("text ", size/10))
	windows.Stride = 1
	for name, config := range map[string]job.Data{
		"commas":         written(t, "a.csv.gz", string(gzipped([]byte("a,b\n1,2\n"+strings.Repeat(",", size))))),
		"columns":        written(t, "a.csv", strings.Repeat(strings.Repeat("1,", 20_000)+"1\n", 2)),
		"short rows":     written(t, "a.csv", strings.Repeat("1,2\n", size/4)),
		"an open quote":  written(t, "a.csv", "a,b\n\""+strings.Repeat("a line of text\n", size/15)),
		"categories":     wanted,
		"classes":        written(t, "a.csv", "x,label\n"+lines(size/100, func(i int) string { return fmt.Sprintf("0,n%d", i) })),
		"windows":        windows,
		"rows of a byte": written(t, "a.npz", packedArrays(t, size/4, "x", "y")),
	} {
		options := Options{MostBytes: limit, Needs: classes}
		if config.Scale = 1; name == "windows" {
			options.Needs = characters
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Load(t.Context(), config, options)
		runtime.ReadMemStats(&after)
		if err == nil || !strings.Contains(err.Error(), "raise --max-memory") {
			t.Errorf("%s: got %v", name, err)
		}
		// This counts garbage too, and a line is scanned once for each separator that is tried.
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 10*limit {
			t.Errorf("%s: %d bytes were allocated", name, allocated)
		}
	}
}

func TestBothSourcesShareTheLimit(t *testing.T) {
	const limit = 1 << 20
	large := named{"x": tensor.New(tensor.Uint8, tensor.Shape{2, limit / 3}), "y": tensor.New(tensor.Uint8, tensor.Shape{2})}
	config := job.Data{Train: archived(t, large), Scale: 1}
	if _, err := Load(t.Context(), config, Options{MostBytes: limit}); err != nil {
		t.Fatal(err)
	}
	config.Test = archived(t, large)
	if _, err := Load(t.Context(), config, Options{MostBytes: limit}); err == nil || !strings.Contains(err.Error(), "raise --max-memory") {
		t.Errorf("got %v", err)
	}
}
