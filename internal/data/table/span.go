package table

import "cmp"

// Span says what one value of a row that ReadInputs returns becomes in a batch of floats.
type Span struct {
	// Column is the index of the column that the value comes from.
	Column int
	// OneHot, unless it is 0, is the number of categories. The value numbers one, and any beyond them gives all zeros.
	OneHot int
	// IsCycle says that the value is a sine or a cosine, which is never scaled or standardized.
	IsCycle bool
	// IsFlagged says that the value is NaN for a gap. It becomes two: itself or else Fill, and 1 for a gap or else 0.
	IsFlagged bool
	Fill      float64
}

// Width returns how many values of a batch the span stands for.
func (s Span) Width() int {
	if s.IsFlagged {
		return 2
	}
	return max(s.OneHot, 1)
}

// SpannedWidth returns how many values of a batch the spans stand for together.
func SpannedWidth(spans []Span) (width int) {
	for _, span := range spans {
		width += span.Width()
	}
	return width
}

// IsNumber reports whether the span's first value is a quantity, which may be scaled and standardized. No other value is.
func (s Span) IsNumber() bool { return s.OneHot == 0 && !s.IsCycle }

// Spans returns those of a row, in order. A number or a text has one. A date has one for its time, and two for each cycle.
func Spans(columns []Column) (spans []Span) {
	for i, c := range columns {
		first := Span{Column: i, IsFlagged: c.Flagged}
		switch {
		case c.Kind == Text:
			first.OneHot = c.UnknownCategory()
		case c.Kind == Number && c.Flagged:
			first.Fill = *c.Fill
		}
		spans = append(spans, first)
		for range 2 * len(c.Cycles) {
			spans = append(spans, Span{Column: i, IsCycle: true})
		}
	}
	return spans
}

// ValueNames names the values that a column becomes in a batch of floats.
func (c Column) ValueNames() (names []string) {
	for _, category := range c.Categories {
		names = append(names, c.Name+"_"+cmp.Or(category, "missing"))
	}
	if names == nil {
		names = []string{c.Name}
	}
	if c.Flagged {
		names = append(names, c.Name+"_missing")
	}
	for _, cycle := range c.Cycles {
		names = append(names, c.Name+"_sin_"+cycleNames[cycle], c.Name+"_cos_"+cycleNames[cycle])
	}
	return names
}
