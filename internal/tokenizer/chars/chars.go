// Package chars classifies and normalizes characters as the `tokenizers` library does.
//
// That library takes its tables from several others, each of another version of Unicode, and Go's change with its releases.
// Token ids must depend on neither, so tables.txt records the library's answer for every code point.
package chars

import (
	_ "embed"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

// tables has a paragraph for each table: its name, then hexadecimal code points and ranges.
//
//go:embed tables.txt
var tables string

// The sets that normalizers and pre-tokenizers ask about. Each is parsed on first use.
var (
	Letter      = lazy("L")
	Number      = lazy("N")
	Space       = lazy("space")
	Word        = lazy("word")        // beside which an added token is no single word
	Control     = lazy("control")     // what BertNormalizer cleans away
	Accent      = lazy("accent")      // what BertNormalizer strips
	Mark        = lazy("mark")        // what StripAccents strips
	Punctuation = lazy("punctuation") // with the symbols of ASCII
	Numeric     = lazy("numeric")     // what Digits isolates

	// Other is what is no Letter, Number or Space.
	Other = sync.OnceValue(func() *Set { return union("L", "N", "space").Complement() })

	// RegexWord and RegexWordInClass are \w and [\w], which differ in Oniguruma.
	RegexWord        = lazy("regex_word")
	RegexWordInClass = lazy("regex_word_in_class")
)

// A Range is the code points from Low to High, both included.
type Range struct{ Low, High rune }

// A Set is a set of code points.
type Set struct {
	Ranges []Range // sorted, and apart from each other
	ascii  [utf8.RuneSelf]bool
}

// NewSet returns the union of the ranges, which it reorders.
func NewSet(ranges ...Range) *Set {
	slices.SortFunc(ranges, func(a, b Range) int { return int(a.Low - b.Low) })
	s := &Set{}
	for _, r := range ranges {
		last := len(s.Ranges) - 1
		if last >= 0 && r.Low <= s.Ranges[last].High+1 {
			s.Ranges[last].High = max(s.Ranges[last].High, r.High)
		} else {
			s.Ranges = append(s.Ranges, r)
		}
		for c := r.Low; c <= r.High && c < utf8.RuneSelf; c++ {
			s.ascii[c] = true
		}
	}
	return s
}

// Has reports whether r is in the set.
func (s *Set) Has(r rune) bool {
	if uint32(r) < utf8.RuneSelf {
		return s.ascii[r]
	}
	return s.search(r)
}

func (s *Set) search(r rune) bool {
	low, high := 0, len(s.Ranges)
	for low < high {
		middle := (low + high) / 2
		if s.Ranges[middle].High < r {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low < len(s.Ranges) && s.Ranges[low].Low <= r
}

// Complement returns the code points that are not in the set.
func (s *Set) Complement() *Set {
	var gaps []Range
	next := rune(0)
	for _, r := range s.Ranges {
		if r.Low > next {
			gaps = append(gaps, Range{next, r.Low - 1})
		}
		next = r.High + 1
	}
	if next <= unicode.MaxRune {
		gaps = append(gaps, Range{next, unicode.MaxRune})
	}
	return NewSet(gaps...)
}

// Property returns the set that a regular expression writes as \p{name}, or nil if it is not known.
// The general categories are known, and the scripts Han, Hiragana, Katakana and Hangul.
func Property(name string) *Set {
	if name == "" || !unicode.IsUpper(rune(name[0])) {
		return nil
	}
	return named(name)
}

func named(name string) *Set {
	switch name {
	case "C":
		return union("L", "M", "N", "P", "S", "Z").Complement()
	case "Cn":
		return union("L", "M", "N", "P", "S", "Z", "Cc", "Cf", "Co").Complement()
	}
	var ranges []Range
	for table, entries := range paragraphs() {
		inCategory := len(table) == 2 && table[:1] == name
		if table != name && !inCategory {
			continue
		}
		for entry := range strings.FieldsSeq(entries) {
			codes := parseCodes(entry)
			ranges = append(ranges, Range{codes[0], codes[len(codes)-1]})
		}
	}
	if ranges == nil {
		return nil
	}
	return NewSet(ranges...)
}

func union(names ...string) *Set {
	var ranges []Range
	for _, name := range names {
		ranges = append(ranges, named(name).Ranges...)
	}
	return NewSet(ranges...)
}

func lazy(name string) func() *Set {
	return sync.OnceValue(func() *Set { return named(name) })
}

var paragraphs = sync.OnceValue(func() map[string]string {
	byName := map[string]string{}
	for paragraph := range strings.SplitSeq(strings.ReplaceAll(tables, "\r", ""), "\n\n") {
		name, entries, _ := strings.Cut(paragraph, "\n")
		byName[name] = entries
	}
	return byName
})

func parseCodes(entry string) []rune {
	var codes []rune
	for digits := range strings.SplitSeq(entry, "-") {
		code, err := strconv.ParseInt(digits, 16, 32)
		if err != nil {
			panic("tables.txt is damaged: " + err.Error())
		}
		codes = append(codes, rune(code))
	}
	return codes
}

var lowerCase = sync.OnceValue(func() map[rune]string {
	lower := map[rune]string{}
	for entry := range strings.FieldsSeq(paragraphs()["lower"]) {
		codes := parseCodes(entry)
		lower[codes[0]] = string(codes[1:])
	}
	return lower
})

// Lower returns the lower case of r, which may be two characters, and whether that differs from r.
func Lower(r rune) (string, bool) {
	if r < utf8.RuneSelf && (r < 'A' || r > 'Z') {
		return "", false
	}
	lower, ok := lowerCase()[r]
	return lower, ok
}
