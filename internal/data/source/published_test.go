package source

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

var (
	idxImages = []byte{0, 0, 8, 3, 0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0, 2, 0, 255, 128, 0}
	idxLabels = []byte{0, 0, 0x0b, 1, 0, 0, 0, 2, 0, 7, 1, 2}
)

func openLabelled(t *testing.T, from job.Source) (Contents, error) {
	return Open(t.Context(), from, Request{Columns: []Wanted{{Name: "x", Input: true}, {Name: "y"}}, Inform: t.Logf})
}

func expectLabels(t *testing.T, from job.Source, want ...float64) *Array {
	t.Helper()
	found, err := openLabelled(t, from)
	if err != nil {
		t.Fatal(err)
	}
	labels := found.Train.Arrays["y"]
	if !slices.Equal(labels.Values.Float64s(), want) {
		t.Errorf("got the labels %v, want %v", labels.Values.Float64s(), want)
	}
	return labels
}

func expectError(t *testing.T, from job.Source, want string) {
	t.Helper()
	if _, err := openLabelled(t, from); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %s", err, want)
	}
}

func directory(t testing.TB, contents map[string][]byte) job.Source {
	t.Helper()
	dir := t.TempDir()
	for name, content := range contents {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return job.Source{Path: dir}
}

// mirror serves content as the only source of published data sets, for an empty cache.
func mirror(t *testing.T, content fs.FS) *httptest.Server {
	server, roots := httptest.NewServer(http.FileServerFS(content)), installRoots
	installRoots = []string{t.TempDir()}
	t.Cleanup(func() { server.Close(); installRoots = roots })
	t.Setenv(mirrorVariable, server.URL)
	t.Setenv("TRAINHOST_CACHE", t.TempDir())
	return server
}

func TestADataSetIsDownloadedOnce(t *testing.T) {
	served, tiny := fstest.MapFS{}, publication{}
	for name, content := range map[string][]byte{"train-images-idx3-ubyte": idxImages, "train-labels-idx1-ubyte": idxLabels} {
		served["tiny/"+name+".gz"] = &fstest.MapFile{Data: packed(content)}
		tiny.files = append(tiny.files, remoteFile{Name: name, Size: int64(len(content)), SHA256: fmt.Sprintf("%x", sha256.Sum256(content))})
	}
	published["tiny"] = tiny
	defer delete(published, "tiny")
	served["mnist/train-images-idx3-ubyte.gz"] = &fstest.MapFile{Data: []byte("<html>Moved</html>")}
	server := mirror(t, served)
	expectError(t, job.Source{Name: "mnist"}, "/mnist/train-images-idx3-ubyte.gz: this is a web page")
	for range 2 {
		expectLabels(t, job.Source{Name: "tiny"}, 7, 258)
		server.Close()
	}
}

func TestTheChecksumsAreThoseOfTheInstalledFiles(t *testing.T) {
	root := installRoots[0]
	if _, err := os.Stat(filepath.Join(root, "fashion-mnist")); err != nil {
		t.Skip("Debian's dataset-fashion-mnist is not installed")
	}
	mirror(t, os.DirFS(root))
	found, err := openLabelled(t, job.Source{Name: "fashion-mnist"})
	if err != nil {
		t.Fatal(err)
	}
	train, test := found.Train.Arrays["y"].Values.Shape[0], found.Test.Arrays["y"].Values.Shape[0]
	if train != 60000 || test != 10000 {
		t.Errorf("got %d and %d rows", train, test)
	}
}

func TestPublishedClassesGetNamesAndKeepTheirNumbers(t *testing.T) {
	mirror(t, fstest.MapFS{})
	installRoots = []string{directory(t, map[string][]byte{
		"fashion-mnist/train-images-idx3-ubyte": idxImages, "fashion-mnist/train-labels-idx1-ubyte": {0, 0, 8, 1, 0, 0, 0, 2, 9, 0},
	}).Path}
	labels := expectLabels(t, job.Source{Name: "fashion-mnist"}, 9, 0)
	if got := labels.ClassNames[9]; got != "Ankle boot" {
		t.Errorf("class 9 is %q", got)
	}
}

func TestSpellingsOfIDXNames(t *testing.T) {
	for _, spelling := range []string{
		"train_*s_idx3_ubyte", "Train-*s.idx", "mnist-training-*s-ubyte", "train-*s-idx3-ubyte (1).gz", "train.*.gz", "raw/train-*s-idx3-ubyte",
		"train-*s-idx3-ubyte/train-*s.idx3-ubyte", "train-*s-idx3-ubyte.gz,train-*s.idx3-ubyte",
	} {
		contents := map[string][]byte{}
		for name := range strings.SplitSeq(spelling, ",") {
			contents[strings.ReplaceAll(name, "*", "image")], contents[strings.ReplaceAll(name, "*", "label")] = idxImages, idxLabels
		}
		expectLabels(t, directory(t, contents), 7, 258)
	}
	two := map[string][]byte{"digits-train-images-idx3-ubyte": idxImages, "letters-train-labels-idx1-ubyte": idxLabels}
	expectError(t, directory(t, two), "keep one data set in a directory")
}

func FuzzIDX(f *testing.F) {
	f.Add(idxImages)
	f.Add(packed(idxLabels))
	f.Fuzz(func(t *testing.T, content []byte) {
		allocate := func(t tensor.Type) (*Array, error) { return Request{}.newArray(t), nil }
		got, err := decodeIDX(bytes.NewReader(content), int64(len(content)), allocate)
		if err == nil && len(got.Values.Data) != got.Values.Type().Bytes() {
			t.Errorf("%v has %d bytes", got.Values.Type(), len(got.Values.Data))
		}
	})
}

func BenchmarkShapes(b *testing.B) {
	for b.Loop() {
		drawShapes()
	}
}
