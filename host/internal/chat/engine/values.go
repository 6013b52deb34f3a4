package engine

import (
	"slices"
	"unicode/utf8"

	"github.com/ardanlabs/jinja"
)

// Python has three types that the library's values lack, and that a template can tell from their stand-ins:
//
//   - A namespace is a dictionary with the key namespaceMark, which is not UTF-8 and so comes from no text.
//   - A tuple is a list that has tupleMark just past its end, within its capacity.
//   - A generator, which filters such as select return, is a function. So it counts as true even when it is empty.
const (
	namespaceMark = "\xff"
	tupleMark     = "__tuple_mark"
	generatorMark = "__generator"
)

func isFunction(v value, name string) bool { return v.IsCallable() && v.AsCallable().Name == name }

func isNamespace(v value) bool { return v.IsDict() && v.AsDict().Has(namespaceMark) }

func isMapping(v value) bool { return v.IsDict() && !isNamespace(v) }

var endOfTuple = jinja.NewCallable(tupleMark, nil)

func newTuple(elements ...value) value {
	return jinja.NewList(append(slices.Clip(elements), endOfTuple)[:len(elements)])
}

func isTuple(v value) bool {
	if !v.IsList() {
		return false
	}
	elements := v.AsList().Items
	return cap(elements) > len(elements) && isFunction(elements[:len(elements)+1][len(elements)], tupleMark)
}

// newList never makes a tuple, even of a tuple's elements.
func newList(elements []value) value { return jinja.NewList(slices.Clip(elements)) }

// newLike makes a tuple if model is one, and else a list.
func newLike(model value, elements []value) value {
	if isTuple(model) {
		return newTuple(elements...)
	}
	return newList(elements)
}

// generator hands out its elements once.
type generator struct{ elements []value }

func newGenerator(elements []value) value {
	g := &generator{elements}
	return function(generatorMark, func(a arguments) value {
		count := len(g.elements)
		if len(a.positional) > 0 {
			count = min(count, int(a.positional[0].AsInt()))
		}
		taken := g.elements[:count]
		g.elements = g.elements[count:]
		return newList(taken)
	})
}

func isGenerator(v value) bool { return isFunction(v, generatorMark) }

// drain takes a generator's elements: all, or at most a given number.
func drain(v value, most ...value) []value {
	taken, _ := v.AsCallable().Fn(most, nil) // it reports no error
	return taken.AsList().Items
}

// isOmitted reports whether an optional argument is left out, or None.
func isOmitted(v value) bool { return v.IsUndefined() || v.IsNone() }

// isInteger includes the booleans, as Python does.
func isInteger(v value) bool { return v.IsInt() || v.IsBool() }

func isNumber(v value) bool { return isInteger(v) || v.IsFloat() }

func typeName(v value) string {
	switch {
	case v.IsUndefined():
		return "an undefined value"
	case v.IsNone():
		return "null"
	case v.IsBool():
		return "a boolean"
	case v.IsNumber():
		return "a number"
	case v.IsString():
		return "a string"
	case v.IsList():
		return "a list"
	case isNamespace(v):
		return "a namespace"
	case v.IsDict():
		return "an object"
	case isGenerator(v):
		return "a generator"
	}
	return "a function"
}

func needString(v value) string {
	if !v.IsString() {
		fail("it needs a string, and got %s", typeName(v))
	}
	return v.AsString()
}

func needInt(v value) int64 {
	switch {
	case v.IsInt():
		return v.AsInt()
	case !v.IsBool():
		fail("it needs an integer, and got %s", typeName(v))
	case v.AsBool():
		return 1
	}
	return 0
}

func needFloat(v value) float64 {
	if v.IsFloat() {
		return v.AsFloat()
	}
	return float64(needInt(v))
}

func needMapping(v value) *jinja.Dict {
	if !isMapping(v) {
		fail("it needs an object, and got %s", typeName(v))
	}
	return v.AsDict()
}

func intOr(v value, fallback int64) int64 {
	if isOmitted(v) {
		return fallback
	}
	return needInt(v)
}

func stringOr(v value, fallback string) string {
	if isOmitted(v) {
		return fallback
	}
	return needString(v)
}

func newInt(n int) value { return jinja.NewInt(int64(n)) }

func newStrings(texts []string) []value {
	values := make([]value, len(texts))
	for i, text := range texts {
		values[i] = jinja.NewString(text)
	}
	return values
}

func pairsOf(dict *jinja.Dict) []value {
	pairs := make([]value, dict.Len())
	for i, key := range dict.Keys {
		pairs[i] = newTuple(jinja.NewString(key), dict.Data[key])
	}
	return pairs
}

func isIterable(v value) bool {
	return v.IsUndefined() || v.IsList() || v.IsString() || isMapping(v) || isGenerator(v)
}

// iterate returns what a loop over v sees. The caller must not change it.
func iterate(v value) (elements []value) {
	switch {
	case !isIterable(v):
		fail("it loops over %s", typeName(v))
	case v.IsList():
		return v.AsList().Items
	case v.IsDict():
		return newStrings(v.AsDict().Keys)
	case v.IsCallable():
		return drain(v)
	case v.IsString():
		for _, r := range v.AsString() {
			elements = append(elements, jinja.NewString(string(r)))
		}
	}
	return elements
}

func length(v value) int {
	switch {
	case v.IsString():
		return utf8.RuneCountInString(v.AsString())
	case !isIterable(v) || isGenerator(v):
		fail("it takes the length of %s", typeName(v))
	}
	return len(iterate(v))
}

// attribute is object.name, for which a method comes before a key.
func attribute(object value, name string) value {
	if object.IsUndefined() {
		fail("it reads %.100q of an undefined value", name)
	}
	if method, found := findMethod(object, name); found {
		return method
	}
	if object.IsDict() {
		return object.AsDict().Data[name]
	}
	return jinja.Undefined()
}

// item is object[key], for which a key comes before a method.
func item(object, key value) value {
	switch {
	case key.IsString() && object.IsDict() && object.AsDict().Has(key.AsString()):
		return object.AsDict().Data[key.AsString()]
	case key.IsString(), object.IsUndefined():
		return attribute(object, text(key))
	case isInteger(key) && object.IsString():
		return elementAt([]rune(object.AsString()), needInt(key), func(r rune) value { return jinja.NewString(string(r)) })
	case isInteger(key) && object.IsList():
		return elementAt(object.AsList().Items, needInt(key), func(v value) value { return v })
	}
	return jinja.Undefined()
}

func elementAt[T any](elements []T, i int64, wrap func(T) value) value {
	if i < 0 {
		i += int64(len(elements))
	}
	if i < 0 || i >= int64(len(elements)) {
		return jinja.Undefined()
	}
	return wrap(elements[i])
}

// slice takes the start, the stop and perhaps the step.
func slice(object value, bounds []value) value {
	switch {
	case object.IsString():
		return jinja.NewString(string(sliceOf([]rune(object.AsString()), bounds)))
	case !object.IsList():
		fail("it slices %s", typeName(object))
	}
	return newLike(object, sliceOf(object.AsList().Items, bounds))
}

func sliceOf[T any](elements []T, bounds []value) (part []T) {
	size, step := int64(len(elements)), int64(1)
	if len(bounds) > 2 {
		step = min(max(intOr(bounds[2], 1), -size-1), size+1)
	}
	if step == 0 {
		fail("the step of a slice is zero")
	}
	lowest, highest := int64(0), size
	start, stop := lowest, highest
	if step < 0 {
		lowest, highest = -1, size-1
		start, stop = highest, lowest
	}
	resolve := func(bound value, fallback int64) int64 {
		if bound.IsNone() {
			return fallback
		}
		i := needInt(bound)
		if i < 0 {
			i += size
		}
		return min(max(i, lowest), highest)
	}
	start, stop = resolve(bounds[0], start), resolve(bounds[1], stop)
	for i := start; (step > 0 && i < stop) || (step < 0 && i > stop); i += step {
		part = append(part, elements[i])
	}
	return part
}
