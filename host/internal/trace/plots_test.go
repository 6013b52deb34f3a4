package trace_test

import (
	"math"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/host/internal/modeltest"
)

func TestPlotsCoverTheGlobalBatch(t *testing.T) {
	for _, rows := range [][]float64{{3, 0, 30}, {3, 0, 30, 3.5, 29.5, 10.5}} {
		counts := make([]float64, 30)
		for _, x := range rows {
			counts[min(int(x), 29)]++
		}
		everywhere(t, configOf(t, "gain, plots", rows...), func(t *testing.T, m *modeltest.Model) {
			m.RequestPlots()
			m.Step()
			plots := m.TakePlots()
			if len(plots) != 3 || plots[0].Name != "plots/values" {
				t.Fatalf("the plots are %v", plots)
			}
			values, weight := plots[0].Histogram, plots[1].Histogram
			modeltest.Near(t, "the range", []float64{values.Min, values.Max}, []float64{0, 30}, 0)
			modeltest.Near(t, "the counts", values.Counts, counts, 0)
			modeltest.Near(t, "a variable's", []float64{weight.Min, weight.Max, weight.Sum, slices.Max(weight.Counts)}, []float64{1, 1, 3, 3}, 0)
			var pixels []float64
			for _, x := range rows[:min(len(rows), 4)] {
				pixels = append(pixels, 25.5*x)
			}
			modeltest.Near(t, "the images", plots[2].Images.Float64s(), pixels, 1e-6)
			m.Step()
			if plots := m.TakePlots(); plots != nil {
				t.Errorf("the next step has the plots %v", plots)
			}
		})
	}
}

func TestPlotsShowTheFirstCallOfAMethodOnTheLastBatch(t *testing.T) {
	config := configOf(t, "gain, plots", 1, 2, 3)
	config.Job += "\nmethod: sam\ntrain: {accumulate: 2}"
	everywhere(t, config, func(t *testing.T, m *modeltest.Model) {
		m.RequestPlots()
		m.Step()
		m.StepOn(modeltest.Floats(3, 4, 5, 6), config.Y)
		values := m.TakePlots()[0].Histogram
		modeltest.Near(t, "the range", []float64{values.Min, values.Max}, []float64{4, 6}, 0)
	})
}

func TestAHistogramLeavesOutWhatIsNotFinite(t *testing.T) {
	everywhere(t, configOf(t, "plots, gain", math.NaN(), -3e38, math.Inf(1), 3e38), func(t *testing.T, m *modeltest.Model) {
		m.RequestPlots()
		m.Step()
		want := make([]float64, 30)
		want[0], want[29] = 1, 1
		modeltest.Near(t, "the counts", m.TakePlots()[0].Histogram.Counts, want, 0)
	})
}

func TestPlotsAddNothingToTheStep(t *testing.T) {
	size := func(layers string) int {
		config := configOf(t, layers, 1, 2, 3)
		config.Replicas = 2
		m := modeltest.New(t, config)
		program, err := m.TrainingProgram(t.Context(), m.Batch(config.X, config.Y).Signature())
		if err != nil {
			t.Fatal(err)
		}
		return len(program.Steps[0].Graph().Nodes)
	}
	if with, without := size("gain, plots"), size("gain"); with != without {
		t.Errorf("the step has %d nodes with plots, and %d without", with, without)
	}
}
