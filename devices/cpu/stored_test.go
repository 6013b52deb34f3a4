package cpu_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/edsrzf/mmap-go"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/cpu"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

const frozenRows, frozenColumns = 400, 136

// usesOfWeight multiply by w, or read it, in the ways that a model can. They compute in dtype.
var usesOfWeight = map[string]func(t *testing.T, n *network, w *graph.Value, dtype tensor.DType) *graph.Value{
	"product": func(_ *testing.T, n *network, w *graph.Value, dtype tensor.DType) *graph.Value {
		return n.Add(n.Op("matmul", n.Random(dtype, 9, frozenRows), n.Cast(w, dtype)), n.Random(dtype, frozenColumns))
	},
	"one row": func(_ *testing.T, n *network, w *graph.Value, dtype tensor.DType) *graph.Value {
		wide := n.Op("matmul", n.Random(dtype, 1, frozenRows), n.Cast(w, dtype))
		return n.Call("matmul", graph.Attrs{"transpose_b": true}, wide, n.Cast(w, dtype))
	},
	"transposed": func(_ *testing.T, n *network, w *graph.Value, dtype tensor.DType) *graph.Value {
		transposed := n.Call("transpose", graph.Attrs{"permutation": []int{1, 0}}, n.Cast(w, dtype))
		return n.Op("matmul", n.Random(dtype, 9, frozenColumns), transposed)
	},
	"first operand": func(_ *testing.T, n *network, w *graph.Value, dtype tensor.DType) *graph.Value {
		return n.Op("matmul", n.Cast(w, dtype), n.Random(dtype, frozenColumns, 5))
	},
	"part": func(_ *testing.T, n *network, w *graph.Value, dtype tensor.DType) *graph.Value {
		half := n.Call("slice", graph.Attrs{"axis": 0, "begin": frozenRows / 2, "end": frozenRows}, n.Cast(w, dtype))
		return n.Op("matmul", n.Random(dtype, 9, frozenRows), n.Reshape(half, tensor.Shape{frozenRows, frozenColumns / 2}))
	},
	"gather": func(_ *testing.T, n *network, w *graph.Value, dtype tensor.DType) *graph.Value {
		return n.Op("gather", n.Cast(w, dtype), n.Uniform(tensor.Int32, tensor.Shape{7}, 0, frozenRows))
	},
	"reduction": func(_ *testing.T, n *network, w *graph.Value, dtype tensor.DType) *graph.Value {
		return n.Call("max", graph.Attrs{"axes": []int{1}}, n.Cast(w, dtype))
	},
	"loop": func(t *testing.T, n *network, w *graph.Value, dtype tensor.DType) *graph.Value {
		loop, err := n.BeginScan(graph.Scan{Length: 2, Carries: []*graph.Value{n.Random(dtype, 9, frozenRows)}})
		must(t, err)
		hidden := n.Op("tanh", n.Op("matmul", loop.Carries[0], n.Cast(w, dtype)))
		last, _, err := loop.EndScan([]*graph.Value{n.Call("matmul", graph.Attrs{"transpose_b": true}, hidden, n.Cast(w, dtype))}, nil)
		must(t, err)
		return last[0]
	},
}

// withWeight compiles a use of a float32 variable that has that value. It is frozen in the value's dtype if isFrozen.
func withWeight(t *testing.T, use string, dtype tensor.DType, value *tensor.Tensor, isFrozen bool) (devices.Executable, []devices.Feed) {
	n := newNetwork()
	v := &graph.Variable{Type: tensor.Type{DType: tensor.Float32, Shape: value.Shape}, Name: "w"}
	if isFrozen {
		v.Stored = value.DType
	} else {
		value = value.Cast(tensor.Float32)
	}
	n.Variables[v] = value
	return n.load(t, n.finish(t, usesOfWeight[use](t, n, n.Variable(v), dtype)), 1)
}

func randomWeight(dtype tensor.DType) *tensor.Tensor {
	n := newNetwork()
	return n.Variables[n.state(frozenRows, frozenColumns).Node.Attrs.Variable()].Cast(dtype)
}

func TestAFrozenWeightGivesTheBitsOfACopyWithoutBeingCopied(t *testing.T) {
	floats := []tensor.DType{tensor.Float32, tensor.BFloat16, tensor.Float16}
	for _, stored := range floats {
		value := randomWeight(stored)
		value.Data = append(make([]byte, 1, 1+len(value.Data)), value.Data...)[1:] // as after a header of an odd length
		for use := range usesOfWeight {
			for _, dtype := range floats {
				t.Run(fmt.Sprint(use, "/", stored, "/", dtype), func(t *testing.T) {
					copied, feeds := withWeight(t, use, dtype, value, false)
					want, err := copied.Run(t.Context(), feeds)
					must(t, err)
					frozen, feeds := withWeight(t, use, dtype, value, true)
					got, err := frozen.Run(t.Context(), feeds)
					must(t, err)
					if !bytes.Equal(got[0][0].Data, want[0][0].Data) {
						t.Error("the results differ")
					}
					if held := frozen.Plan().ActivationBytes; held >= frozenRows*frozenColumns {
						t.Errorf("the activations take %d bytes, so they hold a copy of the weight", held)
					}
				})
			}
		}
	}
}

func TestAFrozenWeightIsReadAsItsVariableAndNeverWritten(t *testing.T) {
	device, value := open(t, cpu.Config{}), randomWeight(tensor.BFloat16)
	v := &graph.Variable{Type: tensor.Type{DType: tensor.Float32, Shape: value.Shape}, Name: "w", Stored: tensor.BFloat16}
	if device.Write(v, []*tensor.Tensor{value.Cast(tensor.Float32)}) == nil {
		t.Error("it takes a value of another dtype")
	}
	must(t, device.Write(v, []*tensor.Tensor{value}))
	if device.Write(v, []*tensor.Tensor{value}) == nil {
		t.Error("it takes a second value")
	}
	got, err := device.Read(v, 0)
	must(t, err)
	if got.DType != tensor.Float32 || !slices.Equal(got.Float64s(), value.Float64s()) {
		t.Errorf("it reads as another %v", got.Type())
	}
	if stored, _ := device.Footprint(v, 2); int(stored) != len(value.Data) {
		t.Errorf("its footprint is %v, want %d", stored, len(value.Data))
	}
	n := newNetwork()
	n.assign(n.Variable(v), n.Scale(n.Variable(v), 2))
	if _, err := device.Compile(devices.Program{Replicas: []*graph.Graph{n.finish(t)}}); err == nil {
		t.Error("a program may update it")
	}
}

func TestAFileThatIsCutShortUnderAWeightGivesAnError(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("other systems keep a mapped file whole, or its pages")
	}
	for _, use := range []string{"product", "transposed", "one row", "gather"} {
		value, path := randomWeight(tensor.BFloat16), filepath.Join(t.TempDir(), "weights")
		must(t, os.WriteFile(path, value.Data, 0o600))
		file, err := os.Open(path)
		must(t, err)
		mapped, err := mmap.Map(file, mmap.RDONLY, 0)
		must(t, err)
		value.Data = mapped
		executable, feeds := withWeight(t, use, tensor.Float32, value, true)
		must(t, os.Truncate(path, 0))
		if _, err := executable.Run(t.Context(), feeds); err == nil || !strings.Contains(err.Error(), `"w" can no longer be read`) {
			t.Errorf("%s: got %v", use, err)
		}
		must(t, mapped.Unmap())
		must(t, file.Close())
	}
}
