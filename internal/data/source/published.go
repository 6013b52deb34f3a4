package source

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/job"
)

// mirrorVariable names a URL that has a directory for each data set, to use in place of the public servers.
const mirrorVariable = "TRAINHOST_DATA_MIRROR"

// installRoots are where system packages put data sets, one directory each.
var installRoots = []string{"/usr/share/datasets", "/usr/local/share/datasets"}

type publication struct {
	mirrors []string
	files   []remoteFile
	classes []string
}

var published = map[string]publication{
	"mnist": {
		mirrors: []string{"https://storage.googleapis.com/cvdf-datasets/mnist", "https://ossci-datasets.s3.amazonaws.com/mnist"},
		files: mnistFiles(
			"ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db", "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
			"0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7", "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2"),
	},
	"fashion-mnist": {
		mirrors: []string{
			"https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion",
			"http://fashion-mnist.s3-website.eu-central-1.amazonaws.com",
		},
		files: mnistFiles(
			"c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888", "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
			"5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b", "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34"),
		classes: []string{"T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"},
	},
}

func mnistFiles(trainImages, trainLabels, testImages, testLabels string) []remoteFile {
	return []remoteFile{
		{Name: "train-images-idx3-ubyte", Size: 47_040_016, SHA256: trainImages}, {Name: "train-labels-idx1-ubyte", Size: 60_008, SHA256: trainLabels},
		{Name: "t10k-images-idx3-ubyte", Size: 7_840_016, SHA256: testImages}, {Name: "t10k-labels-idx1-ubyte", Size: 10_008, SHA256: testLabels},
	}
}

// openPublished reads the installed copy of a data set, or else the one in the user's cache, which it downloads.
func openPublished(ctx context.Context, name string, r Request) (Contents, error) {
	dir, err := findPublished(ctx, name, r)
	if err != nil {
		return Contents{}, err
	}
	found, err := openDirectory(ctx, dir, r)
	if found.Train != nil && found.Train.Arrays[job.DefaultTarget] != nil {
		found.Train.Arrays[job.DefaultTarget].ClassNames = published[name].classes
	}
	return found, err
}

func findPublished(ctx context.Context, name string, r Request) (string, error) {
	for _, root := range installRoots {
		dir := filepath.Join(root, name)
		if _, err := os.Stat(dir); err == nil {
			return dir, nil
		}
	}
	dir, err := fetch(ctx, name, r)
	if err == nil {
		return dir, nil
	}
	advice := "set " + mirrorVariable + ", or give the path of a directory that holds its four IDX files, such as ./" + name
	if name == "fashion-mnist" {
		advice = "run `apt install dataset-fashion-mnist` on Debian or Ubuntu, " + advice
	}
	return "", fmt.Errorf("%s is not installed in %s, and downloading it failed: %w; %s", name, strings.Join(installRoots, " or "), err, advice)
}

func fetch(ctx context.Context, name string, r Request) (dir string, err error) {
	cache, err := files.CacheDir()
	if err != nil {
		return "", err
	}
	fetcher := downloader{
		Dir: filepath.Join(cache, "datasets", name), Mirrors: published[name].mirrors, Patience: 30 * time.Second,
		Starting: func(url string) { r.Inform("downloading %s", url) },
	}
	if mirror := os.Getenv(mirrorVariable); mirror != "" {
		fetcher.Mirrors = []string{strings.TrimSuffix(mirror, "/") + "/" + name}
	}
	for _, file := range published[name].files {
		if err := fetcher.Fetch(ctx, file); err != nil {
			return "", err
		}
	}
	return fetcher.Dir, nil
}
