package data

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/tensor"
)

// pickArrays finds x and y, or x_train, y_train, x_test and y_test, in any letter case.
func pickArrays(path string, named map[string]*tensor.Tensor, needsLabels bool) (contents, error) {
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
	for _, suffix := range []string{"", "_train", "_test"} {
		switch x, y := find("x"+suffix), find("y"+suffix); {
		case x != nil && (y != nil || !needsLabels):
			pairs[suffix] = &arrays{x: x, y: y}
		case x != nil:
			return refuse("lacks y" + suffix)
		case y != nil:
			return refuse("lacks x" + suffix)
		}
	}
	switch whole := pairs[""]; {
	case len(pairs) == 0:
		return refuse("has no data")
	case whole == nil:
		return contents{train: pairs["_train"], test: pairs["_test"]}, nil
	case pairs["_train"] != nil:
		return refuse("has both x and x_train")
	case pairs["_test"] != nil:
		return contents{train: whole, test: pairs["_test"]}, nil
	default:
		return contents{train: whole, test: whole}, nil
	}
}
