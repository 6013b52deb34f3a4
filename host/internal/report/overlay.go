package report

import (
	"cmp"
	"math"
	"slices"
)

const (
	// MostLines is how many lines an overlay may have.
	MostLines = 500
	// A line with a colour keeps more of its points than a grey one.
	mostPoints, mostGreyPoints = 200, 60
	// peakHeadroom is how far above the usual peak of the lines an axis may go, so that one that blew up does not flatten the rest.
	peakHeadroom = 3
)

// Point is a value Y at the step, the time or the setting X.
type Point struct{ X, Y float64 }

// Points returns the mean of each span.
func (c *Curve) Points() []Point { return average(spansOf(c), 0) }

// Smoothed returns the moving average that a report draws.
func (c *Curve) Smoothed() []Point { return smoothed(spansOf(c)) }

// Overlay is one curve of many runs.
type Overlay struct {
	Title, XLabel string
	// Falls says that a lower value is better.
	Falls bool
	// Target is drawn as a level line, unless it is NaN.
	Target float64
	Lines  []Series
}

// Series is the line of the Row with that ID.
type Series struct {
	ID, Hue int
	Label   string
	// IsCut marks a run that did not reach its end.
	IsCut  bool
	Points []Point
}

type overlayChart struct {
	chart
	Target string
	Series []seriesPath
}

type seriesPath struct {
	Series
	Path string
}

// layOut returns false if there is nothing to draw.
func (o Overlay) layOut() (overlayChart, bool) {
	lines := slices.DeleteFunc(slices.Clone(o.Lines), func(s Series) bool { return len(s.Points) == 0 })
	if !slices.ContainsFunc(lines, func(s Series) bool { return len(s.Points) > 1 }) {
		return overlayChart{}, false
	}
	last := 0.0
	for _, line := range lines {
		last = max(last, line.Points[len(line.Points)-1].X)
	}
	f := frame{x: linearAxis(0, last), y: o.valueAxis(lines)}
	c := overlayChart{chart: chart{Title: o.Title, XLabel: o.XLabel}}
	if c.XTicks, c.YTicks = f.ticks(); f.y.logarithmic {
		c.Note = "log scale"
	}
	if o.Target > f.y.low && o.Target < f.y.high {
		c.Target = percentage(1 - f.y.place(o.Target))
	}
	// The best are drawn last, and so on top.
	slices.Reverse(lines)
	slices.SortStableFunc(lines, func(a, b Series) int { return cmp.Compare(min(a.Hue, 1), min(b.Hue, 1)) })
	for _, line := range lines {
		most := mostPoints
		if line.Hue == 0 {
			most = mostGreyPoints
		}
		path := f.path(f.y.tame(thin(line.Points, most)))
		if len(line.Points) == 1 {
			path += "h0" // which round caps make a dot
		}
		c.Series = append(c.Series, seriesPath{line, path})
	}
	return c, true
}

func (o Overlay) valueAxis(lines []Series) axis {
	low := math.Inf(1)
	var peaks []float64
	for _, line := range lines {
		peak := math.Inf(-1)
		for _, p := range line.Points {
			low, peak = min(low, p.Y), max(peak, p.Y)
		}
		peaks = append(peaks, peak)
	}
	return axisOfMost(low, peaks, o.Falls, peakHeadroom)
}

// axisOfMost covers low and the highs. Of a falling score it leaves out those that are more than headroom
// times both the median and the first, which belongs to the best row.
func axisOfMost(low float64, highs []float64, falls bool, headroom float64) axis {
	first := highs[0]
	slices.Sort(highs)
	if usual := max(first, highs[(len(highs)-1)/2]); falls && usual > 0 {
		highs = slices.DeleteFunc(highs, func(high float64) bool { return high > headroom*usual })
	}
	high := highs[len(highs)-1]
	if falls && low > 0 && high > logRatio*low {
		return logAxis(low, high)
	}
	return linearAxis(low, high)
}

// tame brings the points that are far above the axis nearer, so that their coordinates stay small. The page clips them.
func (a axis) tame(points []Point) []Point {
	ceiling := a.high + 10*(a.high-a.low)
	for i := range points {
		points[i].Y = min(points[i].Y, ceiling)
	}
	return points
}

// thin keeps about most of the points, evenly spaced, with the first and the last.
func thin(points []Point, most int) (kept []Point) {
	stride := (len(points) + most - 1) / most
	for i, p := range points {
		if i%stride == 0 || i == len(points)-1 {
			kept = append(kept, p)
		}
	}
	return kept
}
