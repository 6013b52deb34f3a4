package data

import (
	"reflect"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// releasedEncodings are what the first release stored for each kind of source, with new rows and the batch that they must give.
var releasedEncodings = map[string]struct {
	stored string
	rows   func(t *testing.T) job.Source
	x, y   []float64
	labels LabelKind
	class  string
}{
	"images": {
		stored: `{"version": 1, "x": {"dtype": "float32", "shape": [1, 1, 1]}, "y": {"dtype": "int32", "shape": []}, "resize": [1, 1],
			"byte_unit": 1, "scale": 0.5, "standardize": {"axis": 3, "mean": [10], "std": [0.5]},
			"labels": "class_numbers", "classes": ["cat", "dog"]}`,
		rows: func(t *testing.T) job.Source {
			return directory(t, map[string][]byte{"dog/1.png": deepImage(2, 100*257)})
		},
		x: []float64{80}, y: []float64{1}, labels: ClassNumbers, class: "dog",
	},
	"regression": {
		stored: `{"version": 1, "x": {"dtype": "float32", "shape": [2]}, "y": {"dtype": "float32", "shape": [1]}, "scale": 1,
			"standardize": {"axis": 1, "mean": [2, 4], "std": [1, 2]}, "labels": "values"}`,
		rows: func(t *testing.T) job.Source {
			return saved(t, named{"x": floats(tensor.Shape{1, 2}, 5, 0), "y": floats(tensor.Shape{1}, 7)})
		},
		x: []float64{3, -2}, y: []float64{7}, labels: Values, class: "1",
	},
	"table": {
		stored: `{"version": 1, "x": {"dtype": "float32", "shape": [3]}, "y": {"dtype": "int32", "shape": []}, "scale": 1,
			"standardize": {"axis": 1, "mean": [2, 0, 0], "std": [1, 1, 1]}, "labels": "class_numbers", "classes": ["no", "yes"],
			"table": {"header": true, "width": 3, "inputs": [{"name": "size", "position": 1, "kind": "number"},
			{"name": "colour", "position": 2, "kind": "text", "categories": ["blue", "red"]}],
			"labels": [{"name": "label", "position": 3, "kind": "text"}]}}`,
		rows: func(t *testing.T) job.Source { return written(t, "a.csv", "label,colour,size\nyes,red,7\n").Train },
		x:    []float64{5, 0, 1}, y: []float64{1}, labels: ClassNumbers, class: "yes",
	},
	"text": {
		stored: `{"version": 1, "x": {"dtype": "int32", "shape": [2]}, "y": {"dtype": "int32", "shape": [2]}, "scale": 1,
			"labels": "class_numbers", "classes": ["a", "b", "c"], "text": true}`,
		rows: func(t *testing.T) job.Source { return written(t, "a.txt", "cab").Train },
		x:    []float64{2, 0}, y: []float64{0, 1}, labels: ClassNumbers, class: "b",
	},
}

// migrated returns a released encoding as a resumed run stores it.
func migrated(t *testing.T, kind string) (*Encoding, string) {
	t.Helper()
	e, err := ParseEncoding([]byte(releasedEncodings[kind].stored))
	if err != nil {
		t.Fatal(err)
	}
	text, _ := e.JSON()
	return e, strings.Join(strings.Fields(string(text)), "")
}

func TestVersion1IsMigrated(t *testing.T) {
	for kind, c := range releasedEncodings {
		e, text := migrated(t, kind)
		again, err := ParseEncoding([]byte(text))
		if !reflect.DeepEqual(again, e) || e.Version != 2 || !e.BeganWithVersion1() {
			t.Fatalf("%s: %s was read back as %+v, %v", kind, text, again, err)
		}
		batch, y := openWith(t, e, c.rows(t)), e.Column("y")
		if !reflect.DeepEqual([][]float64{batch.x().Float64s(), batch.y().Float64s()}, [][]float64{c.x, c.y}) {
			t.Errorf("%s: got x %v and y %v", kind, batch.x().Float64s(), batch.y().Float64s())
		}
		if y.Labels != c.labels || y.ClassName(1) != c.class || y.Text != (kind == "text") || (y.Headers != nil) != (kind == "table") {
			t.Errorf("%s: y is %+v", kind, y)
		}
	}
}

func TestADamagedEncodingIsAnError(t *testing.T) {
	_, table := migrated(t, "table")
	damaged := []string{
		"", "null", "[]", `{"version": 2}`, `{"version": 2, "columns": [null]}`, `{"version": 1}`, table[:len(table)/2],
		strings.Replace(releasedEncodings["images"].stored, `"mean": [10]`, `"mean": []`, 1),
		strings.Replace(releasedEncodings["table"].stored, `"inputs"`, `"lost"`, 1),
		strings.Replace(releasedEncodings["text"].stored, `"shape": [2]`, `"shape": []`, 1),
	}
	for _, change := range [][2]string{
		{`"name":"y"`, `"name":"x"`},
		{`"input":true`, `"target":true`},
		{`"target":true`, `"target":false`},
		{`"shape":[3]`, `"shape":[-3]`},
		{`"dtype":"int32"`, `"dtype":"bool"`},
		{`"position":3`, `"position":4`},
		{`"kind":"number"`, `"kind":"image"`},
		{`"blue",`, ``},
		{`"class_numbers"`, `"one_hot"`},
		{`"axis":1`, `"axis":2`},
		{`"table":`, `"lost":`},
		{`"input":true`, `"input":true,"image":true`},
		{`"input":true`, `"input":true,"resize":[3]`},
		{`"target":true`, `"target":true,"class_counts":[1]`},
		{`"target":true`, `"target":true,"label_scale":{"mean":[],"std":[]}`},
		{`"version":2`, `"version":2,"held_out":{"share":0.5,"columns":["z"]}`},
	} {
		damaged = append(damaged, strings.Replace(table, change[0], change[1], 1))
	}
	for _, text := range damaged {
		if _, err := ParseEncoding([]byte(text)); err == nil || !strings.Contains(err.Error(), "damaged") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
