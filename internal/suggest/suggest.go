// Package suggest helps error messages name what the user probably meant.
package suggest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hbollon/go-edlib"
)

const (
	mostListed  = 12
	longestName = 256
)

// Hint returns the end of a message about an unknown name: `; did you mean "x"?`
// when a choice is near it, else the choices, and nothing when there are none.
// A swap of two letters counts as one edit.
func Hint(name string, choices []string) string {
	if len(choices) == 0 {
		return ""
	}
	sorted := slices.Compact(slices.Sorted(slices.Values(choices)))
	name = strings.ToLower(name[:min(len(name), longestName)])
	nearest, least := "", 0
	for _, choice := range sorted {
		if distance := edlib.OSADamerauLevenshteinDistance(name, strings.ToLower(choice)); nearest == "" || distance < least {
			nearest, least = choice, distance
		}
	}
	// Edits that are as many as the choice has letters could make it of anything.
	if least <= min(max(2, len(name)/3), max(1, len(nearest)-1)) || len(sorted) > mostListed {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	return "; the choices are " + strings.Join(sorted, ", ")
}
