package onnxinput

import (
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"
	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/width"

	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/data/vocabulary"
	"github.com/trainhost/trainhost/internal/format/onnx"
)

// A category is found by any of its spellings, as vocabulary.Key defines them. ONNX has ops for a part of that: the graph makes
// a key of each cell, in which spaces are tidy, ASCII letters are small, 7.0 is 7, and the end is a full stop. For the rest, such
// as É and é, the table in which it looks the key up lists each category's usual spellings.

// otherSpaces are those that StringSplit does not take for spaces, and that tables have.
var otherSpaces = []string{"\n", "\r", "\t", "\u00a0", "\u202f", "\u3000"}

// Go's regexp and ONNX's RegexFullMatch both have the syntax of RE2.
var (
	endsInStop   = regexp.MustCompile(`^(?s).+\.$`)
	wholeAndStop = regexp.MustCompile(`^[-+]?\d{1,18}\.(0*\.)?$`)
)

// anySpaces matches what strings.TrimSpace removes.
const anySpaces = `[\s\v\x{85}\pZ]*`

// pandasGaps are what Python's str makes of a missing value. They are gaps unless they are categories.
var pandasGaps = []string{"nan", "none", "nat", "<na>"}

func (e *Encoder) matches(x, pattern string) string {
	return e.b.Call("RegexFullMatch", onnx.Attrs{"pattern": pattern}, x)
}

// isAmong ignores letter case, and spaces around a word.
func (e *Encoder) isAmong(x string, words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = regexp.QuoteMeta(word)
	}
	return e.matches(x, "(?i)"+anySpaces+"("+strings.Join(quoted, "|")+")"+anySpaces)
}

// category returns the int64 number of each row's, which for an unknown one is the number after the last.
func (e *Encoder) category(field table.Column) string {
	b := e.b
	unknown := field.UnknownCategory()
	number := b.Lookup(e.key(field), keyTable(field, unknown), unknown)
	isUnknown := b.Op("Equal", number, e.integer(unknown))
	isGap := b.Op("Or", e.isAmong(field.Name, field.GapWords()), b.Op("And", isUnknown, e.isAmong(field.Name, pandasGaps)))
	if !e.fillsGaps {
		e.refuse(isGap)
	}
	gap := unknown
	if field.HasGapCategory() {
		gap = len(field.Categories) - 1
	}
	return b.Op("Where", isGap, e.integer(gap), number)
}

// keyTable has the number of the category that each key stands for.
func keyTable(field table.Column, unknown int) map[string]int {
	index := vocabulary.NewIndex(field.Categories, field.MatchCase)
	numbers := map[string]int{keyOf("", field.MatchCase): unknown} // a gap is found by its words
	title := cases.Title(language.Und)
	for _, category := range slices.DeleteFunc(slices.Clone(field.Categories), func(c string) bool { return c == "" }) {
		for _, spelling := range spellings(category, title) {
			number, found := index.Find(spelling)
			if found {
				numbers[keyOf(spelling, field.MatchCase)] = number
			}
		}
	}
	return numbers
}

// spellings returns ways to write a category that its key does not cover. Some may be those of another.
func spellings(category string, title cases.Caser) []string {
	folded := width.Fold.String(category)
	if folded == category && !strings.ContainsFunc(category, func(r rune) bool { return r > '~' }) {
		return []string{category}
	}
	var all []string
	for _, text := range []string{category, folded} {
		letters := []rune(strings.ToLower(text))
		sentence := strings.ToUpper(string(letters[:1])) + string(letters[1:])
		for _, cased := range []string{text, string(letters), strings.ToUpper(text), title.String(text), sentence} {
			all = append(all, cased, norm.NFD.String(cased))
		}
	}
	return all
}

// keyOf is the twin of Encoder.key.
func keyOf(text string, matchCase bool) string {
	key := strings.Join(strings.Fields(text), " ")
	if !matchCase {
		key = strings.Map(lowerASCII, key)
	}
	if !endsInStop.MatchString(key) {
		key += "."
	}
	if wholeAndStop.MatchString(key) {
		whole, _, _ := strings.Cut(key, ".")
		return whole + "."
	}
	return key
}

func lowerASCII(r rune) rune {
	if r >= 'A' && r <= 'Z' {
		return r - 'A' + 'a'
	}
	return r
}

func (e *Encoder) key(field table.Column) string {
	b := e.b
	mostWords := 1
	for _, category := range field.Categories {
		mostWords = max(mostWords, strings.Count(category, " ")+1)
	}
	// The ops below fail on a batch of no rows, so they get a spare one.
	key := b.Call("Concat", onnx.Attrs{"axis": 0}, e.tidy(field.Name, mostWords), b.Texts(""))
	if !field.MatchCase {
		// A runtime refuses the whole model if its system lacks the locale, and C is the only one that all have.
		key = b.Call("StringNormalizer", onnx.Attrs{"case_change_action": "LOWER", "is_case_sensitive": 1, "locale": "C"}, key)
	}
	stop := b.Texts(".")
	key = b.Op("Where", e.matches(key, endsInStop.String()), key, b.Op("StringConcat", key, stop))
	whole := b.Call("Gather", onnx.Attrs{"axis": 1}, b.Split(key, ".", 1), e.integer(0))
	key = b.Op("Where", e.matches(key, wholeAndStop.String()), b.Op("StringConcat", whole, stop), key)
	return b.Op("Slice", key, b.Ints(0), b.Ints(-1))
}

// tidy joins the words of each text by single spaces. It stops cutting well after mostWords, since one long text
// would else widen the matrix of words for all rows.
func (e *Encoder) tidy(x string, mostWords int) string {
	const spareCuts = 8 // for blank lines, and for runs of tabs
	b := e.b
	empty := b.Texts("")
	blank := b.Op("Expand", empty, b.Op("Shape", x))
	words := x
	for _, space := range otherSpaces {
		words = b.Split(words, space, mostWords+spareCuts)
	}
	words = b.Op("Flatten", b.Split(words, "", mostWords))
	words = b.Call("Concat", onnx.Attrs{"axis": 1}, words, b.Extend(blank, 1, 1)) // Fold needs a column, and all may be empty
	return b.Fold(blank, words, func(total, next string) string {
		spaced := b.Op("Where", b.Op("Equal", total, empty), empty, b.Op("StringConcat", total, b.Texts(" ")))
		return b.Op("Where", b.Op("Equal", next, empty), total, b.Op("StringConcat", spaced, next))
	})
}
