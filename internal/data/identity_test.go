package data

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

func identityOf(t *testing.T, s *Split) Identity {
	t.Helper()
	identity, err := s.Identity()
	if err != nil {
		t.Fatal(err)
	}
	return identity
}

func TestAnIdentityIsOfTheSplitsOwnRows(t *testing.T) {
	heldOut := func(inputs []float64) Identity {
		_, set := heldValues(t, inputs, make([]float64, len(inputs)), 0)
		return identityOf(t, set.Test)
	}
	all := upTo(40)
	held, _ := heldValues(t, all, make([]float64, len(all)), 0)
	want := heldOut(all)
	backwards := slices.Clone(all)
	slices.Reverse(backwards)
	if got := heldOut(backwards); got.Checksum != want.Checksum || got.Rows != len(held) {
		t.Errorf("in another order the rows are %v, and were %v", got, want)
	}
	if got := heldOut(all[1:]); slices.Contains(held, all[0]) || !reflect.DeepEqual(got, want) {
		t.Errorf("without a training row the rows are %v, and were %v", got, want)
	}
	if got := heldOut(slices.DeleteFunc(all, func(value float64) bool { return value == held[0] })); got.Checksum == want.Checksum {
		t.Errorf("without a test row the rows are still %v", got)
	}
}

func TestAnIdentityTellsInputsFromTargetsInMemoryAndOnDisk(t *testing.T) {
	identity := func(x, y *tensor.Tensor, mostBytes int64) Identity {
		config := job.Data{Train: saved(t, named{"x": x, "y": y}), Scale: 1}
		set, err := Load(t.Context(), config, Options{Needs: classes, MostBytes: mostBytes})
		if err != nil {
			t.Fatal(err)
		}
		if isOnDisk := set.Train.columns[0].file != nil; isOnDisk != (mostBytes > 0) {
			t.Fatalf("with a limit of %d bytes, on disk is %t", mostBytes, isOnDisk)
		}
		return identityOf(t, set.Train)
	}
	x, y := ramp(tensor.Float32, 200, 100), tensor.New(tensor.Int32, tensor.Shape{200})
	want := identity(x, y, 0)
	if got := identity(x, y, 40_000); !reflect.DeepEqual(got, want) {
		t.Errorf("on disk the rows are %v, and in memory %v", got, want)
	}
	x.Set(777, -1)
	if got := identity(x, y, 0); got.Checksum == want.Checksum || got.Targets["y"] != want.Targets["y"] {
		t.Errorf("with another input the rows are %v, and were %v", got, want)
	}
	y.Set(3, 1)
	if got := identity(x, y, 0); got.Targets["y"] == want.Targets["y"] {
		t.Errorf("with another label the rows are still %v", got)
	}
}

func TestAnOriginIsOfTheSourcesContentAndTheRowsPlaces(t *testing.T) {
	origins := func(name, content string, index ...int) [2]string {
		dir, split := t.TempDir(), &Split{index: index}
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o666); err != nil {
			t.Fatal(err)
		}
		return [2]string{split.Origin(job.Source{Path: filepath.Join(dir, name)}), split.Origin(job.Source{Path: dir})}
	}
	want := origins("a.csv", "1\n2\n", 0)
	if got := origins("a.csv", "1\n2\n", 0); got != want || slices.Contains(got[:], "") {
		t.Errorf("a copy of the file and its folder have %q, and the originals %q", got, want)
	}
	for _, got := range [][2]string{origins("a.csv", "1\n25\n", 0), origins("a.csv", "1\n2\n", 1)} {
		if got[0] == want[0] || got[1] == want[1] {
			t.Errorf("other rows have %q, like %q", got, want)
		}
	}
	if got := origins("a.csv", "1\n3\n", 0); got[0] == want[0] {
		t.Errorf("another file of that size has %q too", got[0])
	}
	if got := new(Split).Origin(job.Source{Path: os.DevNull}); got != "" {
		t.Errorf("a device has %q", got)
	}
}
