package product

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/devices/cpu/internal/parallel"
	"github.com/trainhost/trainhost/internal/tensor"
)

// testDTypes are the types that the kernels take.
var testDTypes = []tensor.DType{tensor.Float32, tensor.Float16, tensor.BFloat16}

// Guards and garbage are this byte, which makes a NaN in every type.
const (
	poison     = 0xff
	guardBytes = 256
)

// testOperand is random values in guarded buffers, one a shard.
type testOperand struct {
	Values  [][]float64
	Buffers [][]byte
	dtype   tensor.DType
	guards  [][]byte
}

// newTestOperand returns an operand with rows[i]*rowSize values in shard i. Its buffers start a
// random number of elements, below misalign, after a cache line.
func newTestOperand(r *rand.Rand, dtype tensor.DType, rows []int, rowSize, misalign int) *testOperand {
	o := &testOperand{dtype: dtype}
	for _, n := range rows {
		values := make([]float64, n*rowSize)
		for i := range values {
			values[i] = dtype.Convert(2*r.Float64() - 1)
		}
		o.Values = append(o.Values, values)
		o.allocate(len(values)*dtype.Size(), r.IntN(misalign)*dtype.Size())
	}
	o.reset()
	return o
}

func (o *testOperand) allocate(size, offset int) {
	start := guardBytes + offset
	memory := tensor.AlignedBytes(start + size + guardBytes)
	fillWithPoison(memory)
	o.Buffers = append(o.Buffers, memory[start:start+size:start+size])
	o.guards = append(o.guards, memory[:start], memory[start+size:])
}

func (o *testOperand) reset() {
	for i, values := range o.Values {
		copy(o.Buffers[i], tensor.FromFloat64s(o.dtype, tensor.Shape{len(values)}, values).Data)
	}
}

func fillWithPoison(memory []byte) {
	for done := copy(memory, []byte{poison}); done < len(memory); {
		done += copy(memory[done:], memory[:done])
	}
}

// testCase is the operands of a Run.
type testCase struct {
	Out, A, B, Bias *testOperand
	Accumulate      bool
}

// Sums returns what the output starts from, for a reference to add its terms to.
func (c testCase) Sums() [][]float64 {
	sums := make([][]float64, len(c.Out.Values))
	for shard, old := range c.Out.Values {
		sums[shard] = make([]float64, len(old))
		if c.Accumulate {
			copy(sums[shard], old)
		}
		if bias := c.Bias.Values[0]; len(bias) > 0 {
			for i := range old {
				sums[shard][i] += bias[i%len(bias)]
			}
		}
	}
	return sums
}

// Check runs a plan on garbage and compares the output with want. Beyond one rounding to the
// output's type, it allows an error of tolerance times the largest value, or times 1 if that is
// more. It also checks the guards, that Run allocates nothing, and that its bits repeat.
func (c testCase) Check(t *testing.T, pool *parallel.Pool, plan Plan, want [][]float64, tolerance float64) {
	t.Helper()
	scratch := &testOperand{}
	scratch.allocate(plan.ScratchBytes(), len(want[0])%64)
	run := func() {
		if err := plan.Run(pool, c.Out.Buffers, c.A.Buffers, c.B.Buffers, c.Bias.Buffers[0], scratch.Buffers[0]); err != nil {
			t.Fatal(err)
		}
	}
	c.Out.reset()
	if !c.Accumulate {
		for _, buffer := range c.Out.Buffers {
			fillWithPoison(buffer)
		}
	}
	run()
	c.compare(t, plan, want, tolerance)
	first := slices.Concat(c.Out.Buffers...)
	c.Out.reset()
	if run(); !bytes.Equal(first, slices.Concat(c.Out.Buffers...)) {
		t.Fatalf("%s: a second run gives other bits", plan.Name())
	}
	for _, guard := range slices.Concat(c.Out.guards, scratch.guards) {
		if bytes.Count(guard, []byte{poison}) != len(guard) {
			t.Fatalf("%s writes outside its buffers", plan.Name())
		}
	}
	// The count includes the runtime's own allocations, as for a new thread, which do not recur.
	for tries := 1; testing.AllocsPerRun(1, run) > 0; tries++ {
		if tries == 5 {
			t.Fatalf("%s allocates in every run", plan.Name())
		}
	}
}

func (c testCase) compare(t *testing.T, plan Plan, want [][]float64, tolerance float64) {
	t.Helper()
	rounding := map[tensor.DType]float64{tensor.Float16: 0x1p-11, tensor.BFloat16: 0x1p-8}[c.Out.dtype]
	largest := 1.0
	for _, x := range slices.Concat(want...) {
		largest = max(largest, math.Abs(x))
	}
	for shard, values := range want {
		got := tensor.Tensor{DType: c.Out.dtype, Shape: tensor.Shape{len(values)}, Data: c.Out.Buffers[shard]}
		for i, x := range values {
			if near := math.Abs(got.At(i)-x) <= tolerance*largest+rounding*math.Abs(x); !near {
				t.Fatalf("%s: element %d of shard %d is %v, want %v", plan.Name(), i, shard, got.At(i), x)
			}
		}
	}
}

// Benchmark times a plan and reports its GFLOP/s, for a plain loop of so many multiplications.
func (c testCase) Benchmark(b *testing.B, pool *parallel.Pool, plan Plan, multiplications int) {
	scratch := make([]byte, plan.ScratchBytes())
	for b.Loop() {
		if err := plan.Run(pool, c.Out.Buffers, c.A.Buffers, c.B.Buffers, c.Bias.Buffers[0], scratch); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(2*float64(multiplications)*float64(b.N)/float64(b.Elapsed().Nanoseconds()), "GFLOP/s")
}
