package data

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/trainhost/trainhost/internal/data/source"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// heldValues returns the inputs of the rows that are held out of a source with one class a row. A row has its input three times.
func heldValues(t *testing.T, inputs, labels []float64, seed int64) (held []float64, set *Set) {
	rows := tensor.Shape{len(inputs)}
	x := tensor.New(tensor.Float32, tensor.Shape{len(inputs), 3})
	for i := range x.Shape.Size() {
		x.Set(i, inputs[i/3])
	}
	config := job.Data{Train: saved(t, named{"x": x, "y": tensorOf(tensor.Int32, rows, labels...)})}
	config.Scale, config.ValidationSplit = 1, 0.25
	set, err := Load(t.Context(), config, Options{Needs: classes, Seed: seed})
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range set.Test.index {
		held = append(held, inputs[row])
	}
	return held, set
}

func TestARowsSideFollowsFromItsContent(t *testing.T) {
	all, _ := heldValues(t, upTo(2000), make([]float64, 2000), 0)
	if len(all) < 450 || len(all) > 550 {
		t.Fatalf("a quarter of 2000 rows came to %d", len(all))
	}
	// Stored runs rely on the hash.
	if want := []float64{5, 8, 13, 15, 16, 20, 22, 24}; !slices.Equal(all[:len(want)], want) {
		t.Errorf("the first rows held out are %v, and were %v", all[:8], want)
	}
	rapid.Check(t, func(r *rapid.T) {
		inputs := rapid.SliceOfNDistinct(rapid.SampledFrom(upTo(2000)), 60, 100, rapid.ID).Draw(r, "inputs")
		inputs = append(inputs, inputs[:rapid.IntRange(0, 60).Draw(r, "copies")]...)
		got, _ := heldValues(t, inputs, make([]float64, len(inputs)), rapid.Int64().Draw(r, "seed"))
		want := slices.DeleteFunc(inputs, func(value float64) bool { return !slices.Contains(all, value) })
		if !slices.Equal(got, want) {
			r.Fatalf("held out %v, want %v", got, want)
		}
	})
}

func TestEveryClassKeepsATrainingRow(t *testing.T) {
	labels := upTo(100)
	for row := range labels {
		labels[row] = float64(row / 2)
	}
	_, set := heldValues(t, upTo(100), labels, 0)
	if trained := slices.Compact(whole(set.Train).y().Float64s()); len(trained) != 50 {
		t.Errorf("%d of 50 classes have a training row", len(trained))
	}
}

func TestFrequentRowsAreOnBothSides(t *testing.T) {
	inputs := slices.Repeat(upTo(4), 40)
	held, _ := heldValues(t, inputs, inputs, 0)
	for _, value := range upTo(4) {
		if count := len(held) - len(slices.DeleteFunc(slices.Clone(held), func(v float64) bool { return v == value })); count < 8 || count > 12 {
			t.Errorf("%d of the 40 copies of %v are held out", count, value)
		}
	}
}

func TestATablesSplitIgnoresHowItIsWritten(t *testing.T) {
	plain, other := "size,town,label\n", "LABEL;Town;Size\n"
	for row, size := range upTo(60) {
		town := row % 3
		plain += numberName(size) + "," + []string{"Oslo", "Rome", "Bern"}[town] + ",a\n"
		label := "b"
		if row == 6 { // a spelling of its own does not make it a class that training needs
			label = "b."
		}
		other += label + ";" + []string{"OSLO", "rome", " Bern"}[town] + ";" + numberName(size) + ",0\n"
	}
	var held [][]int
	for _, text := range []string{plain, other} {
		config := written(t, "a.csv", text)
		config.ValidationSplit = 0.25
		held = append(held, loadSet(t, config, classes).Test.index)
	}
	if want := []int{6, 13, 14, 17, 22, 23, 25, 26, 37, 39, 46, 49}; !slices.Equal(held[0], want) || !slices.Equal(held[1], want) {
		t.Errorf("the rows held out are %v, and were %v", held, want)
	}
}

func TestAnEpochsBatchesHoldEachRowOnce(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		rows := rapid.IntRange(1, 200).Draw(r, "rows")
		plan := Plan{BatchSize: rapid.IntRange(1, 64).Draw(r, "batch size"), EvenEnd: rapid.Bool().Draw(r, "even")}
		var sizes []int
		next := 0
		for batch := range plan.Batches(rows) {
			begin, end := plan.bounds(rows, batch)
			tooSmall := plan.EvenEnd && rows > plan.BatchSize && end-begin < plan.BatchSize/2
			tooSoon := !plan.EvenEnd && end < rows && end-begin < plan.BatchSize
			if begin != next || end-begin > plan.BatchSize || tooSmall || tooSoon {
				r.Fatalf("batch %d has the rows from %d to %d", batch, begin, end)
			}
			sizes, next = append(sizes, end-begin), end
		}
		if next != rows || !slices.Equal(slices.Compact(sizes), plan.Sizes(rows)) {
			r.Fatalf("the batches end at %d, and Sizes is %v", next, plan.Sizes(rows))
		}
	})
}

func TestImagesAndTheirFloatsAreHeldOutAlike(t *testing.T) {
	bytes, floats := ramp(tensor.Uint8, 40, 4, 4), tensor.New(tensor.Float64, tensor.Shape{40, 4, 4})
	for i := range floats.Shape.Size() {
		bytes.Set(i, float64((i*i+i/16)%256))
		floats.Set(i, bytes.At(i)/255)
	}
	var held [][]int
	for _, a := range []source.Array{{Values: bytes, Pixels: true}, {Values: floats}} {
		e := newEncoding(classes[:1])
		e.HeldOut = &HeldOut{Share: 0.5, Columns: onlyX}
		rows, err := e.divide(t.Context(), &rowSet{arrays: map[string]*array{"x": {Array: a}}}, request{})
		if err != nil {
			t.Fatal(err)
		}
		held = append(held, rows.held)
	}
	if !slices.Equal(held[0], held[1]) {
		t.Errorf("the rows held out are %v", held)
	}
}
