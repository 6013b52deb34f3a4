package data

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

func written(t testing.TB, name, content string) job.Data {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	return job.Data{Train: job.Source{Path: path}, Scale: 1}
}

// loadSet also checks that the encoding survives being stored.
func loadSet(t testing.TB, config job.Data, needs []Need) *Set {
	t.Helper()
	set, err := Load(t.Context(), config, Options{Needs: needs})
	if err != nil {
		t.Fatal(err)
	}
	text, _ := set.Encoding.JSON()
	if stored, err := ParseEncoding(text); !reflect.DeepEqual(stored, set.Encoding) {
		t.Fatalf("%s was read back as %+v, %v", text, stored, err)
	}
	return set
}

// openWith opens those inputs, or with none all columns.
func openWith(t *testing.T, e *Encoding, source job.Source, inputs ...string) *Batch {
	t.Helper()
	split, err := e.Open(t.Context(), source, job.Data{}, Options{})
	if inputs != nil {
		split, err = e.OpenInputs(t.Context(), source, inputs, job.Data{}, Options{})
	}
	if err != nil {
		t.Fatal(err)
	}
	return whole(split)
}

func expectRefusal(t *testing.T, e *Encoding, source job.Source, want string) {
	t.Helper()
	if _, err := e.Open(t.Context(), source, job.Data{}, Options{}); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %s", err, want)
	}
}

func expectSameTest(t *testing.T, set *Set, config job.Data) {
	t.Helper()
	again, err := set.Encoding.OpenTest(t.Context(), config, Options{})
	if err != nil || !reflect.DeepEqual(whole(again), whole(set.Test)) {
		t.Errorf("OpenTest gave other rows, or %v", err)
	}
}

const smallTable = "size,colour,label\n1,red,yes\n3,blue,no\n"

func TestAnEncodingPreparesAnyTable(t *testing.T) {
	config := written(t, "train.csv.gz", string(gzipped([]byte(smallTable))))
	config.Standardize = &job.Standardize{Axis: -1}
	set := loadSet(t, config, classes)
	expect(t, whole(set.Train).x(), "float32[2, 3]", -1, 0, 1, 1, 1, 0)
	other := written(t, "other.TSV", "LABEL\tColour\tsize\r\nNo\tgreen\t5\r\nYES\tblue\t2\r\n").Train
	batch := openWith(t, set.Encoding, other)
	expect(t, batch.x(), "float32[2, 3]", 3, 0, 0, 0, 1, 0)
	expect(t, batch.y(), "int32[2]", 0, 1)
	unknown := written(t, "other.csv", "size,colour,label\n2,red,maybe\n").Train
	expect(t, openWith(t, set.Encoding, unknown, "x").x(), "float32[1, 3]", 0, 0, 1)
	expectRefusal(t, set.Encoding, unknown, `the label "maybe", which is not a class`)
	expectRefusal(t, set.Encoding, written(t, "a.txt", "text").Train, "not trained on text")
}

func TestOnlyTrainingRowsAreFitted(t *testing.T) {
	text := "size,name,label\n"
	for i := range 8 {
		text += fmt.Sprintf("%d,n%d,%d.0\n", i*i, i, i%2)
	}
	config := written(t, "a.csv", text)
	config.ValidationSplit, config.Standardize = 0.25, &job.Standardize{Axis: -1}
	set := loadSet(t, config, classes)
	kept, held := whole(set.Train).Rows, whole(set.Test).Rows
	if all := slices.Sorted(slices.Values(slices.Concat(kept, held))); len(held) != 2 || !slices.Equal(all, []int{0, 1, 2, 3, 4, 5, 6, 7}) {
		t.Fatalf("kept %v and held %v", kept, held)
	}
	var mean float64
	for _, row := range kept {
		mean += float64(row*row) / 6
	}
	if e := set.Encoding.Column("x"); math.Abs(e.Standardize.Mean[0]-mean) > 1e-9 || len(e.Fields[1].Categories) != 6 {
		t.Errorf("got %+v and %+v, want the mean %v and 6 categories", e.Standardize, e.Fields, mean)
	}
	expectSameTest(t, set, config)
}

func TestStandardizeByChannel(t *testing.T) {
	source := saved(t, named{"x": tensorOf(tensor.Float32, tensor.Shape{1, 2, 2}, 1e6, 7, 1e6+2, 7), "y": tensorOf(tensor.Int32, tensor.Shape{1}, 0)})
	for wanted, values := range map[*job.Standardize][]float64{
		{Axis: -1}: {-1, 0, 1, 0},
		{Axis: -1, Mean: []float64{1e6, 3}, Std: []float64{2}}: {0, 2, 1, 2},
		{Axis: 1, Mean: []float64{7}, Std: []float64{1, 0.5}}:  {999993, 0, 1999990, 0},
	} {
		expect(t, whole(loadSet(t, job.Data{Train: source, Scale: 1, Standardize: wanted}, classes).Train).x(), "float32[1, 2, 2]", values...)
	}
	expectError(t, job.Data{Train: source, Standardize: &job.Standardize{Axis: -1, Mean: []float64{1, 2, 3}, Std: []float64{1}}}, classes, "need 1 or 2 values")
}

func TestClassNumbersAreRenumberedOnlyToFit(t *testing.T) {
	config := written(t, "a.csv", "x,label\n5,3\n5,1\n5,2\n")
	for outputs, want := range map[int][]float64{3: {2, 0, 1}, 4: {3, 1, 2}} {
		set := loadSet(t, config, classes)
		if err := set.MatchOutputs(map[string]int{"y": outputs}, Options{}); err != nil {
			t.Fatal(err)
		}
		expect(t, whole(set.Train).y(), "int32[3]", want...)
		expect(t, openWith(t, set.Encoding, config.Train).y(), "int32[3]", want...)
		if name := set.Encoding.Column("y").ClassName(int(want[0])); name != "3" {
			t.Errorf("the first row's class is %q", name)
		}
	}
	if err := loadSet(t, numpyFile("strings.npz"), classes).MatchOutputs(map[string]int{"y": 2}, Options{}); err == nil || !strings.Contains(err.Error(), "has 3 classes") {
		t.Errorf("too few outputs: got %v", err)
	}
}

func TestALaterEncodingIsRefused(t *testing.T) {
	if _, err := ParseEncoding([]byte(`{"x": 5, "version": 4}`)); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("got %v", err)
	}
}

func FuzzEncoding(f *testing.F) {
	table, text := written(f, "a.csv", smallTable), written(f, "a.txt", "abcabc")
	table.Standardize, text.Window = &job.Standardize{Axis: -1}, 2
	for _, set := range []*Set{loadSet(f, table, classes), loadSet(f, text, characters), loadSet(f, numpyFile("strings.npz"), quantities)} {
		stored, _ := set.Encoding.JSON()
		f.Add(stored)
	}
	columns := written(f, "a.csv", houses+"4,25,Bern,6,1\n")
	columns.Standardize, columns.StandardizeLabels, columns.ValidationSplit = table.Standardize, true, 0.3
	price := Need{Name: "price", Target: true, IgnoredLabel: "-1"}
	stored, _ := loadSet(f, columns, []Need{{Name: "x", Input: true, Target: true}, input("town"), price, weight("trust")}).Encoding.JSON()
	f.Add(stored)
	for _, c := range releasedEncodings {
		f.Add([]byte(c.stored))
	}
	f.Fuzz(func(t *testing.T, stored []byte) {
		e, err := ParseEncoding(stored)
		if err != nil {
			return
		}
		for _, source := range []job.Source{table.Train, columns.Train, text.Train, numpyFile("strings.npz").Train} {
			split, err := e.Open(t.Context(), source, job.Data{}, Options{})
			if err != nil {
				continue
			}
			for i, c := range whole(split).Columns {
				if !c.Values.Shape[1:].Equal(e.Columns[i].Shape) {
					t.Errorf("%v gave rows of %v", source, c.Values.Shape)
				}
			}
		}
	})
}
