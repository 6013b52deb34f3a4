package table

import "math"

// numbers fills values with a field's numbers from a row on, read with that decimal mark. A gap becomes NaN. It stops at
// the first cell that is neither, and returns how many values it has filled. Several goroutines may call it at once.
func (t *Table) numbers(field int, mark marks, first int, values []float64) int {
	s, end := t.fields[field], first+len(values)
	var buffer runBuffer
	for row := first; row < end; {
		r := s.run(row, end, &buffer)
		filled := s.numbers(r, mark, values[row-first:r.end()-first])
		row += filled
		if row < r.end() {
			return row - first
		}
	}
	return len(values)
}

func (s *store) numbers(r run, mark marks, values []float64) int {
	for i, kind := range r.kinds {
		payload := r.payloads[i]
		if kind >= numerals && s.forms[kind-numerals].marks&mark != 0 {
			f := &s.forms[kind-numerals]
			if f.isExact(payload) {
				values[i] = f.exactValue(payload)
			} else {
				values[i] = f.longValue(payload)
			}
			continue
		}
		n := s.meaning(r.page, kind, payload)
		switch {
		case n.valid&mark != 0:
			values[i] = n.value(mark)
		case kind == gap || (n.valid == 0 && isMissingNumber(s.spelling(r.page, kind, payload))):
			values[i] = math.NaN()
		default:
			return i
		}
	}
	return len(values)
}

// dictionary is a field as text.
type dictionary struct {
	// spellings has each different cell once, the empty one too, in the order of the rows. codes has each row's index into it.
	spellings []string
	codes     []uint32
}

// dictionary returns a field's cells, whatever they hold. The result must not be changed.
func (t *Table) dictionary(field int) (dictionary, error) {
	const bytesPerCode, bytesPerSpelling = 4, 64
	bytes := int64(t.Rows()) * bytesPerCode
	if err := t.admit(bytes); err != nil {
		return dictionary{}, err
	}
	d := dictionary{codes: make([]uint32, t.Rows())}
	known := map[string]uint32{}
	s := t.fields[field]
	// ofEntry has the code of each entry that has been seen, plus 1. Its last is that of a gap.
	ofEntry := make([]uint32, len(s.entries)+1)
	var buffer runBuffer
	for row := 0; row < len(d.codes); {
		r := s.run(row, len(d.codes), &buffer)
		codes := d.codes[row:r.end()]
		for i, kind := range r.kinds {
			var unlisted uint32
			listed := &unlisted
			switch kind {
			case entry:
				listed = &ofEntry[r.payloads[i]]
			case gap:
				listed = &ofEntry[len(s.entries)]
			}
			if *listed > 0 {
				codes[i] = *listed - 1
				continue
			}
			cell := s.spelling(r.page, kind, r.payloads[i])
			code, seen := known[cell]
			if !seen {
				bytes += int64(len(cell)) + bytesPerSpelling
				if err := t.admit(bytes); err != nil {
					return dictionary{}, err
				}
				code = uint32(len(d.spellings))
				known[cell] = code
				d.spellings = append(d.spellings, cell)
			}
			codes[i] = code
			*listed = code + 1
		}
		row = r.end()
	}
	return d, nil
}
