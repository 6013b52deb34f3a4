package data

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/internal/job"
)

func numpyFile(name string) job.Data {
	return job.Data{Train: job.Source{Path: filepath.Join("testdata", "numpy", name)}, Scale: 1}
}

func upTo(n int) (values []float64) {
	for i := range n {
		values = append(values, float64(i))
	}
	return values
}

func TestArraysAsNumPySavesThem(t *testing.T) {
	for _, name := range []string{"float32", "float16", "float64", "uint8", "fortran", "big-endian", "compressed", "format2", "format3"} {
		t.Run(name, func(t *testing.T) {
			train, _ := mustLoad(t, numpyFile(name+".npz"), classes)
			expect(t, whole(train).x(), "float32[4, 2, 3]", upTo(24)...)
			expect(t, whole(train).y(), "int32[4]", 2, 0, 1, 2)
		})
	}
	train, _ := mustLoad(t, numpyFile("bool.npz"), classes)
	expect(t, whole(train).x(), "float32[4, 2, 3]", slices.Repeat([]float64{0, 1}, 12)...)
	expect(t, whole(train).y(), "int32[4]", 1, 0, 0, 1)
}

func TestStringLabels(t *testing.T) {
	set := loadSet(t, numpyFile("strings.npz"), classes)
	expect(t, whole(set.Train).y(), "int32[4]", 2, 0, 1, 2)
	expect(t, whole(set.Test).y(), "int32[2]", 0, 1)
	if name := set.Encoding.Column("y").ClassName(2); name != "Äpfel" {
		t.Errorf("class 2 is %q", name)
	}
	expect(t, whole(loadSet(t, numpyFile("strings.npz"), quantities).Test).y(), "float32[2, 3]", 1, 0, 0, 0, 1, 0)
	expect(t, whole(loadSet(t, numpyFile("bytes.npz"), quantities).Train).y(), "float32[4]", 0, 1, 1, 0)
}

func TestALoneArrayIsForPrediction(t *testing.T) {
	e, x := loadSet(t, numpyFile("float32.npz"), classes).Encoding, numpyFile("x.npy").Train
	expect(t, openWith(t, e, x, "x").x(), "float32[4, 2, 3]", upTo(24)...)
	expectRefusal(t, e, x, "lacks y")
}

func TestUnusableNumPyFiles(t *testing.T) {
	for name, want := range map[string]string{
		"pickle.npz": `array "y": it holds pickled Python objects`, "complex.npz": `dtype "c8" is not supported`,
		"structured.npz": "structured array", "unnamed.npz": `arr_0`, "x.npy": "numpy.savez",
	} {
		expectError(t, numpyFile(name), classes, want)
	}
	content, err := os.ReadFile(numpyFile("float32.npz").Train.Path)
	if err != nil {
		t.Fatal(err)
	}
	flipped := slices.Clone(content)
	flipped[200]++
	for damaged, want := range map[string]string{
		string(content[:400]): "data.npz: the file is cut short", string(flipped): "checksum",
		"<html>404</html>": "data.npz: this is a web page", "\x80\x04\x95": "pickled", "": "empty",
	} {
		expectError(t, written(t, "data.npz", damaged), classes, want)
	}
}
