package data

import (
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

func ramp(dtype tensor.DType, shape ...int) *tensor.Tensor {
	t := tensor.New(dtype, shape)
	for i := range t.Shape.Size() {
		t.Set(i, float64(i%251))
	}
	return t
}

func TestRowsOnDiskGiveTheSameBatches(t *testing.T) {
	for _, dtype := range []tensor.DType{tensor.Uint8, tensor.Float16, tensor.Float32, tensor.Int64, tensor.Bool} {
		config := job.Data{
			Train: saved(t, named{"x": ramp(dtype, 100, 4, 5), "y": ramp(dtype, 100, 9)}),
			Scale: 2, ValidationSplit: 0.1, Standardize: &job.Standardize{Axis: -1}, Resize: []int{3, 3},
		}
		loaded, err := Load(t.Context(), config, Options{})
		if err != nil {
			t.Fatal(err)
		}
		left, err := Load(t.Context(), config, Options{MostBytes: 1000})
		if err != nil {
			t.Fatal(err)
		}
		same := reflect.DeepEqual(whole(left.Train), whole(loaded.Train)) && reflect.DeepEqual(whole(left.Test), whole(loaded.Test))
		if indexBytes := 8 * left.Train.Rows(); left.Train.Bytes() != indexBytes || !same {
			t.Errorf("%v: the batches differ, or %d bytes were loaded", dtype, left.Train.Bytes())
		}
	}
}

func TestAFingerprintDependsOnTheRowsAlone(t *testing.T) {
	x := ramp(tensor.Uint8, 3000, 1000)
	fingerprint := func(mostBytes int64) string {
		set, err := Load(t.Context(), job.Data{Train: saved(t, named{"x": x, "y": ramp(tensor.Uint8, 3000, 2)}), Scale: 1}, Options{MostBytes: mostBytes})
		if err != nil {
			t.Fatal(err)
		}
		text, err := set.Train.Fingerprint()
		if err != nil || (set.Train.columns[0].file != nil) != (mostBytes > 0) {
			t.Fatalf("the rows are not where they should be, or %v", err)
		}
		return text
	}
	loaded, onDisk := fingerprint(0), fingerprint(1<<20)
	x.Data[len(x.Data)-1]++
	if changed := fingerprint(1 << 20); onDisk != loaded || changed == loaded {
		t.Errorf("loaded: %s\non disk: %s\nchanged: %s", loaded, onDisk, changed)
	}
}

func TestFaultsOfRowsOnDisk(t *testing.T) {
	x := ramp(tensor.Float32, 100, 20)
	x.Set(57*20+3, math.NaN())
	source := saved(t, named{"x": x, "y": ramp(tensor.Uint8, 100)})
	set, err := Load(t.Context(), job.Data{Train: source, Scale: 1}, Options{MostBytes: 1000})
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"row 57 (counted from 0) has NaN in x", "data.safetensors: the file was cut short"} {
		stream := set.Train.Stream(Plan{BatchSize: 100}, 0)
		if _, err := stream.Next(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
		stream.Close()
		if err := os.Truncate(source.Path, 500); err != nil {
			t.Fatal(err)
		}
	}
}

// benchmarkLoadAndEpoch also reports the bytes that the split holds.
func benchmarkLoadAndEpoch(b *testing.B, config job.Data, mostBytes int64) {
	b.ReportAllocs()
	config.Scale = 1
	for b.Loop() {
		set, err := Load(b.Context(), config, Options{Needs: classes, MostBytes: mostBytes})
		if err != nil {
			b.Fatal(err)
		}
		plan := Plan{BatchSize: 128, Shuffle: true}
		stream := set.Train.Stream(plan, 0)
		for range plan.Batches(set.Train.Rows()) {
			if _, err := stream.Next(); err != nil {
				b.Fatal(err)
			}
		}
		stream.Close()
		b.ReportMetric(float64(set.Train.Bytes()), "held-B")
	}
}

func BenchmarkImageArrays(b *testing.B) {
	for _, rows := range []int{6000, 60000} {
		x, y := ramp(tensor.Uint8, rows, 28, 28), ramp(tensor.Uint8, rows)
		idx := func(t *tensor.Tensor) []byte {
			content := []byte{0, 0, 8, byte(len(t.Shape))}
			for _, dim := range t.Shape {
				content = binary.BigEndian.AppendUint32(content, uint32(dim))
			}
			return append(content, t.Data...)
		}
		file := job.Data{Train: saved(b, named{"x": x, "y": y})}
		dir := job.Data{Train: directory(b, map[string][]byte{"train-images-idx3-ubyte": idx(x), "train-labels-idx1-ubyte": idx(y)})}
		b.Run(fmt.Sprint("idx/", rows), func(b *testing.B) { benchmarkLoadAndEpoch(b, dir, 0) })
		b.Run(fmt.Sprint("safetensors/", rows), func(b *testing.B) { benchmarkLoadAndEpoch(b, file, 0) })
		b.Run(fmt.Sprint("on_disk/", rows), func(b *testing.B) { benchmarkLoadAndEpoch(b, file, 1<<20) })
	}
}
