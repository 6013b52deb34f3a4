package table

import (
	"bytes"
	"cmp"
	"io"
	"regexp"
	"slices"
	"unicode"
)

var separatorLine = regexp.MustCompile(`^"?(?i:sep)=([^"\n\x{fffd}])"?[,;\t ]*\n`)

// readTop settles the separator, and returns the first records. If one is malformed, those above it come with the error.
func readTop(in *input, options Options) (top, error) {
	t := top{options: options, separator: options.Separator}
	begin := 0
	if line := separatorLine.FindSubmatch(in.between(0, min(in.end(), 4096))); line != nil {
		begin = len(line[0])
		t.separator = cmp.Or(t.separator, string(line[1]))
	}
	sample := func(separator string) []record {
		records, _ := newScanner(in, begin, separator).sample() // a malformed record is reported once the separator is known
		return records
	}
	if t.separator == "" && options.Known != nil {
		t.separator = options.Known.findSeparator(options.Usual.Separator, sample)
	}
	if t.separator == "" {
		t.separator = guessSeparator(bytes.ContainsFunc(in.window, unicode.IsDigit), sample)
	}
	var err error
	t.records, err = newScanner(in, begin, t.separator).sample()
	t.describe()
	return t, err
}

// guessSeparator takes the one that gives most records the same number of fields.
// A comma comes after the others, since in a tie it is the decimal mark, and a space counts only if nothing else does.
func guessSeparator(hasDigits bool, sample func(separator string) []record) string {
	best, most := ",", 0
	for _, separator := range []string{"\t", ";", "|", ",", " "} {
		if separator == " " && (most > 0 || !hasDigits) {
			break
		}
		if fields, count := commonest(sample(separator), fieldCount); fields > 1 && count > most {
			best, most = separator, count
		}
	}
	return best
}

// findSeparator returns the one with which a table has the schema's columns, or nothing. The training table's comes
// first, since a table of a single column has none to show.
func (s *Schema) findSeparator(usual string, sample func(separator string) []record) string {
	usual = cmp.Or(s.Separator, usual)
	if s.Header {
		for _, separator := range []string{usual, ",", "\t", ";", "|", " "} {
			if separator != "" && s.findNames(sample(separator)) >= 0 {
				return separator
			}
		}
	}
	if usual == "" {
		return ""
	}
	records := sample(usual)
	switch fields, _ := commonest(records, fieldCount); {
	case fields > 1 && slices.Contains([]int{s.Width, s.Width - len(s.Labels), len(s.Inputs)}, fields):
		return usual
	case fields == 1 && len(s.Inputs) == 1 && s.holdsOnlyInput(records):
		return usual
	}
	return ""
}

// holdsOnlyInput reports whether most records of one cell are values of the schema's one input, whatever they contain.
func (s *Schema) holdsOnlyInput(records []record) bool {
	categories, mark := s.categoryKeys(), cmp.Or(markOf(s.Inputs[0].Decimal), point)
	count := 0
	for _, r := range records {
		if categories.has(r.cells[0]) || (s.Inputs[0].Kind == Number && parseNumber(r.cells[0]).valid&mark != 0) {
			count++
		}
	}
	return 2*count >= len(records)
}

// Resembles reports whether a text is a table, where its file's name does not tell: its lines have the same number
// of fields, and those are numbers or short words, not the pieces of sentences.
// It reads only the text's first records.
func Resembles(text io.Reader, admit func(bytes int64) error) (bool, error) {
	in, err := newInput(text, admit)
	if err != nil {
		return false, err
	}
	t, _ := readTop(in, Options{Admit: admit})
	return t.resemblesTable(), in.failure()
}

func (t top) resemblesTable() bool {
	records := slices.DeleteFunc(t.records, record.isComment)
	_, regular := commonest(records, cellCount)
	const fewestRows, mostOddRows = 2, 2 // a header of another width, and a note
	if t.width < 2 || regular < fewestRows || len(records)-regular > mostOddRows+len(records)/10 || 2*regular <= len(records) {
		return false
	}
	if bytes.ContainsAny(records[0].raw[:1], "{[<") { // JSON or markup
		return false
	}
	numeric, spaces := 0, 0
	for _, isNumeric := range t.numeric {
		if isNumeric {
			numeric++
		}
	}
	for _, r := range records {
		spaces += bytes.Count(r.raw, []byte(" "))
	}
	switch {
	case 2*numeric > t.width:
		return true
	case t.separator == " ":
		return false
	case numeric > 0:
		return spaces <= t.width*len(records)
	}
	return t.width > 2 && spaces < len(records)
}
