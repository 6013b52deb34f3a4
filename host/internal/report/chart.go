package report

import (
	"math"
	"slices"
	"strconv"
	"strings"
)

const (
	// plotSize is the width and the height of the coordinates of paths, which the page stretches.
	plotSize = 1000
	// mostDots is how many points of a line may be marked.
	mostDots = 40
	// logRatio is the ratio of the largest value to the smallest from which a loss gets a logarithmic axis.
	logRatio = 8
	// spansPerReach is how many spans a curve has for each one that smoothing reaches to either side.
	spansPerReach = 50
)

// plot describes a chart. Either curve may be nil.
type plot struct {
	title       string
	train, test *Curve
	// smooth draws a moving average over train.
	smooth, percent, fromZero, mayBeLog bool
}

// chart is a plot, laid out. Positions are percentages from the top left.
type chart struct {
	Title, Note    string
	XLabel         string
	XTicks, YTicks []tick
	// Raw is the path behind a smoothed line.
	Raw   string
	Lines []line
	// Legend is set if there is more than one thing to tell apart.
	Legend bool
}

type tick struct{ At, Label string }

type line struct {
	Class, Label, Path string
	Dots               []dot
}

type dot struct{ X, Y, Label string }

func spansOf(c *Curve) []Span {
	if c == nil {
		return nil
	}
	return c.Spans
}

// average returns the mean of each span and of those within reach. The window is centred, so the line does not
// lag, and narrow at the start, where a loss falls fastest.
func average(spans []Span, reach int) []Point {
	points := make([]Point, len(spans))
	for i, span := range spans {
		sum, values, near := 0.0, 0, min(reach, i/2)
		for _, s := range spans[i-near : min(i+near+1, len(spans))] {
			sum, values = sum+s.Sum, values+s.Count
		}
		points[i] = Point{span.Step(), sum / float64(values)}
	}
	return points
}

func smoothed(spans []Span) []Point { return average(spans, len(spans)/spansPerReach) }

// extremes goes through the lowest and the highest value of each span, so that no spike is lost.
func extremes(spans []Span) []Point {
	var points []Point
	for _, s := range spans {
		if points = append(points, Point{s.Step(), s.Max}); s.Min != s.Max {
			points = append(points, Point{s.Step(), s.Min})
		}
	}
	return points
}

func valueRange(points []Point) (low, high float64) {
	low, high = math.Inf(1), math.Inf(-1)
	for _, p := range points {
		low, high = min(low, p.Y), max(high, p.Y)
	}
	return low, high
}

func (p plot) valueAxis(lines, raw []Point) axis {
	all := slices.Concat(lines, raw)
	low, high := valueRange(all)
	if level, _ := valueRange(lines); p.mayBeLog && level > 0 && high > logRatio*level {
		// Single batches can have a loss of 0, or next to it.
		return logAxis(max(low, level/logRatio), high)
	}
	if p.fromZero {
		low = min(low, 0)
	}
	if p.percent && low == high && low >= 0 && high <= 1 {
		low, high = 0, 1
	}
	return linearAxis(low, high)
}

// layOut returns false if there is nothing to draw.
func (p plot) layOut(x axis) (chart, bool) {
	spans := spansOf(p.train)
	train, test := average(spans, 0), average(spansOf(p.test), 0)
	if len(train)+len(test) == 0 {
		return chart{}, false
	}
	var raw []Point
	if p.smooth && len(spans) >= spansPerReach {
		train, raw = smoothed(spans), extremes(spans)
	}
	f := frame{x: x, y: p.valueAxis(slices.Concat(train, test), raw), percent: p.percent}
	c := chart{Title: p.title, XLabel: "step", Raw: f.path(raw), Legend: len(train) > 0 && len(test)+len(raw) > 0}
	if c.XTicks, c.YTicks = f.ticks(); f.y.logarithmic {
		c.Note = "log scale"
	}
	if len(raw) > 0 {
		c.Lines = append(c.Lines, f.line("train", "training, smoothed", train))
	} else if len(train) > 0 {
		c.Lines = append(c.Lines, f.line("train", "training", train))
	}
	if len(test) > 0 {
		name := "test"
		if strings.HasPrefix(p.test.Name, "val_") {
			name = "validation"
		}
		c.Lines = append(c.Lines, f.line("test", name, test))
	}
	return c, true
}

// frame places points between two axes.
type frame struct {
	x, y    axis
	percent bool
}

func percentage(share float64) string { return strconv.FormatFloat(100*share, 'f', 1, 64) + "%" }

func (f frame) ticks() (x, y []tick) {
	for _, step := range f.x.ticks {
		x = append(x, tick{percentage(f.x.place(step)), tickLabel(step)})
	}
	for _, value := range f.y.ticks {
		label := tickLabel(value)
		if f.percent {
			label = tickLabel(100*value) + "%"
		}
		y = append(y, tick{percentage(1 - f.y.place(value)), label})
	}
	return x, y
}

func (f frame) path(points []Point) string {
	var path []byte
	command := byte('M')
	for _, p := range points {
		path = strconv.AppendInt(append(path, command), int64(math.Round(plotSize*f.x.place(p.X))), 10)
		path = strconv.AppendInt(append(path, ','), int64(math.Round(plotSize*(1-f.y.place(p.Y)))), 10)
		command = ' '
	}
	return string(path)
}

func (f frame) line(class, label string, points []Point) line {
	l := line{Class: class, Label: label, Path: f.path(points)}
	if len(points) > mostDots || class == "train" && len(points) > 1 {
		return l
	}
	for _, p := range points {
		value := number(p.Y)
		if f.percent {
			value = percent(p.Y)
		}
		l.Dots = append(l.Dots, dot{percentage(f.x.place(p.X)), percentage(1 - f.y.place(p.Y)), "step " + count(p.X) + ": " + value})
	}
	return l
}
