package data

import (
	"context"
	"errors"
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

func input(name string) Need       { return Need{Name: name, Input: true} }
func target(name string) Need      { return Need{Name: name, Target: true} }
func weight(name string) Need      { return Need{Name: name, Weight: true} }
func classTarget(name string) Need { return Need{Name: name, Target: true, Integer: true} }

var ownTarget = Need{Name: "x", Input: true, Target: true}

func floats(shape tensor.Shape, values ...float64) *tensor.Tensor {
	return tensorOf(tensor.Float32, shape, values...)
}

func expectColumn(t *testing.T, b *Batch, name, typ string, values ...float64) {
	t.Helper()
	expect(t, b.Column(name).Values, typ, values...)
}

// loadWith returns the set and the notices.
func loadWith(t *testing.T, config job.Data, options Options) (set *Set, notices string) {
	t.Helper()
	options.Inform = func(format string, args ...any) { notices += fmt.Sprintf(format+"\n", args...) }
	set, err := Load(t.Context(), config, options)
	if err != nil {
		t.Fatal(err)
	}
	return set, notices
}

func TestArraysAreColumns(t *testing.T) {
	arrays := named{"unread": tensor.New(tensor.Float64, tensor.Shape{1 << 18}), "y_train": floats(tensor.Shape{1}, math.NaN())}
	for i, suffix := range []string{"_train", "_val", "_test"} {
		first := float64(10 * i)
		arrays["Left"+suffix] = floats(tensor.Shape{2, 1}, first, first+2)
		arrays["ids"+suffix] = floats(tensor.Shape{2}, 7, 9)
		arrays["price"+suffix] = floats(tensor.Shape{2}, first+1, first+5)
		arrays["kind"+suffix] = floats(tensor.Shape{2}, 2, 1)
		arrays["w"+suffix] = tensorOf(tensor.Int64, tensor.Shape{2}, 0, 3)
	}
	needs := []Need{input("left"), {Name: "ids", Input: true, Integer: true}, target("price"), classTarget("kind"), weight("w")}
	for _, from := range []job.Source{saved(t, arrays), archived(t, arrays)} {
		config := job.Data{Train: from, Scale: 1, Standardize: &job.Standardize{Axis: -1}, StandardizeLabels: true}
		options := Options{Needs: needs, EarlyStopping: true, MostBytes: 1 << 20}
		set, _ := loadWith(t, config, options)
		if err := set.MatchOutputs(map[string]int{"kind": 2, "price": 1}, options); err != nil {
			t.Fatal(err)
		}
		batch := whole(set.Validation)
		expectColumn(t, batch, "left", "float32[2, 1]", 9, 11)
		expectColumn(t, batch, "ids", "int32[2, 1]", 7, 9)
		expectColumn(t, batch, "price", "float32[2]", 4, 6)
		expectColumn(t, batch, "kind", "int32[2]", 1, 0)
		expectColumn(t, batch, "w", "float32[2]", 0, 3)
		if slices.ContainsFunc(batch.Columns, func(c BatchColumn) bool { return c.Mask != nil }) {
			t.Error("nothing can be padding, so nothing needs a mask")
		}
		if row, found := batch.Find(9, false); !found || row != 1 {
			t.Errorf("found the id in row %d, %v", row, found)
		}
		if _, found := batch.Find(9, true); found {
			t.Error("an id was taken for a label")
		}
		expectColumn(t, whole(set.Test), "left", "float32[2, 1]", 19, 21)
		expectSameTest(t, set, config)
		alone := saved(t, named{"ids": floats(tensor.Shape{1}, 4)})
		expectColumn(t, openWith(t, set.Encoding, alone, "ids"), "ids", "int32[1, 1]", 4)
		expectRefusal(t, set.Encoding, alone, `it lacks "left"`)
	}
}

func TestAMissingNameIsAnErrorWhereTheJobHasIt(t *testing.T) {
	pair := floats(tensor.Shape{2}, 0, 1)
	misspelt := Need{Name: "prise", Target: true, Integer: true, Pos: job.Position{Origin: "job.yaml", Line: 7}}
	for choices, config := range map[string]job.Data{
		`did you mean "price"? The choices are price, x`: {Train: saved(t, named{"x": pair, "price": pair})},
		"price, size, town, trust":                       written(t, "a.csv", houses),
		"x, y":                                           {Train: job.Source{Name: "random:2:2"}},
		"are x, y":                                       {Train: directory(t, map[string][]byte{"a.png": whiteDot})},
		"choices are x, y":                               written(t, "a.txt", "some text"),
	} {
		config.Scale = 1
		x := Need{Name: "x", Input: true, Integer: true}
		_, err := Load(t.Context(), config, Options{Needs: []Need{x, misspelt}})
		placed, ok := errors.AsType[*job.Error](err)
		if !ok || placed.Pos != misspelt.Pos || !strings.Contains(err.Error(), choices) {
			t.Errorf("got %v, want %s", err, choices)
		}
	}
}

func TestUnfitColumns(t *testing.T) {
	pair := floats(tensor.Shape{2}, 0, 1)
	for want, weights := range map[string]*tensor.Tensor{
		`x has the shape [2] and "w" has [3]`:                floats(tensor.Shape{3}, 1, 1, 1),
		`row 1 (counted from 0) has the weight -1 in "w"`:    floats(tensor.Shape{2, 2}, 1, 1, 1, -1),
		`row 1 (counted from 0) has NaN in "w"`:              floats(tensor.Shape{2}, 1, math.NaN()),
		`row 0 (counted from 0) has +Inf in "w"`:             floats(tensor.Shape{2}, math.Inf(1), 1),
		`(counted from 0) on has the weight 0 in "w", so no`: floats(tensor.Shape{2}, 0, 0),
	} {
		expectError(t, job.Data{Train: saved(t, named{"x": pair, "w": weights})}, []Need{ownTarget, weight("w")}, want)
	}
	from := saved(t, named{"x": pair, "a": pair, "w": pair})
	for want, stated := range map[string]job.ColumnSettings{
		`the job reads no "b"; the choices are a, w, x`: {Name: "b"},
		"which are never scaled":                        {Name: "w", Scale: 2},
		"is only a target":                              {Name: "a", Scale: 2},
		"data.resize needs images":                      {Name: "x", Resize: []int{2, 2}},
	} {
		expectError(t, job.Data{Train: from, Columns: []job.ColumnSettings{stated}}, []Need{input("x"), target("a"), weight("w")}, want)
	}
	expectError(t, job.Data{Train: from, StandardizeLabels: true}, []Need{input("x"), classTarget("a")}, "labels of a regression")
	_, err := Load(t.Context(), job.Data{Train: from, Scale: 2}, Options{Needs: []Need{input("a")}})
	if err == nil || !strings.Contains(err.Error(), "are for x, which no layer reads") {
		t.Errorf("got %v", err)
	}
}

func TestEveryColumnCanStayOnDiskAndIsInTheFingerprint(t *testing.T) {
	arrays := named{
		"a": ramp(tensor.Float32, 50, 9), "b": ramp(tensor.Uint8, 50, 30),
		"c": ramp(tensor.Float32, 50, 9), "w": ramp(tensor.Float32, 50, 9),
	}
	needs := []Need{input("a"), input("b"), target("c"), weight("w")}
	load := func(mostBytes int64) (*Split, string) {
		set, _ := loadWith(t, job.Data{Train: saved(t, arrays), Scale: 1}, Options{Needs: needs, MostBytes: mostBytes})
		fingerprint, err := set.Train.Fingerprint()
		if err != nil {
			t.Fatal(err)
		}
		return set.Train, fingerprint
	}
	loaded, last := load(0)
	onDisk, fingerprint := load(1000)
	if onDisk.Bytes() != 0 || loaded.Bytes() != 50*(3*36+30) || fingerprint != last || !reflect.DeepEqual(whole(onDisk), whole(loaded)) {
		t.Errorf("the rows differ, or take %d and %d bytes", onDisk.Bytes(), loaded.Bytes())
	}
	for name, values := range arrays {
		values.Set(100, 0.5)
		_, fingerprint = load(0)
		if fingerprint == last {
			t.Errorf("a change of %s went unnoticed", name)
		}
		last = fingerprint
	}
	arrays["w"].Set(9*20, -1)
	onDisk, _ = load(1000)
	stream := onDisk.Stream(Plan{BatchSize: 50}, 0)
	defer stream.Close()
	if _, err := stream.Next(); err == nil || !strings.Contains(err.Error(), "row 20 (counted from 0) has the weight -1") {
		t.Errorf("got %v", err)
	}
}

// counting supplies x, y and two more columns, whose values are the row's number plus their name's length.
type counting struct{ asked map[string]int }

func (c counting) Shape() (rows int, x, y []int) { return 2, []int{1}, nil }
func (c counting) Columns() map[string][]int     { return map[string][]int{"ab": {2}, "huge": {1 << 28}} }

func (c counting) ReadRow(_ context.Context, row int, x, y []float32) error {
	c.asked["row"]++
	x[0], y[0] = float32(row+1), float32(row+1)
	return nil
}

func (c counting) ReadColumn(_ context.Context, name string, row int, values []float32) error {
	c.asked[name]++
	values[1] = float32(row + len(name))
	return nil
}

func TestSuppliedColumns(t *testing.T) {
	supplier := counting{asked: map[string]int{}}
	config := job.Data{Train: job.Source{Name: "supplied:rows"}, Scale: 1}
	options := Options{Needs: []Need{input("ab")}, Supplied: map[string]Supplier{"rows": supplier}, MostBytes: 1000}
	set, _ := loadWith(t, config, options)
	expectColumn(t, whole(set.Train), "ab", "float32[2, 2]", 0, 2, 0, 3)
	if !reflect.DeepEqual(supplier.asked, map[string]int{"ab": 2}) {
		t.Errorf("it was asked for %v", supplier.asked)
	}
	options.Needs = []Need{input("ab"), target("y")}
	set, _ = loadWith(t, config, options)
	expectColumn(t, whole(set.Train), "y", "float32[2]", 1, 2)
	for name, want := range map[string]string{"huge": "raise --max-memory", "other": "ab, huge, x, y"} {
		options.Needs = []Need{input(name)}
		if _, err := Load(t.Context(), config, options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

const houses = "id,size,town,price,trust\n1,10,Oslo,3,1\n2,30,Bern,5,0.5\n3,20,Oslo,4,2\n"

func fieldNames(c *Column) (names []string) {
	for _, field := range c.Fields {
		names = append(names, field.Name)
	}
	return names
}

func TestATablesColumnsHaveOneUseEach(t *testing.T) {
	statedY := Need{Name: "y", Target: true, IsStated: true}
	const points = "x,y,z\n1,2,3\n4,5,6\n"
	x, y := input("x"), target("y")
	for _, c := range []struct {
		table, label string
		needs        []Need
		// want lists the fields of each need, or is the error.
		want, notice string
	}{
		{table: houses, needs: []Need{x, target("price"), weight("trust")}, want: "[[size town] [price] [trust]]"},
		{table: houses, needs: []Need{x, input("Town"), y, weight("trust")}, want: "[[size] [town] [price] [trust]]", notice: "last column"},
		{table: houses, needs: []Need{ownTarget}, want: "[[size town price trust]]"},
		{table: houses, label: "price", needs: []Need{ownTarget}, want: "[[size town trust]]"},
		{table: houses, label: "town", needs: []Need{x, y, target("price")}, want: "[[size trust] [town] [price]]"},
		{table: houses, needs: []Need{x, y, target("price")}, want: "name its column in data.label"},
		{table: houses, needs: []Need{x, weight("town")}, want: "weights must be numbers"},
		{table: houses + "4,5,Bern,6,\n", needs: []Need{x, weight("trust")}, want: "or set data.missing to drop"},
		{table: "1,2,3\n4,5,6\n7,8,8\n", needs: []Need{x, target("1")}, want: "[[2 3] [1]]"},
		{table: points, needs: []Need{x, y}, want: "[[x y] [z]]", notice: "last column"},
		{table: points, needs: []Need{x, statedY}, want: "[[x z] [y]]"},
		{table: points, label: "z", needs: []Need{x, statedY}, want: "[[x y] [z]]", notice: `not the column that is called "y"`},
		{table: points, needs: []Need{x, y, weight("z")}, want: "[[x] [y] [z]]"},
		{table: points, needs: []Need{x, input("y"), target("z")}, want: "[[x] [y] [z]]"},
		{table: points, needs: []Need{x, {Name: "y", Input: true, Target: true}}, want: "write that column as input:2"},
		{table: points, label: "z", needs: []Need{x, input("y")}, want: "write that column as input:2"},
		{table: points, needs: []Need{ownTarget}, want: "[[x y z]]", notice: "x is all 3 columns"},
		{table: points, needs: []Need{input("z"), target("x")}, want: "by its position, 1"},
		{table: points, needs: []Need{x, input("1"), input("2"), target("z")}, want: "no column is left for the plain input"},
		{table: "y,label,w,a\n1,2,3,4\n", needs: []Need{x, y, weight("w")}, want: "choose one with data.label"},
	} {
		config := written(t, "a.csv", c.table)
		config.Table.Label = strings.Fields(c.label)
		notices := ""
		set, err := Load(t.Context(), config, Options{Needs: c.needs, Inform: func(f string, args ...any) { notices += fmt.Sprintf(f, args...) }})
		got := fmt.Sprint(err)
		if err == nil {
			var fields [][]string
			for _, column := range set.Encoding.Columns {
				fields = append(fields, fieldNames(column))
			}
			got = fmt.Sprint(fields)
		}
		if !strings.Contains(got, c.want) || !strings.Contains(notices, c.notice) {
			t.Errorf("%v: got %s and the notices %q, want %s and %q", c.needs, got, notices, c.want, c.notice)
		}
	}
}

func TestATextColumnOfATable(t *testing.T) {
	config := written(t, "a.csv", houses)
	config.Standardize = &job.Standardize{Axis: -1}
	set := loadSet(t, config, []Need{input("town"), target("price"), weight("trust")})
	expectColumn(t, whole(set.Train), "town", "float32[3, 2]", 0, 1, 1, 0, 0, 1)
	expectColumn(t, whole(set.Train), "trust", "float32[3, 1]", 1, 0.5, 2)
	expectColumn(t, openWith(t, set.Encoding, written(t, "b.csv", "town\nBern\nRome\n").Train, "town"), "town", "float32[2, 2]", 1, 0, 0, 0)

	set = loadSet(t, config, []Need{{Name: "town", Input: true, Integer: true}, input("size")})
	expectColumn(t, whole(set.Train), "town", "int32[3, 1]", 1, 0, 1)

	set = loadSet(t, config, []Need{input("size"), classTarget("town")})
	expectColumn(t, whole(set.Train), "town", "int32[3]", 1, 0, 1)
	if name := set.Encoding.Column("town").ClassName(1); name != "Oslo" {
		t.Errorf("class 1 is %q", name)
	}
}

func TestAColumnOfImageFiles(t *testing.T) {
	const table = "photo,size,label\nimages/a.png,1,0\nimages/b.PNG,2,1\n"
	outside := directory(t, map[string][]byte{"secret.png": whiteDot}).Path
	dir := directory(t, map[string][]byte{"images/a.png": whiteDot, "images/b.PNG": redBar, "images/bad.png": redBar[:40]}).Path
	tableOf := func(content string) job.Data {
		path := filepath.Join(dir, "table.csv")
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
		return job.Data{Train: job.Source{Path: path}, Scale: 1, Resize: []int{1, 2}, Augment: job.Augment{Flip: "both"}}
	}
	options := Options{Needs: []Need{input("x"), input("photo"), classTarget("y")}, Root: dir}
	set, _ := loadWith(t, tableOf(table), options)
	expectColumn(t, whole(set.Train), "photo", "float32[2, 1, 2, 3]", 1, 1, 1, 1, 1, 1, 1, 0, 0, 1, 0, 0)
	expectColumn(t, whole(set.Train), "x", "float32[2, 1]", 1, 2)
	blank := openWith(t, set.Encoding, tableOf("size,photo\n,\n3,images\\b.PNG\n").Train, "photo")
	expectColumn(t, blank, "photo", "float32[2, 1, 2, 3]", 0, 0, 0, 0, 0, 0, 1, 0, 0, 1, 0, 0)
	alone := openWith(t, set.Encoding, job.Source{Path: outside}, "photo")
	expectColumn(t, alone, "photo", "float32[1, 1, 2, 3]", 1, 1, 1, 1, 1, 1)

	relative, _ := filepath.Rel(dir, filepath.Join(outside, "secret.png"))
	faults := map[string]string{
		"images/none.png": "none.png: ", "images/bad.png": "cut short", "": "path is missing",
		relative: "is outside", filepath.Join(outside, "secret.png"): "is outside",
	}
	if os.Symlink(outside, filepath.Join(dir, "link")) == nil { // not everyone may on Windows
		faults["link/secret.png"] = "may read only what is in"
	}
	for cell, want := range faults {
		_, err := Load(t.Context(), tableOf(table+cell+",3,0\n"), options)
		if err == nil || !strings.Contains(err.Error(), `line 4 (row 3 of the data), column "photo"`) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", cell, err, want)
		}
	}
	large := tableOf(table)
	large.Resize, options.MostBytes = []int{999, 999}, 1<<20
	if _, err := Load(t.Context(), large, options); err == nil || !strings.Contains(err.Error(), "set a smaller data.resize") {
		t.Errorf("got %v", err)
	}
	expectError(t, tableOf(table), classes, "are for images")
}

func TestImagesWithoutClasses(t *testing.T) {
	for _, c := range []struct {
		files       []string
		train, test int
	}{
		{[]string{"1.png", "2.png"}, 2, 0},
		{[]string{"1.png", "cats/2.png", "cats/old/3.png"}, 3, 0},
		{[]string{"train/1.png", "train/2.png", "test/3.png"}, 2, 1},
		{[]string{"training_set/1.png", "val2017/2.png", "val2017/3.png"}, 1, 2},
	} {
		contents := map[string][]byte{}
		for _, name := range c.files {
			contents[name] = whiteDot
		}
		set := loadSet(t, job.Data{Train: directory(t, contents), Scale: 1}, []Need{ownTarget})
		if set.Train.Rows() != c.train || (set.Test == nil) != (c.test == 0) || (set.Test != nil && set.Test.Rows() != c.test) {
			t.Errorf("%q: got %d training rows and the test split %v", c.files, set.Train.Rows(), set.Test)
		}
	}
	idx := directory(t, map[string][]byte{"train-images-idx3-ubyte": idxImages})
	for _, config := range []job.Data{{Train: idx, Scale: 1}, numpyFile("x.npy")} {
		if columns := whole(loadSet(t, config, []Need{ownTarget}).Train).Columns; len(columns) != 1 {
			t.Errorf("%v: got %v", config.Train, columns)
		}
	}
}

func TestAnInputAsItsOwnTargetIsRestoredToItsUnit(t *testing.T) {
	stored := ramp(tensor.Uint8, 5, 2, 3)
	arrays := job.Data{Train: saved(t, named{"x": stored})}
	for _, c := range []struct {
		config      job.Data
		standardize *job.Standardize
		raw         []float64
	}{
		{arrays, nil, stored.Float64s()},
		{arrays, &job.Standardize{Axis: -1}, stored.Float64s()},
		{arrays, &job.Standardize{Axis: 1}, stored.Float64s()},
		{written(t, "a.csv", "size,town\n10,Oslo\n30,Bern\n"), nil, []float64{10, 0, 1, 30, 1, 0}},
		{written(t, "a.csv", "size,town\n10,Oslo\n30,Bern\n"), &job.Standardize{Axis: -1}, []float64{10, 0, 1, 30, 1, 0}},
	} {
		c.config.Scale, c.config.Standardize = 0.25, c.standardize
		set := loadSet(t, c.config, []Need{ownTarget})
		x, seen := set.Encoding.Column("x"), whole(set.Train).x()
		for i, want := range c.raw {
			if got := x.LabelScale.Restore(i, seen.At(i)); math.Abs(got-want) > 1e-5 || x.Labels != Values {
				t.Fatalf("%v: value %d comes back as %v, want %v; the labels are %s", c.standardize, i, got, want, x.Labels)
			}
		}
		if x.Fields != nil && !slices.Equal(x.Headers, []string{"size", "town_Bern", "town_Oslo"}) {
			t.Errorf("the headers are %q", x.Headers)
		}
	}
	unit := []Need{{Name: "x", Input: true, Target: true, Unit: true}}
	bits := job.Data{Train: saved(t, named{"x": floats(tensor.Shape{2, 2}, 0, 1, 1, 0)}), Scale: 1}
	if kind := loadSet(t, bits, unit).Encoding.Column("x").Labels; kind != Probabilities {
		t.Errorf("the labels are %s, which would be scored by an accuracy", kind)
	}
	expectError(t, arrays, unit, "row 0 (counted from 0) has 2 in x, and its loss takes labels from 0 to 1")
	bits.Standardize = &job.Standardize{Axis: -1}
	expectError(t, bits, unit, "x is standardized")
}

func TestEachInputHasItsOwnPreparation(t *testing.T) {
	pair, image := floats(tensor.Shape{2, 1}, 2, 6), floats(tensor.Shape{2, 1, 2, 1}, 1, 3, 5, 7)
	config := job.Data{
		Train: saved(t, named{"x": pair, "a": pair, "b": pair, "photo": image, "icon": image}),
		Scale: 10, Standardize: &job.Standardize{Axis: -1, Mean: []float64{20}, Std: []float64{4}}, Resize: []int{1, 1},
		Columns: []job.ColumnSettings{
			{Name: "b", Scale: 3, StatesStandardize: true, Standardize: &job.Standardize{Axis: -1}},
			{Name: "icon", Resize: []int{1, 2}},
		},
	}
	set := loadSet(t, config, []Need{input("x"), input("a"), input("b"), input("photo"), input("icon")})
	for _, batch := range []*Batch{whole(set.Train), openWith(t, set.Encoding, config.Train)} {
		expectColumn(t, batch, "x", "float32[2, 1]", 0, 10)
		expectColumn(t, batch, "a", "float32[2, 1]", 2, 6)
		expectColumn(t, batch, "b", "float32[2, 1]", -1, 1)
		expectColumn(t, batch, "photo", "float32[2, 1, 1, 1]", 2, 6)
		expectColumn(t, batch, "icon", "float32[2, 1, 2, 1]", 1, 3, 5, 7)
	}
	prepared, err := set.Encoding.Column("b").Prepare([]float32{8})
	if err != nil {
		t.Fatal(err)
	}
	expect(t, prepared, "float32[1, 1]", 2)
}

func TestAugmentationMovesAllThatHasThePixels(t *testing.T) {
	image := tensor.New(tensor.Float32, tensor.Shape{20, 4, 4})
	for i := range image.Shape.Size() {
		image.Set(i, float64(i+1))
	}
	withChannel := &tensor.Tensor{DType: image.DType, Shape: tensor.Shape{20, 4, 4, 1}, Data: image.Data}
	arrays := named{"x": ramp(tensor.Float32, 20, 16), "first": withChannel, "second": image, "mask": image, "depth": image, "w": image}
	depth := Need{Name: "depth", Target: true, IgnoredLabel: "6"}
	needs := []Need{input("x"), {Name: "first", Input: true, Target: true}, input("second"), classTarget("mask"), depth, weight("w")}
	config := job.Data{Train: saved(t, arrays), Scale: 1, StandardizeLabels: true, Augment: job.Augment{Flip: "both", CropPadding: 1}}
	train := loadSet(t, config, needs).Train
	plan := Plan{BatchSize: 20, Augment: config.Augment, Share: Share{Rows: func(_, rows int) (int, int) { return 0, rows / 2 }}}
	stream := train.Stream(plan, 0)
	defer stream.Close()
	batch, _ := stream.Next()
	moved := batch.Column("first").Values.Float64s()
	if slices.Equal(moved[:160], image.Float64s()[:160]) || len(moved) != 160 || !train.Signatures(plan)[0].Fits(batch) {
		t.Fatal("nothing moved, another process's share has room, or the signature is not the batch's")
	}
	for _, name := range []string{"second", "mask", "w"} {
		if !slices.Equal(batch.Column(name).Values.Float64s(), moved) {
			t.Errorf("%s did not move with the image", name)
		}
	}
	for i, value := range moved[:160] {
		if (batch.Column("mask").Mask.At(i) == 1) != (value != 0) || (batch.Column("depth").Mask.At(i) == 1) != (value != 0 && value != 6) {
			t.Fatalf("a mask is wrong where the image has %v", value)
		}
	}
	if batch.Column("first").Mask != nil || !slices.Equal(batch.x().Float64s()[:160], arrays["x"].Float64s()[:160]) {
		t.Error("an input has a mask, or one that is no image moved")
	}
	if allocations := testing.AllocsPerRun(10, func() { _, _ = stream.Next() }); allocations != 0 {
		t.Errorf("%v allocations in a batch", allocations)
	}
	config.Columns = []job.ColumnSettings{{Name: "first", Resize: []int{8, 8}}}
	expectError(t, config, needs, `cannot move the rows of "second"`)
}

func TestRowsWithEqualInputsStayTogether(t *testing.T) {
	const rows = 400
	a, b := ramp(tensor.Float32, rows, 2), ramp(tensor.Float32, rows, 2)
	other := ramp(tensor.Float32, rows)
	for i := range 2 * rows {
		a.Set(i, float64(i/4%10)) // alone, it would have only ten different rows
		b.Set(i, float64(i/4))
	}
	config := job.Data{Train: saved(t, named{"x": a, "b": b, "y": other, "w": other}), Scale: 1, ValidationSplit: 0.25}
	held := loadSet(t, config, []Need{input("x"), input("b"), target("y"), weight("w")}).Test.index
	for _, row := range held {
		if !slices.Contains(held, row^1) {
			t.Fatalf("row %d is held out, and its copy is not", row)
		}
	}
	if swapped := loadSet(t, config, []Need{input("b"), input("x")}).Test.index; len(held) < 70 || !slices.Equal(swapped, held) {
		t.Errorf("%d rows are held out, and others if the inputs come in another order", len(held))
	}
}

func TestColumnsAreInheritedOneByOne(t *testing.T) {
	config := written(t, "a.csv", "size,age,town,kind,price\n10,1,Oslo,b,3\n30,3,Bern,c,5\n")
	config.Standardize, config.StandardizeLabels = &job.Standardize{Axis: -1}, true
	old := loadSet(t, config, []Need{input("size"), input("age"), input("town"), classTarget("kind"), target("price")}).Encoding
	config.Train = written(t, "b.csv", "price,kind,town,age,size,rooms\n30,c,Oslo,10,40,1\n50,c,Oslo,30,50,5\n").Train
	inherited, err := InheritEnds(old, Ends{Inputs: []string{"size", "town"}, Targets: map[string]int{"kind": 2}})
	if err != nil {
		t.Fatal(err)
	}
	options := Options{
		Needs:     []Need{input("x"), input("size"), input("age"), input("town"), classTarget("kind"), target("price")},
		Inherited: inherited,
	}
	set, _ := loadWith(t, config, options)
	batch := whole(set.Train)
	expectColumn(t, batch, "size", "float32[2, 1]", 2, 3)
	expectColumn(t, batch, "town", "float32[2, 2]", 0, 1, 0, 1)
	expectColumn(t, batch, "kind", "int32[2]", 1, 1)
	for _, fresh := range []string{"x", "age", "price"} {
		expectColumn(t, batch, fresh, "float32[2, 1]", -1, 1)
	}
}

func TestAResumeCannotAddAColumn(t *testing.T) {
	config := written(t, "a.csv", houses)
	e := loadSet(t, config, []Need{input("x"), target("price")}).Encoding
	_, err := e.Load(t.Context(), config, Options{Needs: []Need{input("x"), target("price"), target("trust")}})
	if err == nil || !strings.Contains(err.Error(), `without this use of the column "trust"`) {
		t.Errorf("got %v", err)
	}
}

func TestADraftsSourceIsReadAgainForMoreColumns(t *testing.T) {
	pair := floats(tensor.Shape{2}, 0, 1)
	config := job.Data{Train: saved(t, named{"x": pair, "y": pair, "w": pair}), Scale: 1}
	training, err := Read(t.Context(), config, Options{})
	if err != nil {
		t.Fatal(err)
	}
	set, err := training.Load(t.Context(), config, Options{Needs: []Need{input("x"), target("y"), weight("w")}})
	if err != nil {
		t.Fatal(err)
	}
	expectColumn(t, whole(set.Train), "w", "float32[2]", 0, 1)
}
