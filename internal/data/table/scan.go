package table

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

// scanner cuts text into records and fields. Unlike encoding/csv it takes spaces around quotes and
// a quote inside a plain field while it still refuses an unclosed one, and it needs no copy of a field.
type scanner struct {
	text string
	// separator is one character. A space stands for any run of them.
	separator string
}

var errQuote = errors.New(`a quoted field does not end where it should; close it with a quote, and write a quote inside it as ""`)

func (s scanner) skipBlanks(at int) int {
	for at < len(s.text) && (s.text[at] == ' ' || (s.text[at] == '\t' && s.separator != "\t")) {
		at++
	}
	return at
}

func (s scanner) endsField(at int) bool {
	return at == len(s.text) || s.text[at] == '\n' || (s.text[at] == s.separator[0] && strings.HasPrefix(s.text[at:], s.separator))
}

// field returns the field that starts at an offset, without the spaces around it, and the offset of what ends it.
func (s scanner) field(at int) (value string, end int, err error) {
	at = s.skipBlanks(at)
	if at == len(s.text) || s.text[at] != '"' {
		for end = at; !s.endsField(end); {
			end++
		}
		return strings.TrimSpace(s.text[at:end]), end, nil
	}
	for end = at + 1; ; end++ {
		length := strings.IndexByte(s.text[end:], '"')
		if length < 0 {
			return "", 0, errQuote
		}
		if end += length + 1; !strings.HasPrefix(s.text[end:], `"`) {
			break
		}
	}
	value = strings.TrimSpace(strings.ReplaceAll(s.text[at+1:end-1], `""`, `"`))
	if !s.endsField(end) {
		if end = s.skipBlanks(end); !s.endsField(end) {
			return "", 0, errQuote
		}
	}
	return value, end, nil
}

// record is a line that is not blank, or several if a quoted field has line breaks.
type record struct {
	// cells lacks the empty fields at the end, which fields counts too.
	cells  []string
	starts []uint32
	fields int
}

// next reads into r the first record from an offset on, and returns the offset after it. At the end r has no cells.
func (s scanner) next(at int, r *record) (after int, err error) {
	for r.cells = r.cells[:0]; len(r.cells) == 0 && at < len(s.text); {
		r.starts = r.starts[:0]
		for filled, last := 0, false; !last; {
			value, end, err := s.field(at)
			if err != nil {
				return 0, fmt.Errorf("line %d: %w", s.line(at), err)
			}
			if r.cells, r.starts = append(r.cells, value), append(r.starts, uint32(at)); value != "" {
				filled = len(r.cells)
			}
			if at = end + len(s.separator); end == len(s.text) || s.text[end] == '\n' {
				at, last = end+1, true
				r.cells, r.fields = r.cells[:filled], len(r.cells)
			}
		}
	}
	return at, nil
}

func (s scanner) line(at int) int { return 1 + strings.Count(s.text[:at], "\n") }

func (r record) start() int { return int(r.starts[0]) }

func (r record) isComment() bool { return strings.HasPrefix(r.cells[0], "#") }

// sampleRecords is how many records decide the separator and the header.
const sampleRecords = 500

// sample returns the first records, up to any that is malformed.
func (s scanner) sample(at int) (records []record, err error) {
	for len(records) < sampleRecords {
		var r record
		if at, err = s.next(at, &r); err != nil || len(r.cells) == 0 {
			break
		}
		records = append(records, r)
	}
	return records, err
}

// commonest returns the size that most records have, the larger of two that tie, and how many have it.
func commonest(records []record, size func(record) int) (best, count int) {
	counts := map[int]int{}
	for _, r := range records {
		n := size(r)
		if counts[n]++; counts[n] > count || (counts[n] == count && n > best) {
			best, count = n, counts[n]
		}
	}
	return best, count
}

var separatorLine = regexp.MustCompile(`^"?(?i:sep)=([^"\n])"?[,;\t ]*\n`)

// newScanner settles the separator, and returns the offset at which the records begin.
func newScanner(text, separator string) (s scanner, begin int) {
	if line := separatorLine.FindStringSubmatch(text[:min(len(text), 4096)]); line != nil {
		if begin = len(line[0]); separator == "" {
			separator = line[1]
		}
	}
	if separator != "" {
		return scanner{text: text, separator: separator}, begin
	}
	// A comma comes after the others, since in a tie it is the decimal mark, and a space counts only if nothing else does.
	s, most := scanner{text: text, separator: ","}, 0
	for _, separator := range []string{"\t", ";", "|", ",", " "} {
		if separator == " " && (most > 0 || !strings.ContainsFunc(text, unicode.IsDigit)) {
			break
		}
		candidate := scanner{text: text, separator: separator}
		records, _ := candidate.sample(begin) // a malformed record is reported once the separator is known
		if fields, count := commonest(records, func(r record) int { return r.fields }); fields > 1 && count > most {
			s, most = candidate, count
		}
	}
	return s, begin
}
