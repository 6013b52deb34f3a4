package report

import (
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/internal/tensor"
)

// sample is a run of that many steps. Class c has c+1 right predictions, and one of the next class.
func sample(steps int64, classes int) Run {
	random := rand.New(rand.NewPCG(1, 2))
	loss, rate, summary := &Curve{Name: "loss"}, &Curve{Name: "learning_rate"}, &Curve{Name: "gate/open"}
	testLoss, accuracy := &Curve{Name: "test_loss", Evaluated: true}, &Curve{Name: "test_accuracy", Evaluated: true}
	for step := int64(1); step <= steps; step++ {
		done, level := float64(step)/float64(steps), 9/math.Sqrt(float64(step))
		loss.Add(step, level*math.Exp(random.NormFloat64()/5))
		rate.Add(step, float64(float32(3e-5*(1+math.Cos(3*done)))))
		summary.Add(step, random.NormFloat64()-done)
		if step%max(steps/8, 1) == 0 {
			testLoss.Add(step, 1.2*level)
			accuracy.Add(step, 0.9-0.02/done)
		}
	}
	confusion := model.Confusion{Classes: classes}
	for class := range classes {
		row := []float64{float64(class + 2), float64(class + 2), float64(class + 1)}
		if confusion.HasPairs() {
			row = make([]float64, classes)
			row[class], row[(class+1)%classes] = float64(class+1), 1
		}
		confusion.Counts = append(confusion.Counts, row...)
	}
	return Run{
		Name: "sample", Outcome: Finished, Step: steps, Steps: steps, EvaluatedAt: steps,
		History:   History{Curves: []*Curve{loss, rate, summary, testLoss, accuracy}},
		Confusion: confusion, ClassName: func(class int) string { return fmt.Sprint("class ", class) },
		Layers:  []model.LayerSummary{{Name: "logits", Type: "dense", Module: "stock", Output: tensor.Shape{model.BatchAxis, 10}, Parameters: 7850, Frozen: 7850}},
		Plugins: []Plugin{{Name: "stock", SHA256: strings.Repeat("5a", 32), Size: 1 << 20, Components: []string{"dense"}}},
	}
}

// render also keeps the page in the folder that REPORT_SAMPLES names, to be looked at after a change of style.
func render(t *testing.T, run Run) string {
	t.Helper()
	var page strings.Builder
	if err := Write(&page, run); err != nil {
		t.Fatal(err)
	}
	if dir := os.Getenv("REPORT_SAMPLES"); dir != "" {
		if err := os.WriteFile(filepath.Join(dir, filepath.Base(t.Name())+".html"), []byte(page.String()), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	// ZgotmplZ is what html/template puts for a value that it finds unsafe.
	if found := regexp.MustCompile(`NaN|[+-]Inf|ZgotmplZ|%!|<script|<img|<link|url\(|https?:`).FindString(page.String()); found != "" {
		t.Errorf("the page has %q", found)
	}
	return page.String()
}

func TestPages(t *testing.T) {
	for name, c := range map[string]struct {
		steps     int64
		classes   int
		has, lack string
	}{
		"no_step":       {0, 0, "N × 10", "<svg"},
		"one_step":      {1, 2, `<td class="hit s6">1</td><td class="miss s6">1</td><td class="rate">50.0%</td>`, "smoothed"},
		"regression":    {100, 0, "smoothed", "Confusion"},
		"ten_classes":   {500, 10, "65 test labels in 10 classes, after step 500", `class="map"`},
		"million_steps": {1e6, 100, "class 0 → class 1", `class="confusion"`},
		"vocabulary":    {2000, 50_000, "<td>class 49999</td><td>50,001</td><td>1</td>", "Confusion"},
	} {
		t.Run(name, func(t *testing.T) {
			page := render(t, sample(c.steps, c.classes))
			if !strings.Contains(page, c.has) || strings.Contains(page, c.lack) || len(page) > 100<<10 {
				t.Errorf("the page of %d bytes should be under 100 KiB, have %q and lack %q", len(page), c.has, c.lack)
			}
		})
	}
}

func TestTextStaysText(t *testing.T) {
	const hostile = `"'></title></svg></pre><script>alert(1)</script><img src=x>{{.}}` + "\u202e\x1b\xff"
	for _, classes := range []int{3, 30, 300} {
		run := sample(60, classes)
		run.Name, run.Outcome, run.Reason, run.Job = hostile, Failed, hostile, hostile
		run.ClassName = func(int) string { return hostile }
		run.History.Curves[2].Name, run.History.Curves[4].Name = "a/"+hostile, "test_"+hostile
		run.Layers[0].Name, run.Layers[0].Type, run.Layers[0].Module = hostile, hostile, hostile
		run.Plugins[0].Name, run.Plugins[0].Components = hostile, []string{hostile}
		run.Settings = []Setting{{"Loss", hostile}}
		page := render(t, run)
		if strings.ContainsAny(page, "\u202e\x1b\ufffd") || strings.Contains(page, `"'>`) || !strings.Contains(page, `&lt;img src=x&gt;{{.}}\u202e\x1b\xff`) {
			t.Errorf("with %d classes, text is not escaped:\n%s", classes, page)
		}
	}
}

func TestAxesCoverTheirValuesWithDistinctLabels(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 5000 {
		low := random.NormFloat64() * math.Pow(10, float64(random.IntN(60)-30)) * float64(min(random.IntN(9), 1))
		high := low + math.Abs(low)*math.Pow(10, 9-18*random.Float64())*float64(min(random.IntN(9), 1))
		axes := []axis{linearAxis(low, high)}
		if low > 0 && high > logRatio*low {
			axes = append(axes, logAxis(low, high))
		}
		for _, a := range axes {
			var labels []string
			for _, tick := range a.ticks {
				labels = append(labels, tickLabel(tick))
			}
			covered := a.place(low) >= -1e-4 && a.place(high) <= 1+1e-4
			if !covered || len(labels) < 2 || len(labels) > 9 || len(slices.Compact(slices.Clone(labels))) != len(labels) {
				t.Fatalf("%v to %v has the ticks %q", low, high, labels)
			}
		}
	}
}

func BenchmarkWrite(b *testing.B) {
	for _, steps := range []int64{3, 1e6} {
		run := sample(steps, 10)
		b.Run(fmt.Sprint(steps, " steps"), func(b *testing.B) {
			for b.Loop() {
				if err := Write(io.Discard, run); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestValidationHasTheCurvesAndTheTestItsFigures(t *testing.T) {
	run := sample(80, 2)
	for _, c := range run.History.Curves {
		c.Name = strings.Replace(c.Name, "test_", "val_", 1)
	}
	test := &Curve{Name: "test_accuracy", Evaluated: true}
	test.Add(80, 0.5)
	run.History.Curves = append(run.History.Curves, test)
	page := render(t, run)
	// A name is there once for its figure, and more often if it has a chart.
	figures, _, _ := strings.Cut(page, "<svg")
	tested, validated := strings.Count(page, "Test accuracy"), strings.Count(page, "Validation accuracy")
	if tested != 1 || validated < 2 || !strings.Contains(figures, "Validation loss") {
		t.Errorf("the page is\n%s", page)
	}
}
