package cpu_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/cpu"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// pooledBlock is a scale, a shift, an activation and a pool, with its gradients, on 2 MiB of images. It has gradients
// that keep the rows and gradients that are summed over them. exposed makes outputs of the values around the pool.
func pooledBlock(t *testing.T, dtype tensor.DType, op string, window graph.Attrs, exposed bool) (*network, *graph.Graph) {
	n := newNetwork()
	rows := 128 / dtype.Size()
	x := n.Op("neg", n.Call("transpose", graph.Attrs{"permutation": []int{0, 2, 1, 3}}, n.Random(dtype, rows, 32, 32, 17)))
	scale, shift := n.Random(dtype, 17), n.Random(dtype, rows, 1, 1, 17)
	y := n.Op("relu", n.Add(n.Mul(x, scale), shift))
	pooled := n.Call(op, window, y)
	gradients, err := n.Gradients(pooled, n.Random(dtype, pooled.Shape...), []*graph.Value{x, scale, shift, y})
	must(t, err)
	outputs := append(gradients[:3:3], pooled)
	if exposed {
		outputs = append(outputs, y, gradients[3])
	}
	return n, n.finish(t, outputs...)
}

// Four replicas make the values large enough. Exposing them rules pipelines out, which gives the results to expect.
func TestPipelinesMatchStoredValues(t *testing.T) {
	const replicas = 4
	for i, c := range []struct {
		dtype  tensor.DType
		op     string
		window graph.Attrs
	}{
		{tensor.Float32, "max_pool2d", graph.Attrs{"size": 2}},
		{tensor.Float32, "avg_pool2d", graph.Attrs{"size": 3, "strides": 2, "padding": "same"}},
		{tensor.BFloat16, "max_pool2d", graph.Attrs{"size": 3, "strides": 2}},
	} {
		t.Run(fmt.Sprint(c.dtype, " ", c.op), func(t *testing.T) {
			run := func(exposed bool) ([]*tensor.Tensor, devices.Plan) {
				n, g := pooledBlock(t, c.dtype, c.op, c.window, exposed)
				executable, err := open(t, cpu.Config{Threads: 1 + i}).Compile(devices.Program{Replicas: slices.Repeat([]*graph.Graph{g}, replicas)})
				must(t, err)
				outputs, err := executable.Run(t.Context(), slices.Repeat([]devices.Feed{n.Feed}, replicas))
				must(t, err)
				return outputs[replicas-1], executable.Plan()
			}
			got, piped := run(false)
			want, stored := run(true)
			expectKernels(t, stored, "pipelines of exposed values", 0, named("pipeline"))
			expectKernels(t, piped, "pools' gradients outside pipelines", 0, func(k devices.Kernel) bool { return strings.Contains(k.Name, "pool_grad") })
			tolerance := map[tensor.DType]float64{tensor.Float32: 1e-4, tensor.BFloat16: 1e-2}[c.dtype]
			for at, output := range got {
				for element, x := range output.Float64s() {
					if y := want[at].At(element); !(math.Abs(x-y) <= tolerance*(1+math.Abs(y))) {
						t.Fatalf("element %d of output %d is %v, want %v", element, at, x, y)
					}
				}
			}
		})
	}
}

func TestPooledBlockStoresOneLargeValue(t *testing.T) {
	n := newNetwork()
	x := n.convolve(n.Random(tensor.Float32, 128, 28, 28, 1), 32)
	pooled := n.Call("max_pool2d", graph.Attrs{"size": 2}, n.Op("relu", n.normalize(x)))
	executable, feeds := n.load(t, n.train(t, n.Sum(n.convolve(pooled, 1))), 1)
	if taken := executable.Plan().ActivationBytes; taken > x.Bytes()*8/5 {
		t.Errorf("a value of %d bytes, its pool and that one's gradient take %d", x.Bytes(), taken)
	}
	expectNoAllocations(t, executable, feeds, 4)
}
