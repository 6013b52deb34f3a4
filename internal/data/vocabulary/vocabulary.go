// Package vocabulary numbers names that people typed: classes, categories and column headers.
package vocabulary

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/width"
)

// Tidy removes the spaces around a name, makes those inside it single, and composes its accents.
func Tidy(name string) string { return norm.NFC.String(strings.Join(strings.Fields(name), " ")) }

// Key is equal for two spellings of one name: those that differ in spaces, in letter case or
// width, by a full stop at the end, or as 1 and 1.0 do.
func Key(name string) string { return strings.ToLower(casedKey(name)) }

func keyFunc(matchCase bool) func(string) string {
	if matchCase {
		return casedKey
	}
	return Key
}

func casedKey(name string) string {
	name = Tidy(name)
	if strings.ContainsFunc(name, func(r rune) bool { return r > unicode.MaxASCII }) { // folding allocates
		name = width.Fold.String(name)
	}
	if len(name) > 1 {
		name = strings.TrimSuffix(name, ".")
	}
	if whole, fraction, ok := strings.Cut(name, "."); ok && strings.Trim(fraction, "0") == "" {
		if _, err := strconv.Atoi(whole); err == nil {
			return whole
		}
	}
	return name
}

// Fit returns the different names in order: numbers by value, and then text. The first spelling of each is kept.
func Fit(names []string, matchCase bool) []string {
	type entry struct {
		name, key string
		value     float64
	}
	var entries []entry
	key, seen := keyFunc(matchCase), map[string]bool{}
	for _, name := range names {
		e := entry{name: Tidy(name), key: key(name), value: math.Inf(1)}
		if seen[e.key] {
			continue
		}
		if value, err := strconv.ParseFloat(e.key, 64); err == nil && !math.IsNaN(value) {
			e.value = value
		}
		seen[e.key], entries = true, append(entries, e)
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Or(cmp.Compare(a.value, b.value), cmp.Compare(a.key, b.key)) })
	fitted := make([]string, len(entries))
	for i, e := range entries {
		fitted[i] = e.name
	}
	return fitted
}

// Bytes estimates the memory that a name takes while it is fitted, indexed and stored.
func Bytes(name string) int64 {
	const copies, overhead = 6, 384
	return int64(copies*len(name) + overhead)
}

// Index finds names in a list.
type Index struct {
	exact, loose map[string]int
	key          func(string) string
}

// NewIndex indexes names. Of two with the same key, the first is found unless the spelling tells them apart.
func NewIndex(names []string, matchCase bool) Index {
	index := Index{exact: map[string]int{}, loose: map[string]int{}, key: keyFunc(matchCase)}
	for i, name := range slices.Backward(names) {
		index.exact[Tidy(name)], index.loose[index.key(name)] = i, i
	}
	return index
}

// Find returns the position of any spelling of name.
func (x Index) Find(name string) (position int, found bool) {
	if position, found = x.exact[Tidy(name)]; !found {
		position, found = x.loose[x.key(name)]
	}
	return position, found
}
