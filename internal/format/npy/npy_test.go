package npy

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/tensor"
)

const fixtures = "../../data/testdata/numpy"

var admitAll = Options{Admit: func(int64) error { return nil }}

func load(t testing.TB, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func TestWriteGivesNumPysBytes(t *testing.T) {
	want := load(t, filepath.Join(fixtures, "x.npy"))
	x, err := Read(bytes.NewReader(want), int64(len(want)), admitAll)
	if err != nil {
		t.Fatal(err)
	}
	var got bytes.Buffer
	if err := Write(&got, x.Tensor); err != nil || !bytes.Equal(got.Bytes(), want) {
		t.Errorf("got %q, %v", got.Bytes(), err)
	}
}

func TestAHugeShapeIsRefusedBeforeAllocating(t *testing.T) {
	for shape, want := range map[*tensor.Shape]string{{1 << 39}: "cut short", {1 << 39, 1 << 39}: "more than 2^40 elements"} {
		var file bytes.Buffer
		_ = WriteHeader(&file, tensor.Type{DType: tensor.Float64, Shape: *shape})
		if _, err := Read(&file, int64(file.Len()), admitAll); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %s", *shape, err, want)
		}
	}
}

func checkArray(t *testing.T, a Array) {
	if len(a.Data) != a.Type().Bytes() {
		t.Errorf("%v has %d bytes", a.Type(), len(a.Data))
	}
}

func FuzzArray(f *testing.F) {
	content := load(f, filepath.Join(fixtures, "x.npy"))
	for _, descr := range []string{"<f4", ">i4", "<U1", "|S4"} {
		f.Add(bytes.Replace(bytes.Replace(content, []byte("<f4"), []byte(descr), 1), []byte("False"), []byte("True "), 1))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		if a, err := Read(bytes.NewReader(content), int64(len(content)), admitAll); err == nil {
			checkArray(t, a)
		}
	})
}

func FuzzArchive(f *testing.F) {
	paths, _ := filepath.Glob(filepath.Join(fixtures, "*.npz"))
	for _, path := range paths {
		f.Add(load(f, path))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		arrays, _ := ReadArchive(bytes.NewReader(content), int64(len(content)), func(string) bool { return true }, admitAll)
		for _, a := range arrays {
			checkArray(t, a)
		}
	})
}
