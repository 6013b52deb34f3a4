package data

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/trainhost/trainhost/internal/data/download"
	"github.com/trainhost/trainhost/internal/job"
)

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
		served["tiny/"+name+".gz"] = &fstest.MapFile{Data: gzipped(content)}
		tiny.files = append(tiny.files, download.File{Name: name, Size: int64(len(content)), SHA256: fmt.Sprintf("%x", sha256.Sum256(content))})
	}
	published["tiny"] = tiny
	defer delete(published, "tiny")
	served["mnist/train-images-idx3-ubyte.gz"] = &fstest.MapFile{Data: []byte("<html>Moved</html>")}
	server := mirror(t, served)
	expectError(t, job.Data{Train: job.Source{Name: "mnist"}}, classes, "/mnist/train-images-idx3-ubyte.gz: this is a web page")
	for range 2 {
		train, _ := mustLoad(t, job.Data{Train: job.Source{Name: "tiny"}, Scale: 1}, classes)
		expect(t, whole(train).Y, "int32[2]", 7, 258)
		server.Close()
	}
}

func TestTheChecksumsAreThoseOfTheInstalledFiles(t *testing.T) {
	root := installRoots[0]
	if _, err := os.Stat(filepath.Join(root, "fashion-mnist")); err != nil {
		t.Skip("Debian's dataset-fashion-mnist is not installed")
	}
	mirror(t, os.DirFS(root))
	if train, test := mustLoad(t, job.Data{Train: job.Source{Name: "fashion-mnist"}, Scale: 1}, classes); train.Rows() != 60000 || test.Rows() != 10000 {
		t.Errorf("got %d and %d rows", train.Rows(), test.Rows())
	}
}

func TestPublishedClassesGetNamesAndKeepTheirNumbers(t *testing.T) {
	mirror(t, fstest.MapFS{})
	installRoots = []string{directory(t, map[string][]byte{
		"fashion-mnist/train-images-idx3-ubyte": idxImages, "fashion-mnist/train-labels-idx1-ubyte": {0, 0, 8, 1, 0, 0, 0, 2, 9, 0},
	}).Path}
	set := loadSet(t, job.Data{Train: job.Source{Name: "fashion-mnist"}, Scale: 1}, classes)
	expect(t, whole(set.Train).Y, "int32[2]", 9, 0)
	if got := set.Encoding.ClassName(9); got != "Ankle boot" {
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
		train, _ := mustLoad(t, job.Data{Train: directory(t, contents), Scale: 1}, classes)
		expect(t, whole(train).Y, "int32[2]", 7, 258)
	}
	two := map[string][]byte{"digits-train-images-idx3-ubyte": idxImages, "letters-train-labels-idx1-ubyte": idxLabels}
	expectError(t, job.Data{Train: directory(t, two)}, classes, "keep one data set in a directory")
}
