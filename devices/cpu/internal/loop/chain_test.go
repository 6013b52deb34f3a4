package loop

import (
	"bytes"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/internal/tensor"
)

// softmaxChain takes x, and gives its softmax, that one's sum over the rows, and the largest of the rows' totals.
func softmaxChain(rows, columns int) ChainSpec {
	const x, y, sums, largestTotal, maxima, exps, totals, scales = 0, 1, 2, 3, 4, 5, 6, 7
	narrow := over(rows, 1)
	total := narrow.whole()
	narrow.output(Store, narrow.op(expr.Div, narrow.Program.Const(1), total))
	last := over(rows, columns)
	product := last.op(expr.Mul, last.whole(), last.input(rows, 1))
	last.output(Store, product)
	return ChainSpec{Rows: rows, Inputs: 1, Outputs: 3, Links: []Link{
		{rowMaxima(rows, columns), []int{x, maxima}},
		{exponentsAndSums(rows, columns), []int{x, maxima, exps, totals}},
		{narrow.output(Max, total), []int{totals, scales, largestTotal}},
		{last.output(Sum, product, columns), []int{exps, scales, y, sums}},
	}}
}

// evaluateChain returns all the values, from one whole loop after the other.
func evaluateChain(spec ChainSpec, x *tensor.Tensor) map[int]*tensor.Tensor {
	values := map[int]*tensor.Tensor{0: x}
	for _, l := range spec.Links {
		var inputs []*tensor.Tensor
		for _, value := range l.Values[:len(l.Inputs)] {
			inputs = append(inputs, values[value])
		}
		results, _ := evaluate(l.Spec, inputs)
		for i, t := range l.operandTypes()[len(inputs):] {
			values[l.Values[len(inputs)+i]] = tensor.FromFloat64s(t.DType, t.Shape, results[i])
		}
	}
	return values
}

func TestChainsMatchTheirLoopsAndRepeatInPlace(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for threads, shape := range []tensor.Shape{{600, 7}, {5, maxSummedColumns + 77}, {67, 333}} {
		spec, x := softmaxChain(shape[0], shape[1]), tensor.New(tensor.Float32, shape)
		for i := range shape.Size() {
			x.Set(i, 3*random.NormFloat64())
		}
		x.Set(3, math.Inf(-1))
		want := evaluateChain(spec, x)
		eachPath(t, func(t *testing.T, level isa.Level) {
			c, err := CompileChain(spec, level, threads+1)
			if err != nil {
				t.Fatal(err)
			}
			defer c.Close()
			scratch, pool := newGuarded(c.ScratchBytes(), 3), newPool(t, threads+1)
			outputs := []guarded{newGuarded(x.Type().Bytes(), 4), newGuarded(4*shape[1], 0), newGuarded(4, 0)}
			buffers := [][]byte{outputs[0].data(), outputs[1].data(), outputs[2].data()}
			if err := c.Run(pool, [][]byte{x.Data}, buffers, scratch.data()); err != nil {
				t.Fatal(err)
			}
			for i, out := range outputs {
				for at, got := range tensor.View[float32](out.data()) {
					if want := want[1+i].At(at); !(math.Abs(float64(got)-want) <= 1e-5*want) {
						t.Fatalf("%v: element %d of output %d is %v, want %v", shape, at, i, got, want)
					}
				}
				if !out.intact() || !scratch.intact() {
					t.Fatalf("%v: a write went astray", shape)
				}
			}
			buffers[0] = bytes.Clone(x.Data)
			if err := c.Run(nil, buffers[:1], buffers, scratch.data()); err != nil {
				t.Fatal(err)
			}
			if !c.InPlace(0, 0) || !bytes.Equal(buffers[0], outputs[0].data()) {
				t.Errorf("%v: in place and on one thread, the result differs", shape)
			}
		})
	}
}

func TestAChainKeepsAnInputThatALaterLoopReads(t *testing.T) {
	spec := ChainSpec{Rows: 8, Inputs: 2, Outputs: 2}
	for _, values := range [][]int{{0, 1, 2}, {0, 2, 3}} {
		f := over(8, 4)
		spec.Links = append(spec.Links, Link{f.output(Store, f.op(expr.Add, f.whole(), f.whole())), values})
	}
	c, err := CompileChain(spec, isa.Available()[0], 1)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	if c.InPlace(0, 0) || !c.InPlace(0, 1) || !c.InPlace(1, 0) {
		t.Error("only the first output must stay off the first input")
	}
}

func TestCompileChainRefusesAnOperandThatSomeRowsShare(t *testing.T) {
	f := over(2, 3, 4)
	spec := ChainSpec{Rows: 6, Inputs: 1, Outputs: 1, Links: []Link{{f.output(Store, f.input(3, 4)), []int{0, 1}}}}
	if _, err := CompileChain(spec, isa.Available()[0], 1); err == nil || !strings.Contains(err.Error(), "input 0") {
		t.Errorf("got %v", err)
	}
}
