package vocabulary

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// MatchCase reports whether letter case tells these names apart, unless stated says so. Words that are typed in
// several ways, such as Yes, yes and YES, are one name. Codes such as AA and Aa may be either: then the answer
// is true, which loses nothing, and doubt asks the user to decide.
func MatchCase(names []string, stated *bool) (matchCase bool, doubt error) {
	if stated != nil {
		return *stated, nil
	}
	if isAlphabet(names) {
		return true, nil
	}
	first := map[string]string{}
	for _, name := range names {
		spelling := casedKey(name)
		other, seen := first[Key(name)]
		if !seen {
			first[Key(name)] = spelling
		} else if other != spelling && (isCode(other) || isCode(spelling)) {
			return true, fmt.Errorf("%.40q and %.40q differ only in letter case; set data.match_case to true to keep them apart, "+
				"or to false to merge them", other, spelling)
		}
	}
	return false, nil
}

// shortWords are the answers that forms abbreviate.
var shortWords = []string{"y", "n", "t", "f", "m", "no", "ok", "on", "up", "ja", "si", "sí", "да"}

// isCode reports whether the case of a name's letters may be more than a habit of typing.
func isCode(name string) bool {
	var letters []rune
	for word := range strings.FieldsFuncSeq(name, func(r rune) bool { return !unicode.IsLetter(r) }) {
		_, initial := utf8.DecodeRuneInString(word)
		if rest := word[initial:]; rest != strings.ToLower(rest) && word != strings.ToUpper(word) {
			return true // as in AaBb or mW
		}
		letters = append(letters, []rune(strings.ToLower(word))...)
	}
	const fewestInAWord = 3
	return len(slices.Compact(slices.Clone(letters))) == 1 && len(letters) > 1 ||
		len(letters) < fewestInAWord && !slices.Contains(shortWords, strings.ToLower(name))
}

// isAlphabet tells the classes of a letter recognizer, among which a and A differ, from answers such as y and Y.
func isAlphabet(names []string) bool {
	const fewestLetters = 10
	letters := map[string]bool{}
	for _, name := range names {
		if utf8.RuneCountInString(Tidy(name)) != 1 {
			return false
		}
		letters[Key(name)] = true
	}
	return len(letters) >= fewestLetters
}
