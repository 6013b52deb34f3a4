package autojob_test

import (
	"errors"
	"fmt"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host"
)

// lines numbers them from 1.
func lines(count int, line func(number int) string) (text string) {
	for i := range count {
		text += line(i+1) + "\n"
	}
	return text
}

// choose trains one step of the job that is chosen for a source.
func choose(t *testing.T, source string, sets ...string) (host.Result, error) {
	overrides := []host.Override{host.SetValue("--data", "data.train", source)}
	for _, set := range append([]string{"data.validation_split=0", "train={batch_size: 1000, steps: 1}"}, sets...) {
		overrides = append(overrides, host.Set(set))
	}
	return host.Train(t.Context(), must(host.LoadJob("", overrides...)), host.Options{Dir: t.TempDir()})
}

func TestEveryRowAndClassOfAFileIsTrainedOn(t *testing.T) {
	labelled := func(classes ...string) string {
		return lines(12, func(n int) string { return fmt.Sprintf("%d.5,%s", n*n, classes[n%len(classes)]) })
	}
	grades := "grade,hours,label\n" + lines(12, func(n int) string {
		return fmt.Sprintf("%s,%d,%s", []string{"poor", "average", "good"}[n%3], n*n, []string{"no", "yes"}[n%2])
	})
	for _, c := range []struct {
		name, content, set string
		rows               int64
		classes            []string
	}{
		{"genes.csv", "a,label\n" + labelled("AA", "Aa", "aa"), "data.match_case=true", 12, []string{"AA", "Aa", "aa"}},
		{"answers.csv", "a,label\n" + labelled("NO", "Yes", "no", "yes"), "train.seed=0", 12, []string{"no", "Yes"}},
		{"average.csv", grades + "average,7,no\n", "train.seed=0", 13, []string{"no", "yes"}},
		{"total.csv", grades + "Total,7,no\n", "train.seed=0", 13, []string{"no", "yes"}},
		{"birds.data", labelled("owl", "tit"), "train.seed=0", 12, []string{"owl", "tit"}},
		{"numbers.txt", lines(12, func(n int) string { return fmt.Sprintf("0.%d 1.%d 2.%d 3.%d %d", n, n*2, n*3, n*5, n%2) }), "train.seed=0", 12, nil},
		{"page.txt", "<html" + strings.Repeat(">", 8), "data.window=4", 3, []string{"<", ">", "h", "l", "m", "t"}},
	} {
		run, err := choose(t, write(t.TempDir(), c.name, c.content), c.set)
		if err != nil {
			t.Errorf("%s: %v", c.name, err)
			continue
		}
		if classes := open(t, run.Dir, host.OpenOptions{}).Classes(); run.Rows != c.rows || !slices.Equal(classes, c.classes) {
			t.Errorf("%s: trained on %d rows of the classes %q", c.name, run.Rows, classes)
		}
	}
}

func TestATableThatCouldBeMisreadIsRefused(t *testing.T) {
	months := strings.Fields("January February March April May June July August September October November December")
	quoted := func(n int) string {
		if n+1 == 12 || n+1 == 92 {
			return fmt.Sprintf(`%d,",%d`, n*n, n%2)
		}
		return fmt.Sprintf("%d,x,%d", n*n, n%2)
	}
	for content, want := range map[string][]string{
		"a,label\n" + lines(12, func(n int) string { return fmt.Sprintf("%d,%s", n*n, []string{"AA", "Aa", "aa"}[n%3]) }): {"data.match_case"},
		"a,note,label\n" + lines(119, quoted): {"12", "92"},
		"2019,2020,2021\n" + lines(12, func(n int) string { return fmt.Sprintf("0.%d,0.%d,0.%d", n, 2*n, 3*n) }): {"data.header"},
		"month,sales\n" + lines(12, func(n int) string { return fmt.Sprintf("%s,%d.5", months[n-1], n) }):        {`"month"`},
	} {
		_, err := choose(t, write(t.TempDir(), "rows.csv", content))
		expectRefusal(t, err, want...)
	}
}

func TestPredictDropsNoField(t *testing.T) {
	dir := t.TempDir()
	run := must(choose(t, write(dir, "rows.csv", "a,label\n"+lines(12, func(n int) string { return fmt.Sprintf("0.%d,%d", n, n%2) }))))
	wider := write(dir, "new.csv", "a\n0.25,7\n0.5,8\n")
	_, err := open(t, run.Dir, host.OpenOptions{}).PredictFile(t.Context(), wider, filepath.Join(dir, "out.csv"))
	expectRefusal(t, err, "line 2")
}

func TestFoldersOfSplitsAreNoClasses(t *testing.T) {
	root := t.TempDir()
	for _, folder := range []string{"training_set/cat", "training_set/dog", "test_set/cat", "test_set/dog"} {
		must(0, os.MkdirAll(filepath.Join(root, folder), 0o755))
		file := must(os.Create(filepath.Join(root, folder, "1.png")))
		must(0, errors.Join(png.Encode(file, image.NewGray(image.Rect(0, 0, 8, 8))), file.Close()))
	}
	run := must(choose(t, root))
	if classes := open(t, run.Dir, host.OpenOptions{}).Classes(); run.Rows != 2 || !slices.Equal(classes, []string{"cat", "dog"}) {
		t.Errorf("trained on %d rows of the classes %q", run.Rows, classes)
	}
}
