package table

import (
	"math"
	"slices"
)

// tally is what a store's profile is made from. It costs less for each cell than the profile itself.
type tally struct {
	// forms has the extremes of the digits of each form, whose values only grow with those, or only fall.
	forms   []digitRange
	entries []int
	gaps    int
	others  profile
}

type digitRange struct {
	count     int
	low, high uint64
}

func (t *tally) add(s *store, p *page, payloads []uint64) {
	kinds := p.kinds[:len(payloads)]
	for len(t.forms) < len(s.forms) {
		t.forms = append(t.forms, digitRange{low: math.MaxUint64})
	}
	t.entries = append(t.entries, make([]int, len(s.entries)-len(t.entries))...)
	forms, entries := t.forms, t.entries
	if p.isOfOneKind && kinds[0] >= numerals { // counting each would wait for the count before
		f := &forms[kinds[0]-numerals]
		f.count += len(kinds)
		f.low = min(f.low, slices.Min(payloads))
		f.high = max(f.high, slices.Max(payloads))
		return
	}
	floats, low, high := 0, math.Inf(1), math.Inf(-1)
	for i, kind := range kinds {
		payload := payloads[i]
		switch {
		case kind >= numerals:
			f := &forms[kind-numerals]
			f.count++
			if payload < f.low || payload > f.high {
				f.low = min(f.low, payload)
				f.high = max(f.high, payload)
			}
		case kind == entry:
			entries[payload]++
		case kind == gap:
			t.gaps++
		case kind == float:
			floats++
			value := math.Float64frombits(payload)
			if value < low || value > high {
				low = min(low, value)
				high = max(high, value)
			}
		default:
			t.others.addCells(p.literal(int(payload)), s.meaning(p, kind, payload), 1)
		}
	}
	if floats > 0 { // as in a CSV file, which would have them with a point
		s.keepsPoint = true
		t.others.addNumber(number{valid: point, withPoint: low}, floats)
		t.others.addNumber(number{valid: point, withPoint: high}, 0)
	}
}

// profile describes a store's first rows, which are all that its tally then has,
// and says whether any has a cell that is not empty.
func (s *store) profile(rows int) (p profile, filled bool) {
	t := &s.tally
	if rows < s.rows { // a footer has been counted
		*t = tally{}
		payloads := make([]uint64, min(rows, pageRows))
		for first := 0; first < rows; first += pageRows {
			count := min(pageRows, rows-first)
			for i := range count {
				_, _, payloads[i] = s.locate(first + i)
			}
			t.add(s, s.page(first/pageRows), payloads[:count])
		}
	}
	p = t.others
	for i, f := range t.forms {
		if f.count > 0 {
			p.addNumber(s.forms[i].number(f.low), f.count)
			p.addNumber(s.forms[i].number(f.high), 0)
		}
	}
	for i, count := range t.entries {
		if count > 0 {
			p.addCells(s.entries[i].text, s.entries[i].number, count)
		}
	}
	return p, t.gaps < rows
}
