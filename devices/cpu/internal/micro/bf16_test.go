package micro

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Package product tests these kernels on many shapes.

func TestBF16SampleIsTheProduct(t *testing.T) {
	const side = 41
	x := func(i, j int) float32 { return float32((i*side+j)*(i*side+j)%13 - 6) }
	for _, tiled := range []bool{false, true} {
		for at, got := range (BF16{isa.Go, tiled}).sample() {
			var plain, transposed float32
			for d := range side {
				plain += x(at/side, d) * x(d, at%side)
				transposed += x(d, at/side) * x(at%side, d)
			}
			if want := tensor.ToBFloat16(tensor.FromBFloat16(tensor.ToBFloat16(plain)) + transposed); got != want {
				t.Fatalf("tiled %v: element %d is %#x, want %#x", tiled, at, got, want)
			}
		}
	}
}

// Otherwise the kernels would be left out in silence, from the other tests too.
func TestBF16KernelsPassTheirCheck(t *testing.T) {
	for _, level := range isa.Available() {
		for _, feature := range []isa.Features{isa.BF16, isa.AMX} {
			if _, found := BF16For(level, feature); found != level.Supported().Has(feature) {
				t.Errorf("%v: found is %v", isa.Set{Level: level, Features: feature}, found)
			}
		}
	}
}

func TestBF16PackingMatchesTheTwins(t *testing.T) {
	if !slices.Contains(isa.Available(), isa.AVX512) || !isa.AVX512.Supported().Has(isa.BF16) {
		t.Skip("this processor has no AVX512-BF16")
	}
	const rows, columns = 37, 70
	special := []float64{math.NaN(), math.Inf(-1), math.MaxFloat32, 1 + 0x1p-8, 1 + 0x3p-8}
	r, values := rand.New(rand.NewPCG(1, 0)), make([]float64, rows*columns)
	for i := range values {
		values[i] = 1 + r.Float64()
	}
	copy(values, special)
	stride := PackedStride(columns)
	for name, pack := range map[string]func(BF16, []uint16, Rows){
		"Gather":      func(k BF16, dst []uint16, src Rows) { k.Gather(dst, stride, src, []int{35, 0}, 33) },
		"Interleave":  func(k BF16, dst []uint16, src Rows) { k.Interleave(dst, src, columns) },
		"PackColumns": func(k BF16, dst []uint16, src Rows) { k.PackColumns(dst, src, columns) },
	} {
		for _, dtype := range []tensor.DType{tensor.Float32, tensor.Float16, tensor.BFloat16} {
			src := Rows{tensor.FromFloat64s(dtype, tensor.Shape{len(values)}, values).Data, dtype, Spaced(rows, columns)}
			got, want := make([]uint16, Band*stride), make([]uint16, Band*stride)
			pack(BF16{level: isa.AVX512}, got, src)
			pack(BF16{level: isa.Go}, want, src)
			for i := range want {
				if got[i] != want[i] {
					t.Errorf("%s from %v: element %d is %#x, want %#x", name, dtype, i, got[i], want[i])
					break
				}
			}
		}
	}
}
