package pjrt

import (
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/devicetest"
)

// scaler is a program that returns batch * rate, and batch * 2.
type scaler struct {
	t *testing.T
	devices.Executable
}

func batchOf(value float64) *tensor.Tensor {
	return tensor.FromFloat64s(tensor.Float32, tensor.Shape{100}, slices.Repeat([]float64{value}, 100))
}

func newScaler(t *testing.T, d *device) scaler {
	t.Helper()
	var b graph.Builder
	batch := b.Input("batch", batchOf(0).Type(), true)
	rate := b.Input("rate", tensor.Type{DType: tensor.Float32}, true)
	g, err := b.Finish([]*graph.Value{b.Op("mul", batch, rate), b.Scale(batch, 2)}, nil)
	must(t, err)
	executable, err := d.Compile(devices.Program{Replicas: []*graph.Graph{g}})
	must(t, err)
	return scaler{t, executable}
}

func (s scaler) check(batch, rate *tensor.Tensor) {
	s.t.Helper()
	outputs, err := s.Run(s.t.Context(), []devices.Feed{{"batch": batch, "rate": rate}})
	must(s.t, err)
	if got, want := outputs[0][0].At(99), batch.At(99)*rate.At(0); got != want || outputs[0][1].At(0) != 2*batch.At(0) {
		s.t.Errorf("got %v and %v, want %v and %v", got, outputs[0][1].At(0), want, 2*batch.At(0))
	}
}

func prefetch(d *device, batch *tensor.Tensor) {
	d.Prefetch(func() []devices.Feed { return []devices.Feed{{"batch": batch}} })
}

func TestTransfers(t *testing.T) {
	m := newGPUMock(t, "gpu.so")
	d := m.open(Config{})
	rate := tensor.Scalar(tensor.Float32, 3)
	expect := func(t *testing.T, want string) {
		t.Helper()
		if got := m.calls(); got != want {
			t.Errorf("got the calls %q, want %q", got, want)
		}
	}
	const rest = "execute download download await await await"

	t.Run("a step waits once, and uploads only the scalars that changed", func(t *testing.T) {
		s := newScaler(t, d)
		m.calls()
		s.check(batchOf(1), rate)
		expect(t, "upload upload "+rest)
		s.check(batchOf(2), rate)
		expect(t, "upload "+rest)
		rate.Set(0, 5)
		s.check(batchOf(2), rate)
		expect(t, "upload upload "+rest)
	})

	t.Run("the next batch is copied while the program runs", func(t *testing.T) {
		s, next := newScaler(t, d), batchOf(7)
		s.check(batchOf(1), rate)
		m.calls()
		// The batch is ready only once the program runs, and that ends only after an upload.
		t.Setenv("MOCK_RUN_UNTIL_UPLOAD", "1")
		d.Prefetch(func() []devices.Feed {
			m.waitFor("execute")
			return []devices.Feed{{"batch": next}}
		})
		s.check(batchOf(1), rate)
		if calls := strings.ReplaceAll(m.calls(), " download", ""); calls != "upload execute upload await await await" {
			t.Errorf("got the calls %q", calls)
		}
		t.Setenv("MOCK_RUN_UNTIL_UPLOAD", "0")
		s.check(batchOf(4), rate) // as an evaluation comes between two steps
		expect(t, "upload "+rest)
		s.check(next, rate)
		expect(t, rest)
	})

	t.Run("a copy is not used once its memory may have changed", func(t *testing.T) {
		s, reused := newScaler(t, d), batchOf(7)
		prefetch(d, reused)
		s.check(batchOf(1), rate)
		s.check(reused, rate)
		copy(reused.Data, batchOf(8).Data)
		s.check(reused, rate)

		prefetch(d, reused)
		s.check(batchOf(1), rate)
		d.Prefetch(func() []devices.Feed { return nil })
		s.check(batchOf(1), rate)
		copy(reused.Data, batchOf(9).Data)
		s.check(reused, rate)
	})

	t.Run("a full card is reported when the program ends", func(t *testing.T) {
		s := newScaler(t, d)
		t.Setenv("MOCK_FULL", "1")
		prefetch(d, batchOf(2)) // closing the device finds any buffer that was lost
		_, err := s.Run(t.Context(), []devices.Feed{{"batch": batchOf(1), "rate": rate}})
		mustMention(t, err, "on cuda: the device's memory is full (Out of memory while trying to allocate 3.00GiB.)", "train.batch_size")
	})
}

func TestDeviceWithLateDownloads(t *testing.T) {
	m := newMock(t, "late.so")
	open := func() (devices.Device, error) {
		device, _, err := New(Config{Library: m.library, Replicas: 3})
		return device, err
	}
	devicetest.Run(t, open, "host_call")
}
