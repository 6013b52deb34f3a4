package model_test

import (
	"slices"
	"testing"

	"github.com/trainhost/trainhost/host/internal/modeltest"
)

// onTPU runs test on two replicas of each device, under the tpu strategy.
func onTPU(t *testing.T, config modeltest.Config, test func(t *testing.T, m *modeltest.Model)) {
	config.Strategy, config.Replicas = "tpu", 2
	for _, config.Device = range append(slices.Clone(modeltest.Devices), "pjrt") {
		t.Run(config.Device, func(t *testing.T) { test(t, modeltest.New(t, config)) })
	}
}

func TestEnclosingTPUContext(t *testing.T) {
	failing := scene(t, "fails_outside", 4)
	failing.Strategy, failing.Replicas = "tpu", 2
	expectRefusal(t, failing, "2 elements do not fit shape [7]")

	config := scene(t, "enclosing", 4)
	onTPU(t, config, func(t *testing.T, m *modeltest.Model) {
		m.Step()
		for _, seen := range m.Copies("p/seen") {
			modeltest.Near(t, "the cores", seen, []float64{2, 2, 2, 2, 0, 0, 0, 2}, 0)
		}
	})
	config.Replicas = 2
	m := modeltest.New(t, config)
	m.Step()
	expect(t, m, "p/seen", make([]float64, 8)...)
}

func TestOutsideScopes(t *testing.T) {
	x, y := floats(4, 1, 2, 3, 6), floats(4, 1, 1, 1, 1)
	config := probe(t, "{name: p, type: detour}", plainSGD, x, y)
	check := func(t *testing.T, m *modeltest.Model) {
		m.Step()
		expect(t, m, "p/w", 3-2*3*3)
		m.Set("p/w", 1)
		m.StepOn(floats(3, 1, 2, 3), floats(3, 1, 1, 1)) // uneven shards
		expect(t, m, "p/w", 1-2*2)
		expect(t, m, "p/calls", 4)
	}
	onTPU(t, config, check)
	config.Replicas = 2
	check(t, modeltest.New(t, config))
}

func TestOutsideScopesSplitOnlyATPUProgram(t *testing.T) {
	config := scene(t, "detour", 4)
	config.Device, config.Replicas = "pjrt", 2
	for strategy, want := range map[string][]string{
		"tpu":      {"xla program", "outside scope", "xla program"},
		"mirrored": {"xla program"},
	} {
		config.Strategy = strategy
		m := modeltest.New(t, config)
		program, err := m.TrainingProgram(t.Context(), m.Batch(config.X, config.Y).Signature())
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, kernel := range program.Plan().Kernels {
			got = append(got, kernel.Name)
		}
		if !slices.Equal(got, want) {
			t.Errorf("under %s the stages are %q, want %q", strategy, got, want)
		}
	}
}

func TestPackedVariables(t *testing.T) {
	onTPU(t, scene(t, "packed", 4), func(t *testing.T, m *modeltest.Model) {
		if m.Stored() != 0 {
			t.Errorf("tracing initialized %d variables", m.Stored())
		}
		expect(t, m, "p/shared", 0, 0, 0)
		if m.Stored() != len(m.Names()) {
			t.Errorf("the first read initialized %d of %q", m.Stored(), m.Names())
		}
		m.Step()
		modeltest.Near(t, "the own copies", slices.Concat(m.Copies("p/own")...), []float64{10, 1, 2, 1, 12, 3}, 0)
		modeltest.Near(t, "the shared copies", slices.Concat(m.Copies("p/shared")...), []float64{11, 13, 5, 11, 13, 5}, 0)
	})
}
