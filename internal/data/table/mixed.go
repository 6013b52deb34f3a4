package table

import (
	"regexp"
	"strings"
)

// longestScale is how many values a scale such as 0, 1, 2 and 3+ may have.
const longestScale = 32

// code matches a text such as V57 or "PC 17599". It starts with a letter, unlike a quantity such as "5 kg" or "<0.5".
var code = regexp.MustCompile(`^\pL.*\d`)

// mixesWordsOnPurpose reports whether the words among a column's numbers are values, and no mistakes. They are on a short
// scale, such as 0, 1, 2 and 3+, and among codes of which only some have letters.
func (t *Table) mixesWordsOnPurpose(c column) bool {
	const fewestWords, fewestCodes = 5, 5
	if c.words < fewestWords || 100*c.words < c.numbers {
		return false
	}
	d, err := t.dictionary(c.field)
	if err != nil { // its words are then reported
		return false
	}
	codes := 0
	for _, spelling := range d.spellings {
		if code.MatchString(spelling) {
			codes++
		}
		if codes == fewestCodes {
			return true
		}
	}
	return len(d.spellings) <= longestScale
}

// isScale reports whether texts that start with numbers are the few steps of a scale, such as 1st to 12th, or 1 year to 10+ years.
// Measurements hardly repeat, or have one or two units.
func isScale(spellings []string, rows int) bool {
	const fewestEndings = 3
	if len(spellings) > longestScale || 2*len(spellings) > rows {
		return false
	}
	endings := map[string]bool{}
	for _, spelling := range spellings {
		endings[strings.ToLower(strings.TrimLeft(strings.TrimLeft(spelling, "+-"), "0123456789., "))] = true
	}
	return len(endings) >= fewestEndings
}
