package source

// A file of arrays holds a column under its own name, such as x, or once for each split, as x_train and x_test.

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// validationSuffixes end the names of a validation split's arrays.
var validationSuffixes = []string{"_val", "_valid", "_validation", "_dev"}

// suffixes returns those of the splits to read. Version 1 knew no validation split.
func (r Request) suffixes() []string {
	usual := []string{"_train", "_test", ""}
	if r.Version1 {
		return usual
	}
	return slices.Concat(usual, validationSuffixes)
}

// holds reports whether the array of that name can be a column in the split with that suffix. Letter case does not
// matter. An array that the job names in full is that column, and no split of another.
func (r Request) holds(array, column, suffix string) bool {
	return strings.EqualFold(array, column+suffix) && (array == column || !r.wants(array))
}

// wantsArray reports whether the array of that name must be loaded.
func (r Request) wantsArray(array string) bool {
	for _, suffix := range r.suffixes() {
		if slices.ContainsFunc(r.Columns, func(w Wanted) bool { return r.holds(array, w.Name, suffix) }) {
			return true
		}
	}
	return false
}

// pickArrays sorts a file's arrays into splits.
func pickArrays(path string, arrays map[string]*Array, r Request) (Contents, error) {
	listed := slices.Sorted(maps.Keys(arrays))
	parts := map[string]*Part{}
	for _, suffix := range r.suffixes() {
		part := &Part{Arrays: map[string]*Array{}, suffix: suffix, listed: listed}
		for _, w := range r.Columns {
			for _, name := range listed {
				isBest := part.Arrays[w.Name] == nil || name == w.Name+suffix
				if isBest && r.holds(name, w.Name, suffix) {
					part.Arrays[w.Name] = arrays[name]
				}
			}
		}
		if len(part.Arrays) == 0 {
			continue
		}
		parts[suffix] = part
		for _, w := range r.Columns {
			if _, err := part.Array(w.Name); err != nil && r.Training {
				return Contents{}, fmt.Errorf("%s: %w", path, err)
			}
		}
	}
	first := r.Columns[0].Name
	switch {
	case len(parts) == 0:
		return Contents{}, fmt.Errorf("%s: %w", path, Lacks(first, "", listed))
	case parts[""] != nil && parts["_train"] != nil:
		return Contents{}, fmt.Errorf("%s has both %.80s and %.80[2]s_train; keep the arrays of one kind", path, first)
	}
	found := Contents{Train: cmp.Or(parts["_train"], parts[""])}
	for _, suffix := range validationSuffixes {
		found.Validation = cmp.Or(found.Validation, parts[suffix])
	}
	found.Test = cmp.Or(parts["_test"], found.Validation, parts[""])
	return found, nil
}
