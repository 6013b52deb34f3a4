// Package suggest helps error messages name what the user probably meant.
package suggest

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hbollon/go-edlib"
)

const (
	// listBytes keeps a list of thousands of columns or classes to a few lines.
	listBytes   = 1000
	longestName = 256
	mostEdits   = 3
)

// Hint returns the end of a message about an unknown name: `; did you mean "x"?`
// when a choice is near it, else the choices, and nothing when there are none.
func Hint(name string, choices []string) string {
	if len(choices) == 0 {
		return ""
	}
	sorted := slices.Compact(slices.Sorted(slices.Values(choices)))
	if near, ok := nearest(name, sorted); ok {
		return fmt.Sprintf("; did you mean %q?", near)
	}
	return "; the choices are " + list(sorted)
}

// Choices is Hint for names that the user made up, and that no manual lists. It always gives the choices.
func Choices(name string, choices []string) string {
	sorted := slices.Compact(slices.Sorted(slices.Values(choices)))
	if near, ok := nearest(name, sorted); ok {
		return fmt.Sprintf("; did you mean %q? The choices are %s", near, list(sorted))
	}
	return Hint(name, sorted)
}

func nearest(name string, choices []string) (best string, found bool) {
	name = normalize(name)
	least := mostEdits + 1
	for _, choice := range choices {
		edits, near := distance(name, normalize(choice))
		if near && edits < least {
			best, least = choice, edits
		}
	}
	return best, least <= mostEdits
}

// normalize drops a flag's dashes, which would make any two flags look alike.
func normalize(name string) string {
	return strings.ToLower(strings.TrimLeft(name[:min(len(name), longestName)], "-"))
}

// distance counts a swap of two letters as one edit. Near names differ in at most a third of their letters, or in one of two.
func distance(a, b string) (edits int, near bool) {
	lengthA, lengthB := utf8.RuneCountInString(a), utf8.RuneCountInString(b)
	longer := max(lengthA, lengthB)
	if longer-min(lengthA, lengthB) > mostEdits {
		return 0, false
	}
	edits = edlib.OSADamerauLevenshteinDistance(a, b)
	return edits, edits <= longer/3 || (edits == 1 && longer == 2)
}

func list(names []string) string {
	size := 0
	for i, name := range names {
		size += len(name) + len(", ")
		if size > listBytes && i > 0 {
			return fmt.Sprintf("%s and %d more", strings.Join(names[:i], ", "), len(names)-i)
		}
	}
	return strings.Join(names, ", ")
}
