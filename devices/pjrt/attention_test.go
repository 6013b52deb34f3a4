package pjrt

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/pjrt/internal/attention"
	"github.com/trainhost/trainhost/devices/reference"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func trustAll(attention.Kernel) bool { return true }

func runOnce(t *testing.T, d devices.Device, p devices.Program, feed devices.Feed) (outputs []*tensor.Tensor, isFused bool) {
	t.Helper()
	e, err := d.Compile(p)
	must(t, err)
	defer func() { must(t, e.Close()) }()
	results, err := e.Run(t.Context(), []devices.Feed{feed})
	must(t, err)
	for _, output := range results[0] {
		outputs = append(outputs, output.Clone())
	}
	hasCall := func(k devices.Kernel) bool { return slices.Contains(k.Ops, attention.Forward.Name) }
	return outputs, slices.ContainsFunc(e.Plan().Kernels, hasCall)
}

func alone(g *graph.Graph) devices.Program { return devices.Program{Replicas: []*graph.Graph{g}} }

// agree allows each output 8 roundings of its largest element. Either side rounds several times on the way to a gradient.
func agree(t *testing.T, dtype tensor.DType, got, want []*tensor.Tensor) {
	t.Helper()
	roundoff := map[tensor.DType]float64{tensor.BFloat16: 0x1p-8, tensor.Float16: 0x1p-11}[dtype]
	for i := range want {
		if !got[i].Type().Equal(want[i].Type()) {
			t.Fatalf("output %d is %v, want %v", i, got[i].Type(), want[i].Type())
		}
		largest := 0.0
		for _, x := range want[i].Float64s() {
			if !math.IsNaN(x) {
				largest = max(largest, math.Abs(x))
			}
		}
		for at, x := range want[i].Float64s() {
			if y := got[i].At(at); math.IsNaN(x) != math.IsNaN(y) || math.Abs(x-y) > 8*roundoff*largest {
				t.Fatalf("element %d of output %d is %v, want %v", at, i, y, x)
			}
		}
	}
}

func describeKernels(g *graph.Graph) (descriptions []string) {
	for _, n := range g.Nodes {
		if n.Op != attention.Forward {
			continue
		}
		k := attention.KernelOf(n)
		words := []string{fmt.Sprintf("%dx%d/%d", k.Batch, k.Heads, k.KeyHeads)}
		if k.Causal {
			words = append(words, "causal")
		}
		if k.HasBias() {
			words = append(words, fmt.Sprintf("bias %dx%d", k.BiasBatch, k.BiasHeads))
		}
		if k.BiasGradient {
			words = append(words, "learned")
		}
		descriptions = append(descriptions, strings.Join(words, " "))
	}
	return descriptions
}

// The kernel's definition stands in for the custom call, on XLA in a thorough run.
func TestFusingAttentionKeepsItsMeaning(t *testing.T) {
	device := reference.New()
	if tooltest.Thorough() {
		device = openAny(t)
	}
	for _, s := range spellings {
		t.Run(s.name, func(t *testing.T) {
			a, g := s.trace(t)
			fused, err := attention.Fuse(g, trustAll)
			must(t, err)
			if got := strings.Join(describeKernels(fused), ", "); got != s.kernel {
				t.Fatalf("the kernels are %q, want %q", got, s.kernel)
			}
			if s.kernel == "" {
				return
			}
			if slices.ContainsFunc(fused.Nodes, func(n *graph.Node) bool { return n.Op.Name == "softmax" || n.Op.Name == "dot" }) {
				t.Error("a part of the plain attention is left")
			}
			defined, err := attention.Define(fused)
			must(t, err)
			got, _ := runOnce(t, device, alone(defined), a.Feed)
			want, _ := runOnce(t, reference.New(), alone(g), a.Feed)
			agree(t, a.dtype, got, want)
		})
	}
}

// openAny takes whatever library the tests were given, which in an acceptance run is a GPU's.
func openAny(t *testing.T) *device {
	t.Helper()
	opened, _, err := New(Config{Library: tooltest.PJRT(t), Replicas: 1, Warn: t.Logf})
	must(t, err)
	t.Cleanup(func() { must(t, opened.Close()) })
	return opened.(*device)
}

func TestFusedAttentionOnAGPU(t *testing.T) {
	d := openAny(t)
	if !d.fusesAttention {
		t.Skip("TRAINHOST_TEST_PJRT does not name XLA's CUDA library")
	}
	for _, s := range slices.DeleteFunc(slices.Clone(spellings), func(s spelling) bool { return s.kernel == "" }) {
		t.Run(s.name, func(t *testing.T) {
			d.warn, d.hasDeclinedAttention = t.Logf, false
			a, g := s.trace(t)
			got, isFused := runOnce(t, d, alone(g), a.Feed)
			want, _ := runOnce(t, reference.New(), alone(g), a.Feed)
			agree(t, a.dtype, got, want)
			if !isFused {
				t.Error("the kernel was not used")
			}
		})
	}
}

// XLA's CPU library has no such custom call, as a card or a cuDNN may have no such kernel.
func TestAttentionFallsBackToPlainOps(t *testing.T) {
	a, g := spellings[1].trace(t)
	want, _ := runOnce(t, reference.New(), alone(g), a.Feed)
	for name, passesTrial := range map[string]bool{"the trial fails": false, "only the step fails": true} {
		t.Run(name, func(t *testing.T) {
			d := open(t, 1)
			var warnings []string
			d.fusesAttention = true
			d.warn = func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
			if passesTrial {
				_, err := attention.Fuse(g, func(k attention.Kernel) bool {
					d.trusted[k.Small()] = true
					return false
				})
				must(t, err)
			}
			for range 2 {
				got, isFused := runOnce(t, d, alone(g), a.Feed)
				agree(t, a.dtype, got, want)
				if isFused {
					t.Error("the plan has the kernel")
				}
			}
			if len(warnings) != 1 || !strings.Contains(warnings[0], "plain ops") || !strings.Contains(warnings[0], "fmha") {
				t.Errorf("the warnings are %q, want one with the cause", warnings)
			}
		})
	}
}

var trialKernel = attention.Kernel{
	DType: tensor.BFloat16, Batch: 2, Heads: 4, KeyHeads: 2, Queries: 16, Keys: 16, Width: 8, Scale: 0.25,
	Causal: true, BiasBatch: 2, BiasHeads: 4, Gradients: true, BiasGradient: true,
}

func TestVerifyFindsAFaultyKernel(t *testing.T) {
	faults := []struct {
		want      string
		configure func(k *attention.Kernel)
		spoil     func(outputs []*tensor.Tensor, run int)
	}{
		{want: ""},
		{want: "its output differs", configure: func(k *attention.Kernel) { k.Causal = false }},
		{want: "its output differs", configure: func(k *attention.Kernel) { k.BiasBatch = 0 }},
		{want: "its output differs", configure: func(k *attention.Kernel) { k.Scale *= 1.1 }},
		{want: "gradient of the keys", spoil: func(outputs []*tensor.Tensor, _ int) { outputs[2].Set(5, math.NaN()) }},
		{want: "gradient of the bias", spoil: func(outputs []*tensor.Tensor, _ int) { clear(outputs[4].Data) }},
		{want: "the same bits", spoil: func(outputs []*tensor.Tensor, run int) { outputs[1].Data[0] ^= byte(run) }},
	}
	for _, fault := range faults {
		err := trialKernel.Verify(func(g *graph.Graph, feed devices.Feed, times int) (results [][]*tensor.Tensor, _ error) {
			isKernel := len(describeKernels(g)) > 0
			for _, n := range g.Nodes {
				if fault.configure != nil && (n.Op == attention.Forward || n.Op == attention.Backward) {
					k := attention.KernelOf(n)
					fault.configure(&k)
					n.Attrs = graph.Attrs{"kernel": k}
				}
			}
			defined, err := attention.Define(g)
			must(t, err)
			for _, n := range g.Nodes {
				if n.Op == attention.Forward || n.Op == attention.Backward {
					n.Attrs = graph.Attrs{"kernel": trialKernel}
				}
			}
			for run := range times {
				outputs, _ := runOnce(t, reference.New(), alone(defined), feed)
				if isKernel && fault.spoil != nil {
					fault.spoil(outputs, run)
				}
				results = append(results, outputs)
			}
			return results, nil
		})
		if fault.want == "" {
			must(t, err)
		} else {
			mustMention(t, err, fault.want)
		}
	}
}

func TestRecomputingRepeatsTheFusedKernel(t *testing.T) {
	a := newAttender()
	x := a.operand(a.heads, a.queries)
	for range 4 {
		x = a.Op("tanh", a.Op("matmul", a.Cast(a.Op("softmax", a.hide(a.causal(), a.product(x, x), math.Inf(-1))), a.dtype), x))
	}
	fused, _, err := fuseAttention(devices.Program{Replicas: []*graph.Graph{a.finish(t, x)}, Recompute: 1}, trustAll)
	must(t, err)
	text, err := StableHLO(fused)
	must(t, err)
	forward, backward := strings.Count(text, `fmhaSoftmax"`), strings.Count(text, `fmhaSoftmaxBackward"`)
	if forward <= 4 || backward != 4 {
		t.Errorf("4 layers have %d forward and %d backward calls", forward, backward)
	}
}

func TestCustomCallsAreThoseOfJAX(t *testing.T) {
	tooltest.NeedThorough(t)
	t.Setenv("TRAINHOST_PYTHON", cmp.Or(os.Getenv("TRAINHOST_TEST_JAX"), os.Getenv("TRAINHOST_PYTHON")))
	python := tooltest.NeedPython(t, "jax")
	type call struct {
		attention.Kernel
		DType, Text string
	}
	var calls []call
	for _, k := range []attention.Kernel{
		trialKernel,
		{DType: tensor.Float16, Batch: 3, Heads: 6, KeyHeads: 2, Queries: 40, Keys: 72, Width: 64, Scale: 0.125, Gradients: true},
		{DType: tensor.BFloat16, Batch: 3, Heads: 5, KeyHeads: 5, Queries: 32, Keys: 32, Width: 128, Scale: 1, Causal: true},
		{DType: tensor.BFloat16, Batch: 3, Heads: 5, KeyHeads: 1, Queries: 8, Keys: 32, Width: 16, Scale: 0.3, BiasBatch: 3, BiasHeads: 1},
	} {
		g, _, err := k.Trial()
		must(t, err)
		text, err := StableHLO(alone(g))
		must(t, err)
		calls = append(calls, call{Kernel: k, DType: k.DType.String(), Text: text})
	}
	encoded, err := json.Marshal(calls)
	must(t, err)
	path := filepath.Join(t.TempDir(), "calls.json")
	must(t, os.WriteFile(path, encoded, 0o644))
	if got := strings.TrimSpace(string(python.Run(t, "testdata/compare_with_jax.py", path))); got != "6 calls agree" {
		t.Error(got)
	}
}
