// These tests train on files as users write them, and give the models new ones.

package autojob_test

import (
	"bytes"
	"encoding/csv"
	"errors"
	"flag"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/tensor"
)

// The defaults make the tests quick and repeatable. The flags still override them.
func init() {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "40", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func write(dir, name, content string) string {
	path := filepath.Join(dir, name)
	must(0, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)))
	return path
}

const linearJob = `
model: [flatten, {type: dense, units: 2}]
loss: softmax_cross_entropy
optimizer: {type: adam, learning_rate: 0.1}
train: {batch_size: 16, steps: 40}
`

func train(t *testing.T, source string, sets ...string) (dir string, err error) {
	overrides := []host.Override{host.SetValue("--data", "data.train", source)}
	for _, assignment := range sets {
		overrides = append(overrides, host.Set(assignment))
	}
	job := must(host.LoadJob(write(t.TempDir(), "job.yaml", linearJob), overrides...))
	result, err := host.Train(t.Context(), job, host.Options{Dir: filepath.Join(t.TempDir(), "run")})
	return result.Dir, err
}

func open(t *testing.T, dir string, options host.OpenOptions) *host.Model {
	model := must(host.Open(t.Context(), dir, options))
	t.Cleanup(func() { _ = model.Close() })
	return model
}

func expectRefusal(t *testing.T, err error, parts ...string) {
	t.Helper()
	_, isRefusal := errors.AsType[*host.JobError](err)
	if !isRefusal || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(err.Error(), part) }) {
		t.Errorf("got %v, want a refusal with %q", err, parts)
	}
}

func expectAccuracy(t *testing.T, model *host.Model, source string, least float64) {
	t.Helper()
	if result, err := model.Evaluate(t.Context(), source); err != nil || !(result.Accuracy >= least) {
		t.Errorf("%s: got the accuracy %v, %v", filepath.Base(source), result.Accuracy, err)
	}
}

func TestATableInWindows1251(t *testing.T) {
	dir := t.TempDir()
	unicode := write(dir, "unicode.csv", "answer,label\n"+strings.Repeat("да,1\nнет,0\n", 8))
	legacy := write(dir, "legacy.csv", "answer,label\n"+strings.Repeat("\xe4\xe0,1\n\xed\xe5\xf2,0\n", 8))
	_, err := train(t, legacy)
	expectRefusal(t, err, "line 2", "data.encoding")
	_, err = train(t, unicode, "data.encoding=russian")
	expectRefusal(t, err, `no encoding is called "russian"`)

	model := open(t, must(train(t, legacy, "data.encoding=windows-1251")), host.OpenOptions{})
	expectAccuracy(t, model, legacy, 1)
	expectAccuracy(t, model, unicode, 1)

	run := must(train(t, unicode))
	_, err = open(t, run, host.OpenOptions{}).Evaluate(t.Context(), legacy)
	expectRefusal(t, err, "line 2", "data.encoding")
	expectAccuracy(t, open(t, run, host.OpenOptions{Dialect: []string{"data.encoding=windows-1251"}}), legacy, 1)
}

func TestUnixTimesWithinAMinute(t *testing.T) {
	text := "time,label\n"
	for second := range 60 {
		text += fmt.Sprintf("%d,%d\n", 1_700_000_000+second, second/30)
	}
	source := write(t.TempDir(), "times.csv", text)
	expectAccuracy(t, open(t, must(train(t, source, "data.standardize=true")), host.OpenOptions{}), source, 0.9)
}

// halves returns 16 images whose class is the half that has a figure, as a folder and as floats up to white.
func halves(t *testing.T, ground, ink color.Color, white float64) (folder, arrays string) {
	const rows, side = 16, 8
	folder = t.TempDir()
	x, y := tensor.New(tensor.Float32, tensor.Shape{rows, side, side, 3}), tensor.New(tensor.Int32, tensor.Shape{rows})
	for row := range rows {
		picture := image.NewNRGBA(image.Rect(0, 0, side, side))
		for i := range side * side {
			pixel := ground
			if i/(side*side/2) == row%2 && i%side != row/2 {
				pixel = ink
			}
			picture.Set(i%side, i/side, pixel)
			level, _, _, _ := pixel.RGBA()
			for channel := range 3 {
				x.Set((row*side*side+i)*3+channel, float64(level)/0xffff*white)
			}
		}
		y.Set(row, float64(row%2))
		var content bytes.Buffer
		must(0, png.Encode(&content, picture))
		write(folder, fmt.Sprintf("%d/%d.png", row%2, row), content.String())
	}
	arrays = filepath.Join(t.TempDir(), "images.safetensors")
	must(0, safetensors.Write(arrays, map[string]*tensor.Tensor{"x": x, "y": y}))
	return folder, arrays
}

func TestWhiteFiguresOnATransparentGround(t *testing.T) {
	folder, _ := halves(t, color.Transparent, color.White, 1)
	expectAccuracy(t, open(t, must(train(t, folder)), host.OpenOptions{}), folder, 1)
}

func TestFloatsUpTo255AndTheSameImagesAsAFolder(t *testing.T) {
	folder, arrays := halves(t, color.Gray{Y: 100}, color.Gray{Y: 200}, 255)
	model := open(t, must(train(t, arrays, "data.standardize=true")), host.OpenOptions{})
	got, want := must(model.Evaluate(t.Context(), folder)), must(model.Evaluate(t.Context(), arrays))
	if got.Accuracy != 1 || got.Loss > 2*want.Loss+1e-6 {
		t.Errorf("the folder gives %+v, and the arrays %+v", got, want)
	}
	_, err := open(t, must(train(t, folder)), host.OpenOptions{}).Evaluate(t.Context(), arrays)
	expectRefusal(t, err, "from 100 to 200", "from 0 to 1")
}

// The names and the categories are those that a reader might take for something else.
var (
	columns    = []string{"kind", "#count", "Size", "size", "2024", "label"}
	categories = []string{"Total", "average", "#ff0000", "New York", "a, b", `5" disk`, "AA", "Aa"}
)

func drawRow(number func(below int) int) []string {
	fraction := func() string { return fmt.Sprintf("%.3f", float64(number(4000))/1000) }
	return []string{categories[number(len(categories))], fmt.Sprint(number(9)), fraction(), fraction(), fraction(), fmt.Sprint(number(2))}
}

// formatTable writes the columns in that order, under their names. A nil row has no values.
func formatTable(rows [][]string, order []int, separator rune) string {
	var text strings.Builder
	w := csv.NewWriter(&text)
	w.Comma = separator
	for _, row := range slices.Concat([][]string{columns}, rows) {
		cells := make([]string, len(order))
		for i, column := range order {
			if row != nil {
				cells[i] = row[column]
			}
		}
		must(0, w.Write(cells))
	}
	w.Flush()
	return text.String()
}

var inOrder = []int{0, 1, 2, 3, 4, 5}

// predictor trains on a table, and returns a function that gives the rows of output for another.
func predictor(t *testing.T) func(text string) ([]string, error) {
	random := rand.New(rand.NewPCG(1, 1))
	rows := make([][]string, 100)
	for i := range rows {
		rows[i] = drawRow(random.IntN)
	}
	dir := t.TempDir()
	model := open(t, must(train(t, write(dir, "train.csv", formatTable(rows, inOrder, ',')))), host.OpenOptions{BatchSize: 1})
	return func(text string) ([]string, error) {
		output := filepath.Join(dir, "out.csv")
		defer os.Remove(output)
		if _, err := model.PredictFile(t.Context(), write(dir, "new.csv", text), output); err != nil {
			return nil, err
		}
		return slices.Collect(strings.Lines(string(must(os.ReadFile(output)))))[1:], nil
	}
}

func drawRows(t *rapid.T) [][]string {
	row := rapid.Custom(func(t *rapid.T) []string {
		return drawRow(func(below int) int { return rapid.IntRange(0, below-1).Draw(t, "value") })
	})
	return rapid.SliceOfN(row, 1, 6).Draw(t, "rows")
}

// drawLayout may leave out the label.
func drawLayout(t *rapid.T) (order []int, separator rune) {
	order = rapid.Permutation(inOrder[:rapid.IntRange(5, 6).Draw(t, "columns")]).Draw(t, "order")
	return order, rapid.SampledFrom([]rune{',', '\t', '|'}).Draw(t, "separator")
}

func TestTheOrderOfColumnsChangesNoPrediction(t *testing.T) {
	predict := predictor(t)
	rapid.Check(t, func(t *rapid.T) {
		rows := drawRows(t)
		order, separator := drawLayout(t)
		want, errWant := predict(formatTable(rows, inOrder, ','))
		got, errGot := predict(formatTable(rows, order, separator))
		if errWant != nil || errGot != nil || !slices.Equal(got, want) {
			t.Fatalf("got %q, %v, want %q, %v", got, errGot, want, errWant)
		}
	})
}

func TestPredictGivesOneRowForEachRow(t *testing.T) {
	predict := predictor(t)
	rapid.Check(t, func(t *rapid.T) {
		rows := drawRows(t)
		for range rapid.IntRange(0, 2).Draw(t, "blank rows") {
			rows = slices.Insert(rows, rapid.IntRange(0, len(rows)-1).Draw(t, "place"), nil)
		}
		order, separator := drawLayout(t)
		got, err := predict(formatTable(rows, order, separator))
		if err != nil || len(got) != len(rows) {
			t.Fatalf("got %q, %v", got, err)
		}
		for i, row := range rows {
			if row == nil {
				row = slices.Repeat([]string{"NA"}, len(columns))
			}
			want, err := predict(formatTable([][]string{row}, inOrder, ','))
			if err != nil || got[i] != want[0] {
				t.Fatalf("row %d gives %q, and alone %q, %v", i, got[i], want, err)
			}
		}
	})
}
