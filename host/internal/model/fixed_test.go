package model

import (
	"context"
	"testing"

	"github.com/trainhost/trainhost/devices/cpu"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/initializer"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tooltest"
	"github.com/trainhost/trainhost/strategies"
)

func TestAFrozenVariableLeavesItsFileIfALaterProgramWritesIt(t *testing.T) {
	device, err := cpu.New(cpu.Config{Threads: 1})
	tooltest.Check(t, err)
	defer func() { tooltest.Check(t, device.Close()) }()
	strategy, err := strategies.New(strategies.Config{Name: "default", Replicas: 1, Device: device})
	tooltest.Check(t, err)
	m := &Model{config: Config{
		Job: &job.Job{Pretrained: &job.Pretrained{}}, Strategy: strategy,
		StoredAs: func(*strategies.Variable) tensor.DType { return tensor.BFloat16 },
	}}
	// Each program returns the sum of w, and may then add 1 to its elements.
	compile := func(writes bool) *program {
		p, err := m.program(t.Context(), &purpose{trace: func(context.Context, data.Signature) (traced, error) {
			trace := strategy.NewTrace(1)
			pass := trace.NewPass(strategies.Mode{Training: true})
			w, err := pass.CreateVariable(strategies.VariableSpec{
				Type: tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{2, 3}}, Name: "w", Role: strategies.RoleModel,
				Initializer: initializer.Spec{Type: "ones"},
			})
			tooltest.Check(t, err)
			value, err := pass.Read(w)
			tooltest.Check(t, err)
			if writes {
				tooltest.Check(t, pass.Assign(w, "add", trace.Fill(w.Type, 1)))
			}
			step, err := trace.Finish(trace.Sum(value))
			return traced{Step: step}, err
		}}, data.Signature{Rows: 1})
		tooltest.Check(t, err)
		return p
	}
	reader := compile(false)
	if stored := strategy.Lookup("w").Stored(); stored != tensor.BFloat16 {
		t.Fatalf("a variable that is only read is stored as %v", stored)
	}
	for i, p := range []*program{compile(true), reader} {
		outputs, err := p.Run(t.Context(), 0)
		tooltest.Check(t, err)
		if got, want := outputs[0][0].At(0), float64(6*(i+1)); got != want {
			t.Errorf("run %d gives %v, want %v", i, got, want)
		}
	}
}
