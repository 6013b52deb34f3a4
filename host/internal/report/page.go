package report

import (
	"fmt"
	"html/template"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/trainhost/trainhost/host/internal/model"
)

// page is what the template reads.
type page struct {
	Run
	Style             template.CSS
	Date              string
	Figures           []Figure
	Charts, Summaries []chart
	Classes           *classes
	LayerRows         []layerRow
	Parameters        string
	PluginRows        []pluginRow
}

// Figure is a headline number.
type Figure struct{ Name, Value, Note string }

type layerRow struct{ Name, Type, Module, Output, Parameters, Frozen string }

type pluginRow struct{ Name, Components, Size, SHA256 string }

func newPage(run Run) page {
	p := page{Run: run, Style: template.CSS(style), Date: run.Ended.Format("2 January 2006, 15:04 MST"), Classes: newClasses(run)}
	p.Reason, p.Job = visibleLines(run.Reason), visibleLines(run.Job)
	p.addCharts()
	p.addResults()
	p.addEffort()
	p.addModel()
	for _, plugin := range run.Plugins {
		components := strings.Join(plugin.Components, ", ")
		if components == "" {
			components = missing
		}
		p.PluginRows = append(p.PluginRows, pluginRow{plugin.Name, components, humanize.IBytes(uint64(plugin.Size)), plugin.SHA256})
	}
	return p
}

// curve returns nil if the run has no value of that name.
func (p *page) curve(name string) *Curve {
	if i := slices.IndexFunc(p.History.Curves, func(c *Curve) bool { return c.Name == name }); i >= 0 && len(p.History.Curves[i].Spans) > 0 {
		return p.History.Curves[i]
	}
	return nil
}

// metrics returns the curves of what evaluations measure beside the loss.
func (p *page) metrics() []*Curve {
	return slices.DeleteFunc(slices.Clone(p.History.Curves), func(c *Curve) bool {
		return !c.Evaluated || c.Name == Epoch || c.Name == "test_loss" || c.Name == "val_loss"
	})
}

// lossTerms returns the training curve of each of several losses.
func (p *page) lossTerms() []*Curve {
	return slices.DeleteFunc(slices.Clone(p.History.Curves), func(c *Curve) bool {
		return c.Evaluated || IsSummary(c.Name) || !strings.HasSuffix(c.Name, "_loss")
	})
}

func metricTitle(c *Curve) string {
	if name, ok := strings.CutPrefix(c.Name, "val_"); ok {
		return "Validation " + name
	}
	return "Test " + strings.TrimPrefix(c.Name, "test_")
}

// hasValidation reports whether the epochs were judged on a validation split. The test split then has one score, and no curve.
func (p *page) hasValidation() bool { return p.curve("val_loss") != nil }

// isShare reports whether a metric reads best as a percentage.
func isShare(c *Curve) bool {
	return strings.HasSuffix(c.Name, "accuracy") && !slices.ContainsFunc(c.Spans, func(s Span) bool { return s.Min < 0 || s.Max > 1 })
}

func (p *page) addCharts() {
	prefix := "test_"
	if p.hasValidation() {
		prefix = "val_"
	}
	plots := []plot{{title: "Loss", train: p.curve("loss"), test: p.curve(prefix + "loss"), smooth: true, mayBeLog: true}}
	var drawn []*Curve
	for _, c := range p.lossTerms() {
		test := p.curve(prefix + c.Name)
		plots = append(plots, plot{title: c.Name, train: c, test: test, smooth: true, mayBeLog: true})
		drawn = append(drawn, test)
	}
	for _, c := range p.metrics() {
		if strings.HasPrefix(c.Name, prefix) && !slices.Contains(drawn, c) {
			plots = append(plots, plot{title: metricTitle(c), test: c, percent: isShare(c)})
		}
	}
	plots = append(plots,
		plot{title: "Learning rate", train: p.curve("learning_rate"), fromZero: true},
		plot{title: "Rows per second", train: p.curve(Speed), smooth: true, fromZero: true},
		plot{title: "Loss scale", train: p.curve("loss_scale"), fromZero: true, mayBeLog: true},
	)
	var summaries []plot
	for _, c := range p.History.Curves {
		if IsSummary(c.Name) && !c.Evaluated {
			summaries = append(summaries, plot{title: c.Name, train: c, smooth: true})
		}
	}
	p.Charts, p.Summaries = p.layOut(plots), p.layOut(summaries)
}

func (p *page) layOut(plots []plot) (charts []chart) {
	steps := stepAxis(p.Step)
	for _, plot := range plots {
		if c, ok := plot.layOut(steps); ok {
			charts = append(charts, c)
		}
	}
	return charts
}

func (p *page) addResults() {
	for _, c := range append(p.metrics(), p.curve("test_loss"), p.curve("val_loss")) {
		if c == nil || len(c.Spans) == 0 {
			continue
		}
		f := Figure{Name: metricTitle(c), Value: number(c.Last), Note: "after step " + count(c.Spans[len(c.Spans)-1].LastStep)}
		if isShare(c) {
			f.Value = percent(c.Last)
		}
		p.Figures = append(p.Figures, f)
	}
	if loss := p.curve("loss"); loss != nil {
		points, note := smoothed(loss.Spans), "smoothed"
		if len(points) < spansPerReach {
			note = "at the last step"
		}
		p.Figures = append(p.Figures, Figure{"Training loss", number(points[len(points)-1].Y), note})
	}
}

func (p *page) addEffort() {
	var notes []string
	if p.Step < p.Steps {
		notes = append(notes, "of "+count(p.Steps))
	}
	skipped := 0.0
	for _, span := range spansOf(p.curve(Skipped)) {
		skipped += span.Sum
	}
	if skipped > 0 {
		notes = append(notes, count(skipped)+" skipped")
	}
	p.Figures = append(p.Figures, Figure{"Steps", count(p.Step), strings.Join(notes, ", ")})
	if seconds, speed := p.curve(Seconds), p.curve(Speed); seconds != nil && speed != nil {
		speeds := make([]float64, len(speed.Spans))
		for i, span := range speed.Spans {
			speeds[i] = span.Mean()
		}
		slices.Sort(speeds)
		p.Figures = append(p.Figures, Figure{"Training time", duration(seconds.Last), "median " + number(speeds[len(speeds)/2]) + " rows/s"})
	}
}

func (p *page) addModel() {
	parameters, trained := 0, 0
	for _, layer := range p.Layers {
		parameters, trained = parameters+layer.Parameters, trained+layer.Trained
		row := layerRow{layer.Name, layer.Type, layer.Module, outputShape(layer), count(layer.Parameters), ""}
		if layer.Frozen > 0 && layer.Trained > 0 {
			row.Frozen = "partly"
		} else if layer.Frozen > 0 {
			row.Frozen = "yes"
		}
		p.LayerRows = append(p.LayerRows, row)
	}
	p.Parameters = count(parameters)
	p.Figures = append(p.Figures, Figure{"Parameters", p.Parameters, count(trained) + " trained"})
}

func outputShape(layer model.LayerSummary) string {
	if len(layer.Output) == 0 {
		return "scalar"
	}
	dims := make([]string, len(layer.Output))
	for i, dim := range layer.Output {
		if dims[i] = fmt.Sprint(dim); dim == model.BatchAxis {
			dims[i] = "N"
		}
	}
	return strings.Join(dims, " × ")
}
