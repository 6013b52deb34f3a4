package cpu_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/cpu"
	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/devicetest"
)

func TestDevice(t *testing.T) {
	for i, level := range isa.Available() {
		for _, threads := range [][]int{{3}, {1, 4}, {2}}[i] {
			t.Run(fmt.Sprintf("%v/threads=%d", level, threads), func(t *testing.T) {
				t.Setenv(isa.Variable, level.String())
				devicetest.Run(t, func() (devices.Device, error) { return cpu.New(cpu.Config{Threads: threads}) })
			})
		}
	}
}

func TestBadSettings(t *testing.T) {
	for _, threads := range []int{-1, 1 << 30} {
		if _, err := cpu.New(cpu.Config{Threads: threads}); err == nil || !strings.Contains(err.Error(), "1 to 4096") {
			t.Errorf("%d threads: got %v", threads, err)
		}
	}
	t.Setenv(isa.Variable, "mmx")
	if _, err := cpu.Kernels(); err == nil || !strings.Contains(err.Error(), "mmx") {
		t.Errorf("got %v", err)
	}
}

// The arena moves when a larger program first runs, and goes back to the system on Close.
func TestOutputsOutliveTheArena(t *testing.T) {
	device := open(t, cpu.Config{})
	sum := func(size int) func() (*tensor.Tensor, error) {
		n := newNetwork()
		x := n.Values(tensor.Float32, nil, 1)
		ones := n.Call("transpose", graph.Attrs{"permutation": []int{1, 0}}, n.BroadcastTo(x, tensor.Shape{size / 2, 2}))
		executable, err := device.Compile(devices.Program{Replicas: []*graph.Graph{n.finish(t, n.Sum(ones))}})
		must(t, err)
		return func() (*tensor.Tensor, error) {
			outputs, err := executable.Run(t.Context(), []devices.Feed{n.Feed})
			if err != nil {
				return nil, err
			}
			return outputs[0][0], nil
		}
	}
	small, large := sum(1<<18), sum(1<<20)
	var last *tensor.Tensor
	for i, run := range []func() (*tensor.Tensor, error){small, large, small} {
		var err error
		last, err = run()
		must(t, err)
		if want := []float64{1 << 18, 1 << 20}[i%2]; last.At(0) != want {
			t.Fatalf("run %d gives %v, want %v", i, last.At(0), want)
		}
	}
	must(t, device.Close())
	if _, err := small(); err == nil || last.At(0) != 1<<18 {
		t.Errorf("after Close, a run gives error %v and the last result is %v", err, last.At(0))
	}
}
