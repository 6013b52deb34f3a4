package data

import (
	"bytes"
	"compress/gzip"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

type named = map[string]*tensor.Tensor

func needsOf(integerX, integerY bool) []Need {
	return []Need{{Name: "x", Input: true, Integer: integerX}, {Name: "y", Target: true, Integer: integerY}}
}

var (
	classes    = needsOf(false, true)
	quantities = needsOf(false, false)
	characters = needsOf(true, true)
	onlyX      = []string{"x"}
)

func (b *Batch) x() *tensor.Tensor { return b.Column("x").Values }
func (b *Batch) y() *tensor.Tensor { return b.Column("y").Values }

func tensorOf(dtype tensor.DType, shape tensor.Shape, values ...float64) *tensor.Tensor {
	return tensor.FromFloat64s(dtype, shape, values)
}

func saved(t testing.TB, arrays named) job.Source {
	t.Helper()
	path := filepath.Join(t.TempDir(), "data.safetensors")
	if err := safetensors.Write(path, arrays); err != nil {
		t.Fatal(err)
	}
	return job.Source{Path: path}
}

func mustLoad(t testing.TB, config job.Data, needs []Need) (train, test *Split) {
	t.Helper()
	set, err := Load(t.Context(), config, Options{Needs: needs})
	if err != nil {
		t.Fatal(err)
	}
	return set.Train, set.Test
}

func whole(s *Split) *Batch {
	stream := s.Stream(Plan{BatchSize: s.Rows() + 1}, 0)
	defer stream.Close()
	batch, _ := stream.Next()
	return batch
}

func expect(t *testing.T, got *tensor.Tensor, typ string, values ...float64) {
	t.Helper()
	if got.Type().String() != typ || !slices.Equal(got.Float64s(), values) {
		t.Errorf("got %v %v, want %s %v", got.Type(), got.Float64s(), typ, values)
	}
}

func expectError(t *testing.T, config job.Data, needs []Need, want string) {
	t.Helper()
	config.Scale = 1
	if _, err := Load(t.Context(), config, Options{Needs: needs}); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestEveryTypeGivesTheSameBatch(t *testing.T) {
	for dtype := tensor.Float32; dtype <= tensor.Uint64; dtype++ {
		source := saved(t, named{"X": tensorOf(dtype, tensor.Shape{1, 9}, 1, 0, 1, 1, 0, 0, 1, 0, 1), "y": tensorOf(dtype, tensor.Shape{1, 1}, 1)})
		train, test := mustLoad(t, job.Data{Train: source, Scale: 0.5}, classes)
		expect(t, whole(train).x(), "float32[1, 9]", .5, 0, .5, .5, 0, 0, .5, 0, .5)
		expect(t, whole(train).y(), "int32[1]", 1)
		if test != nil {
			t.Error("x and y alone must give no test split")
		}
		_, test = mustLoad(t, job.Data{Train: source, Test: source, Scale: 1}, needsOf(true, false))
		expect(t, whole(test).x(), "int32[1, 9]", 1, 0, 1, 1, 0, 0, 1, 0, 1)
		expect(t, whole(test).y(), "float32[1, 1]", 1)
	}
}

func TestScaleBytesMatchesItsTwin(t *testing.T) {
	from := make([]byte, 70)
	for i := range from {
		from[i] = byte(255 - 37*i)
	}
	for length := range 66 {
		got, want, skip := make([]float32, len(from)), make([]float32, len(from)), length%4
		scaleBytes(got[skip:][:length], from[skip:][:length], 0.3)
		scaleBytesGo(want[skip:][:length], from[skip:][:length], 0.3)
		if !slices.Equal(got, want) {
			t.Fatalf("length %d: got %v, want %v", length, got, want)
		}
	}
}

func TestUnfitArrays(t *testing.T) {
	pair := func(dtype tensor.DType, second float64) *tensor.Tensor {
		return tensorOf(dtype, tensor.Shape{2}, 0, second)
	}
	good, wide := pair(tensor.Float32, 1), tensor.New(tensor.Float32, tensor.Shape{2, 3})
	for want, arrays := range map[string]named{
		`lacks y, the labels, which only predict can do without; it has`: {"x": good, "labels": good},
		`it lacks x; it has "images"; name`:                              {"images": good},
		"has only a test split":                                          {"x_test": good, "y_test": good},
		"the first axis of both must count the rows":                     {"x": good, "y": good.Rows(0, 1)},
		"is empty":                               {"x": good.Rows(0, 0), "y": good.Rows(0, 0)},
		"row 1 (counted from 0) has NaN in x":    {"x": pair(tensor.Float32, math.NaN()), "y": good},
		"row 1 (counted from 0) has 1e+300 in x": {"x": pair(tensor.Float64, 1e300), "y": good},
		"has 0.5 in y, but the loss takes whole": {"x": good, "y": pair(tensor.Float32, 0.5)},
		"has 4.2949673e+09 in y":                 {"x": good, "y": pair(tensor.Int64, 1<<32)},
		"but a training row has x [1]":           {"x_train": good, "y_train": good, "x_test": wide, "y_test": good},
	} {
		expectError(t, job.Data{Train: saved(t, arrays)}, classes, want)
	}
	expectError(t, job.Data{Train: job.Source{Path: "fashion_mnist"}}, classes, `did you mean "fashion-mnist"?`)
	expectError(t, job.Data{Train: job.Source{Name: "random:28x0:10"}}, classes, "must be random:SHAPE:CLASSES")
	expectError(t, job.Data{Train: job.Source{Name: "random:99999x99999:10"}}, classes, "a row may have at most")
}

var (
	idxImages = []byte{0, 0, 8, 3, 0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0, 2, 0, 255, 128, 0}
	idxLabels = []byte{0, 0, 0x0b, 1, 0, 0, 0, 2, 0, 7, 1, 2}
)

func gzipped(content []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(content)
	_ = w.Close()
	return packed.Bytes()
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

func TestIDX(t *testing.T) {
	train, test := mustLoad(t, job.Data{Scale: 1, Train: directory(t, map[string][]byte{
		"train-images-idx3-ubyte": idxImages, "train-images-idx3-ubyte.gz": gzipped(idxImages), "._train-images-idx3-ubyte": nil,
		"train-labels-idx1-ubyte.gz": idxLabels, "T10K-images.idx3-ubyte.gz": gzipped(idxImages), "test-labels.idx1-short": idxLabels,
	})}, classes)
	for _, split := range []*Split{train, test} {
		expect(t, whole(split).x(), "float32[2, 1, 2, 1]", 0, 1, 128*float64(float32(1.0/255)), 0)
		expect(t, whole(split).y(), "int32[2]", 7, 258)
	}
	if row, found := whole(train).Find(258, true); !found || row != 1 {
		t.Errorf("found the label in row %d, %v", row, found)
	}
}

func TestDamagedIDX(t *testing.T) {
	packed := gzipped(idxImages)
	flipped := slices.Clone(packed)
	flipped[len(flipped)-6]++
	for _, c := range []struct {
		images []byte
		want   string
	}{
		{idxImages[:18], "train-images-idx3-ubyte: the file is cut short"},
		{packed[:len(packed)-3], "the file is cut short"},
		{[]byte{0, 0, 8, 1, 255, 255, 255, 255}, "the file is cut short"},
		{flipped, "invalid checksum"},
		{append(slices.Clone(idxImages), 0), "longer than the uint8[2, 1, 2]"},
		{[]byte("<html>Not found</html>"), "this is a web page"},
	} {
		source := directory(t, map[string][]byte{"train-images-idx3-ubyte": c.images, "train-labels-idx1-ubyte": idxLabels})
		expectError(t, job.Data{Train: source}, classes, c.want)
	}
	expectError(t, job.Data{Train: directory(t, map[string][]byte{"train-images-idx3-ubyte": idxImages})}, classes, "no train-labels file")
	expectError(t, job.Data{Train: directory(t, nil)}, classes, "holds no IDX files")
}

func TestStreamVisitsEveryRowAndStartsAnywhere(t *testing.T) {
	counting := tensorOf(tensor.Int32, tensor.Shape{11}, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10)
	train, _ := mustLoad(t, job.Data{Train: saved(t, named{"x": counting, "y": counting}), Scale: 1}, classes)
	take := func(plan Plan, first int64, batches int) (rows []float64) {
		stream := train.Stream(plan, first)
		defer stream.Close()
		for range batches {
			batch, _ := stream.Next()
			if !slices.Equal(batch.x().Float64s(), batch.y().Float64s()) || batch.x().At(0) != float64(batch.Rows[0]) {
				t.Errorf("x, y and the row numbers disagree in %v", batch)
			}
			rows = append(rows, batch.x().Float64s()...)
		}
		return rows
	}
	plan := Plan{BatchSize: 4, Shuffle: true, Seed: 5}
	two := take(plan, 0, 6)
	if !slices.Equal(slices.Sorted(slices.Values(two[11:])), counting.Float64s()) || slices.Equal(two[:11], two[11:]) {
		t.Errorf("each epoch must hold every row, in a new order: %v", two)
	}
	if late := take(plan, 4, 2); !slices.Equal(late, two[15:]) {
		t.Errorf("from batch 4: got %v, want %v", late, two[15:])
	}
	if plan.Seed++; slices.Equal(take(plan, 0, 6), two) {
		t.Error("the seed must change the order")
	}
	if got := take(Plan{BatchSize: 4, DropRemainder: true}, 1, 2); !slices.Equal(got, []float64{4, 5, 6, 7, 0, 1, 2, 3}) {
		t.Errorf("drop_remainder: got %v", got)
	}
}

func noise(t testing.TB) *Stream {
	train, _ := mustLoad(t, job.Data{Train: job.Source{Name: "random:28x28x1:10"}, Scale: 1}, classes)
	stream := train.Stream(Plan{BatchSize: 128, Shuffle: true}, 0)
	t.Cleanup(stream.Close)
	return stream
}

func TestPeekShowsTheNextBatchAndKeepsThisOne(t *testing.T) {
	counting := tensorOf(tensor.Int32, tensor.Shape{5}, 0, 1, 2, 3, 4)
	train, _ := mustLoad(t, job.Data{Train: saved(t, named{"x": counting, "y": counting}), Scale: 1}, classes)
	stream := train.Stream(Plan{BatchSize: 1}, 0)
	defer stream.Close()
	var peeked *Batch
	for row := range 4 {
		batch, _ := stream.Next()
		if row > 0 && batch != peeked {
			t.Errorf("row %d came in another batch than Peek showed", row)
		}
		stream.Peek()
		peeked = stream.Peek()
		if batch.x().At(0) != float64(row) || peeked.x().At(0) != float64(row+1) {
			t.Errorf("at row %d, got %v and then %v", row, batch.x().At(0), peeked.x().At(0))
		}
	}
}

func TestStreamAllocatesNothing(t *testing.T) {
	stream := noise(t)
	if allocations := testing.AllocsPerRun(5, func() {
		for range 20 {
			_, _ = stream.Next()
		}
	}); allocations != 0 {
		t.Errorf("%v allocations in 20 batches", allocations)
	}
}

func BenchmarkBatch(b *testing.B) {
	for stream := noise(b); b.Loop(); {
		_, _ = stream.Next()
	}
}
