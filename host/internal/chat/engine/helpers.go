package engine

import (
	"slices"
	"strings"
	"time"

	"github.com/ardanlabs/jinja"
)

const (
	// maxDepth bounds macros that call each other, and values within values. Python's own stack gives out at about as many.
	maxDepth = 300
	// maxRange is the limit of Jinja's sandbox.
	maxRange = 100_000
)

// today is what strftime_now sees. A real clock would change the tokens of a run that is resumed on another day.
// It is the date that Llama 3's templates fall back on.
var today = time.Date(2024, time.July, 26, 0, 0, 0, 0, time.UTC)

// arguments are those of a call from a template.
type arguments struct {
	// function is for messages.
	function   string
	positional []value
	keywords   map[string]value
}

// bind returns the arguments in the order of their names. The first few are required, and the others undefined if omitted.
func (a arguments) bind(required int, names ...string) []value {
	if len(a.positional) > len(names) {
		unsupported("%s with %d arguments", a.function, len(a.positional))
	}
	bound := make([]value, len(names))
	copy(bound, a.positional)
	for keyword, v := range a.keywords {
		i := slices.Index(names, keyword)
		if i < len(a.positional) {
			unsupported("the argument %s of %s", keyword, a.function)
		}
		bound[i] = v
	}
	for i := len(a.positional); i < required; i++ {
		if _, given := a.keywords[names[i]]; !given {
			fail("%s needs the argument %s", a.function, names[i])
		}
	}
	return bound
}

// shift takes off the first positional argument.
func (a arguments) shift() (value, arguments) {
	if len(a.positional) == 0 {
		fail("%s needs another argument", a.function)
	}
	return a.positional[0], arguments{a.function, a.positional[1:], a.keywords}
}

func function(name string, body func(arguments) value) value {
	return jinja.NewCallable(name, func(positional []value, keywords map[string]value) (value, error) {
		return body(arguments{name, positional, keywords}), nil
	})
}

// helpers returns the functions that a translated template calls, and the globals that transformers provides.
func (t *Template) helpers() map[string]value {
	helpers := map[string]value{}
	for name, body := range map[string]func(v []value) value{
		"__text":       func(v []value) value { return asText(v[0]) },
		"__operate":    func(v []value) value { return operate(v[0].AsString(), v[1], v[2]) },
		"__attribute":  func(v []value) value { return attribute(v[0], v[1].AsString()) },
		"__item":       func(v []value) value { return item(v[0], v[1]) },
		"__slice":      func(v []value) value { return slice(v[0], v[1:]) },
		"__iterate":    func(v []value) value { return jinja.NewList(iterate(v[0])) },
		"__unpack":     func(v []value) value { return unpack(v[0], int(v[1].AsInt())) },
		"__assign":     func(v []value) value { return assign(v[0], v[1].AsString(), v[2]) },
		"__is_default": func(v []value) value { return jinja.NewBool(isFunction(v[0], "__is_default")) },
		"__tuple":      func(v []value) value { return newTuple(v...) },
		"__dict":       newDict,
		"__add":        add,
	} {
		helpers[name] = jinja.NewCallable(name, func(v []value, _ map[string]value) (value, error) { return body(v), nil })
	}
	for name, body := range map[string]func(arguments) value{
		"__filter": func(a arguments) value {
			return applyFilter(a.positional[1], arguments{a.positional[0].AsString(), a.positional[2:], a.keywords})
		},
		"__test": func(a arguments) value {
			return jinja.NewBool(applyTest(a.positional[1], arguments{a.positional[0].AsString(), a.positional[2:], a.keywords}))
		},
		"__call":          func(a arguments) value { return t.invoke(a.shift()) },
		"__scope":         func(a arguments) value { return t.invoke(a.keywords["caller"], arguments{}) },
		"raise_exception": func(a arguments) value { panic(failure{Refusal(text(a.bind(1, "message")[0]))}) },
		"strftime_now":    func(a arguments) value { return jinja.NewString(strftime(today, needString(a.bind(1, "format")[0]))) },
		"dict":            mergeDicts,
		"namespace":       newNamespace,
		"range":           newRange,
		"joiner":          newJoiner,
	} {
		helpers[name] = function(name, body)
	}
	return helpers
}

func (t *Template) invoke(callee value, a arguments) value {
	if !callee.IsCallable() || isGenerator(callee) {
		fail("it calls %s, which is not a function", typeName(callee))
	}
	t.depth++
	if t.depth > maxDepth {
		fail("its macros call each other more than %d deep; look for endless recursion", maxDepth)
	}
	result, err := callee.AsCallable().Fn(a.positional, a.keywords)
	if err != nil {
		panic(failure{err})
	}
	t.depth--
	return result
}

func unpack(whole value, count int) value {
	elements := iterate(whole)
	if len(elements) != count {
		fail("it unpacks %d values into %d names", len(elements), count)
	}
	return jinja.NewList(elements)
}

func assign(namespace value, name string, v value) value {
	if !isNamespace(namespace) {
		fail("it sets the attribute %s of %s, which is not a namespace", name, typeName(namespace))
	}
	namespace.AsDict().Data[name] = v
	return jinja.NewString("")
}

// newDict takes keys and values in turn.
func newDict(pairs []value) value {
	dict := jinja.NewDict()
	for pair := range slices.Chunk(pairs, 2) {
		if !pair[0].IsString() {
			unsupported("a dictionary whose key is %s", typeName(pair[0]))
		}
		dict.AsDict().Set(pair[0].AsString(), pair[1])
	}
	return dict
}

// mergeDicts is Python's dict, whose keywords the translation has made into one more dictionary.
func mergeDicts(a arguments) value {
	if len(a.keywords) > 0 {
		unsupported("dict under another name")
	}
	var pairs []value
	for _, source := range a.positional {
		if isMapping(source) {
			source = jinja.NewList(pairsOf(source.AsDict()))
		}
		for _, pair := range iterate(source) {
			pairs = append(pairs, unpack(pair, 2).AsList().Items...)
		}
	}
	return newDict(pairs)
}

func newNamespace(a arguments) value {
	namespace := mergeDicts(arguments{positional: a.positional})
	fields := namespace.AsDict().Data
	for name, v := range a.keywords {
		fields[strings.TrimPrefix(name, "__")] = v
	}
	fields[namespaceMark] = jinja.None()
	namespace.AsDict().Keys = []string{namespaceMark} // so that it counts as true
	return namespace
}

func newRange(a arguments) value {
	bounds := a.bind(1, "start", "stop", "step")
	start, stop, step := int64(0), needInt(bounds[0]), intOr(bounds[2], 1)
	if len(a.positional) > 1 {
		start, stop = stop, needInt(bounds[1])
	}
	if step == 0 {
		fail("the step of a range is zero")
	}
	var numbers []value
	for i := start; (step > 0 && i < stop) || (step < 0 && i > stop); i += step {
		if len(numbers) == maxRange {
			fail("a range has more than %d numbers", maxRange)
		}
		numbers = append(numbers, jinja.NewInt(i))
	}
	return jinja.NewList(numbers)
}

func newJoiner(a arguments) value {
	separator, next := stringOr(a.bind(0, "sep")[0], ", "), ""
	return function("a joiner", func(arguments) value {
		current := next
		next = separator
		return jinja.NewString(current)
	})
}

var timeLayouts = map[string]string{
	"Y": "2006", "y": "06", "m": "01", "-m": "1", "d": "02", "-d": "2", "e": "_2", "j": "002", "B": "January", "b": "Jan", "A": "Monday",
	"a": "Mon", "H": "15", "I": "03", "M": "04", "S": "05", "p": "PM", "F": "2006-01-02", "T": "15:04:05", "%": "%",
	"Z": "", "z": "", // transformers' clock has no zone
}

func strftime(moment time.Time, format string) string {
	var result strings.Builder
	for {
		before, after, found := strings.Cut(format, "%")
		result.WriteString(before)
		if !found {
			return result.String()
		}
		directive := after[:min(len(after), 1)]
		if directive == "-" {
			directive = after[:min(len(after), 2)]
		}
		layout, known := timeLayouts[directive]
		if !known {
			unsupported("%q in strftime_now", "%"+directive)
		}
		result.WriteString(moment.Format(layout))
		format = after[len(directive):]
	}
}
