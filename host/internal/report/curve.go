package report

import "math"

// maxSpans bounds a curve, which keeps at least half as many. It is even.
const maxSpans = 600

// Curve is the values of one name, in bounded memory: neighbours merge into spans as the run grows.
type Curve struct {
	Name string
	// Evaluated is true for a result of evaluations, and false for one of training steps.
	Evaluated bool
	// Spans leaves out values that are not finite.
	Spans []Span
	// Last is the latest value, finite or not.
	Last float64

	perSpan int
}

// Span sums up consecutive values.
type Span struct {
	FirstStep, LastStep int64
	Count               int
	Sum, Min, Max       float64
}

// Step is the middle of the span.
func (s Span) Step() float64 { return float64(s.FirstStep+s.LastStep) / 2 }

// Mean is the mean of its values.
func (s Span) Mean() float64 { return s.Sum / float64(s.Count) }

func (s Span) merge(next Span) Span {
	return Span{s.FirstStep, next.LastStep, s.Count + next.Count, s.Sum + next.Sum, min(s.Min, next.Min), max(s.Max, next.Max)}
}

// Add appends the value of a step.
func (c *Curve) Add(step int64, value float64) {
	if c.Last = value; math.IsNaN(value) || math.IsInf(value, 0) {
		return
	}
	point := Span{step, step, 1, value, value, value}
	if last := len(c.Spans) - 1; last >= 0 && c.Spans[last].Count < c.perSpan {
		c.Spans[last] = c.Spans[last].merge(point)
		return
	}
	if len(c.Spans) == maxSpans {
		for i := range maxSpans / 2 {
			c.Spans[i] = c.Spans[2*i].merge(c.Spans[2*i+1])
		}
		c.Spans, c.perSpan = c.Spans[:maxSpans/2], c.Spans[0].Count
	}
	c.Spans = append(c.Spans, point)
}
