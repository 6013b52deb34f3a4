// Package suggest helps error messages name what the user probably meant.
package suggest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

const (
	mostListed  = 12
	longestName = 256
)

// Hint returns the end of a message about an unknown name: `; did you mean "x"?`
// when a choice is near it, else the choices, and nothing when there are none.
func Hint(name string, choices []string) string {
	if len(choices) == 0 {
		return ""
	}
	sorted := slices.Compact(slices.Sorted(slices.Values(choices)))
	name = strings.ToLower(name[:min(len(name), longestName)])
	nearest, least := "", 0
	for _, choice := range sorted {
		if distance := levenshtein.ComputeDistance(name, strings.ToLower(choice)); nearest == "" || distance < least {
			nearest, least = choice, distance
		}
	}
	if least <= max(2, len(name)/3) || len(sorted) > mostListed {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	return "; the choices are " + strings.Join(sorted, ", ")
}
