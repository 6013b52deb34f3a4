package table

import "regexp"

// code matches a text such as V57 or "PC 17599". It starts with a letter, unlike a quantity such as "5 kg" or "<0.5".
var code = regexp.MustCompile(`^\pL.*\d`)

// mixesWordsOnPurpose reports whether the words among a column's numbers are values, and no mistakes. They are on a short
// scale, such as 0, 1, 2 and 3+, and among codes of which only some have letters.
func (t *Table) mixesWordsOnPurpose(c column) bool {
	const fewestWords, longestScale, fewestCodes = 5, 32, 5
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
