package data

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/tensor"
)

// validationSuffixes end the names of a validation split's arrays.
var validationSuffixes = []string{"_val", "_valid", "_validation", "_dev"}

// ignoresArray reports whether an array belongs to a validation split that the run was trained without.
func (r request) ignoresArray(path, name string) bool {
	return name != "" && slices.Contains(validationSuffixes, strings.ToLower(name[1:])) && r.readsAsVersion1(path)
}

// pickArrays finds x and y, or x_train, y_train, x_test and y_test, and x_val and y_val, in any letter case.
func pickArrays(path string, named map[string]*tensor.Tensor, r request) (contents, error) {
	names := slices.Sorted(maps.Keys(named))
	refuse := func(problem string) (contents, error) {
		return contents{}, fmt.Errorf("%s %s; it needs the arrays x and y, or x_train, y_train, x_test and y_test, and has %.40q",
			path, problem, names[:min(len(names), 12)])
	}
	find := func(wanted string) *tensor.Tensor {
		index := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, wanted) })
		if exact, ok := named[wanted]; ok || index < 0 {
			return exact
		}
		return named[names[index]]
	}
	pairs := map[string]*arrays{}
	for _, suffix := range slices.Concat([]string{"", "_train", "_test"}, validationSuffixes) {
		switch x, y := find("x"+suffix), find("y"+suffix); {
		case r.ignoresArray(path, "x"+suffix):
		case x != nil && (y != nil || !r.training):
			pairs[suffix] = &arrays{x: x, y: y}
		case x != nil:
			return refuse("lacks y" + suffix)
		case y != nil:
			return refuse("lacks x" + suffix)
		}
	}
	found := contents{train: cmp.Or(pairs["_train"], pairs[""])}
	for _, suffix := range validationSuffixes {
		found.validation = cmp.Or(found.validation, pairs[suffix])
	}
	found.test = cmp.Or(pairs["_test"], found.validation, pairs[""])
	switch {
	case len(pairs) == 0:
		return refuse("has no data")
	case pairs[""] != nil && pairs["_train"] != nil:
		return refuse("has both x and x_train")
	}
	return found, nil
}
