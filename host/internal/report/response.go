package report

import (
	"math"
	"slices"
	"strconv"
)

const (
	// narrowestPlot is how many characters of a label fit across a chart on a phone.
	narrowestPlot = 34
	// margin is the share of the width that is left free at each side.
	margin = 0.06
	// scoreHeadroom is how many times the usual score a row may have, and still be on the axis.
	scoreHeadroom = 50
	// mostGap is the share of a logarithmic axis that may lie between two values. Beyond it, they are evenly spaced instead.
	mostGap = 0.6
)

// Response is a score against one setting.
type Response struct {
	Title, XLabel, Note string
	// Falls says that a lower score is better.
	Falls bool
	// Names is nil for a numeric setting. Otherwise a mark's X is an index into it.
	Names  []string
	Groups []Group
}

// Group is the marks of the rows that agree in their other settings. Those of a numeric setting are in order, and get a line.
type Group struct {
	Label string
	Hue   int
	Marks []Mark
}

// Mark is a row's mean score, and the range of its seeds. Y is NaN for a row that diverged or failed.
type Mark struct {
	Point
	Low, High float64
	Label     string
}

type responseChart struct {
	chart
	Groups []groupMarks
	// Strips is set for a setting that is no number. Its scores run across, so that names of any length fit.
	Strips []strip
}

type groupMarks struct {
	Group
	Path   string
	Placed []placedMark
}

type strip struct {
	Name  string
	Marks []placedMark
}

// placedMark has percentages from the top left. Sign is set for a mark that has no place on the axis.
type placedMark struct {
	X, Y, Low, High, Label, Sign string
	Hue                          int
}

// layOut returns false if no row has a score.
func (r Response) layOut() (responseChart, bool) {
	low := math.Inf(1)
	var values, highs []float64
	for _, group := range r.Groups {
		for _, m := range group.Marks {
			values = append(values, m.X)
			if !math.IsNaN(m.Y) {
				low = min(low, m.Low)
				highs = append(highs, m.High)
			}
		}
	}
	if len(highs) == 0 {
		return responseChart{}, false
	}
	slices.Sort(highs) // the best comes first
	scores := axisOfMost(low, highs, r.Falls, scoreHeadroom)
	c := responseChart{chart: chart{Title: r.Title, XLabel: r.XLabel, Note: r.Note, Legend: len(r.Groups) > 1}}
	if r.Names != nil {
		r.addStrips(&c, scores)
	} else {
		r.addLines(&c, values, scores)
	}
	return c, true
}

func (r Response) addLines(c *responseChart, values []float64, scores axis) {
	slices.Sort(values)
	x := newSettingAxis(slices.Compact(values))
	_, c.YTicks = frame{y: scores}.ticks()
	c.XTicks = x.ticks()
	if x.logarithmic {
		c.XLabel += ", log scale"
	} else if x.isEven {
		c.XLabel += ", not to scale"
	}
	if scores.logarithmic {
		c.Title += ", log scale"
	}
	across := frame{x: axis{high: 1}, y: scores}
	for i, group := range r.Groups {
		// Groups are set a little apart, so that their marks at the same value do not hide each other.
		shift := (float64(i) - float64(len(r.Groups)-1)/2) * min(0.012, margin/float64(len(r.Groups)))
		placed := groupMarks{Group: group}
		var line []Point
		for _, m := range group.Marks {
			at := x.place(m.X) + shift
			mark := r.place(m, scores, func(share float64) float64 { return 1 - share })
			mark.X = percentage(at)
			placed.Placed = append(placed.Placed, mark)
			if !math.IsNaN(m.Y) {
				line = append(line, Point{at, m.Y})
			}
		}
		placed.Path = across.path(scores.tame(line))
		c.Groups = append(c.Groups, placed)
	}
}

func (r Response) addStrips(c *responseChart, scores axis) {
	all, _ := frame{x: scores}.ticks()
	for pair := range slices.Chunk(all, 1+len(all)/mostIntervals) { // the names take some of the width
		c.XTicks = append(c.XTicks, pair[0])
	}
	if scores.logarithmic {
		c.XLabel += ", log scale"
	}
	c.Strips = make([]strip, len(r.Names))
	for i, name := range r.Names {
		c.Strips[i].Name = name
	}
	for _, group := range r.Groups {
		for _, m := range group.Marks {
			mark := r.place(m, scores, func(share float64) float64 { return share })
			mark.Hue = group.Hue
			c.Strips[int(m.X)].Marks = append(c.Strips[int(m.X)].Marks, mark)
		}
	}
}

// place sets a mark's position along the scores, which orient turns into one on the page. What has none goes to the worse end.
func (r Response) place(m Mark, scores axis, orient func(share float64) float64) placedMark {
	at := func(score float64) string { return percentage(orient(min(scores.place(score), 1))) }
	switch {
	case math.IsNaN(m.Y) && !r.Falls:
		return placedMark{Y: at(scores.low), Label: m.Label, Sign: "×"}
	case math.IsNaN(m.Y):
		return placedMark{Y: at(scores.high), Label: m.Label, Sign: "×"}
	case scores.place(m.Y) > 1.001:
		return placedMark{Y: at(scores.high), Label: m.Label, Sign: "△"}
	}
	return placedMark{Y: at(m.Y), Low: at(m.Low), High: at(m.High), Label: m.Label}
}

// settingAxis spans the values of a setting, which are in order. On a logarithmic one, 0 has a place of its own at the left.
type settingAxis struct {
	axis
	values []float64
	isEven bool
}

// newSettingAxis takes the scale on which the values are spread more evenly.
func newSettingAxis(values []float64) settingAxis {
	high := values[len(values)-1]
	linear := settingAxis{axis{low: values[0], high: high}, values, false}
	positive := values
	if values[0] == 0 {
		positive = values[1:]
	}
	if len(positive) < 2 || positive[0] < 0 || high < 4*positive[0] {
		return linear
	}
	logarithmic := settingAxis{axis{low: positive[0], high: high, logarithmic: true}, values, false}
	if values[0] == 0 {
		logarithmic.low /= math.Pow(high/positive[0], 1/float64(min(len(positive)-1, mostIntervals)))
	}
	switch gap := logarithmic.widestGap(); {
	case gap >= linear.widestGap() && len(values) > 2:
		return linear
	case (gap > mostGap && len(values) > 3) || math.IsNaN(gap): // the values' ratio may overflow
		linear.isEven = true
		return linear
	}
	return logarithmic
}

func (a settingAxis) place(x float64) float64 {
	if a.low == a.high {
		return 0.5
	}
	share := a.axis.place(x)
	if a.isEven {
		share = float64(slices.Index(a.values, x)) / float64(len(a.values)-1)
	}
	return margin + (1-2*margin)*share
}

func (a settingAxis) widestGap() (gap float64) {
	for i := 1; i < len(a.values); i++ {
		gap = max(gap, a.place(a.values[i])-a.place(a.values[i-1]))
	}
	return gap
}

// ticks labels the values that were tried, as far as there is room.
func (a settingAxis) ticks() (ticks []tick) {
	taken := math.Inf(-1)
	for _, value := range a.values {
		rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 4, 64), 64)
		at, label := a.place(value), tickLabel(rounded)
		if half := float64(len(label)+1) / narrowestPlot / 2; at-half >= taken {
			ticks = append(ticks, tick{percentage(at), label})
			taken = at + half
		}
	}
	return ticks
}
