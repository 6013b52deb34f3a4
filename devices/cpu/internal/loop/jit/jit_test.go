package jit

import (
	"slices"
	"testing"

	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/internal/tensor"
)

func scaling(t *testing.T, factor float32) expr.Engine {
	t.Helper()
	level := slices.Max(isa.Available())
	if generatorFor(level) == nil {
		t.Skipf("the level %v has no code generator", level)
	}
	var p expr.Program
	product := p.Apply(expr.Mul, p.Input(0), p.Const(factor))
	engine, ok := New(expr.Body{
		Operands: []expr.Format{{DType: tensor.Float32, Layout: expr.Full}},
		Program:  p,
		Outputs:  []expr.Output{{Value: product}},
	}, level)
	if !ok {
		t.Fatal("no code was generated")
	}
	if err := engine.Prepare(); err != nil {
		t.Fatal(err)
	}
	return engine
}

func scale(engine expr.Engine, x float64) float64 {
	value := tensor.Scalar(tensor.Float32, x)
	engine.Run(1, 1, []expr.Operand{{Data: value.Data}}, make([]byte, engine.ScratchBytes()))
	return value.At(0)
}

func TestEqualBodiesShareCodeUntilTheLastClose(t *testing.T) {
	first, second, other := scaling(t, 2), scaling(t, 2), scaling(t, 3)
	if first != second || first == other {
		t.Error("code is not shared by body")
	}
	first.Close()
	other.Close()
	if got := scale(second, 4); got != 8 {
		t.Errorf("got %v, want 8", got)
	}
	second.Close()
	if len(functions) != 0 {
		t.Errorf("%d functions are left", len(functions))
	}
}

var leastNormal float32 = 0x1p-126

func TestOnlyGeneratedCodeFlushesDenormals(t *testing.T) {
	engine := scaling(t, 0.5)
	defer engine.Close()
	if got := scale(engine, float64(leastNormal)); got != 0 {
		t.Errorf("generated code made the denormal %v", got)
	}
	if leastNormal/2 == 0 {
		t.Error("the caller's floating-point mode was not restored")
	}
}
