package engine

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/ardanlabs/jinja"
)

var escapeHTML = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", `"`, "&#34;", "'", "&#39;")

// plainFilters take no arguments.
var plainFilters = map[string]func(value) value{
	"string":     asText,
	"safe":       asText,
	"escape":     onText(escapeHTML.Replace),
	"e":          onText(escapeHTML.Replace),
	"upper":      onText(upper),
	"lower":      onText(lower),
	"capitalize": onText(capitalize),
	"title": onText(func(s string) string {
		return capitalizeWords(s, func(r rune) bool { return isSpace(r) || strings.ContainsRune("-({[<", r) })
	}),
	"length": func(v value) value { return newInt(length(v)) },
	"count":  func(v value) value { return newInt(length(v)) },
	"list":   func(v value) value { return newList(iterate(v)) },
	"last":   func(v value) value { return item(newList(iterate(v)), newInt(-1)) },
	"first": func(v value) value {
		if isGenerator(v) {
			return item(newList(drain(v, newInt(1))), newInt(0))
		}
		return item(newList(iterate(v)), newInt(0))
	},
	"items": func(v value) value {
		if v.IsUndefined() {
			return newGenerator(nil)
		}
		return newGenerator(pairsOf(needMapping(v)))
	},
	"reverse": func(v value) value {
		if v.IsString() {
			return jinja.NewString(reversed(v.AsString()))
		}
		elements := slices.Clone(iterate(v))
		slices.Reverse(elements)
		if isGenerator(v) {
			return newList(elements)
		}
		return newGenerator(elements)
	},
	"abs": func(v value) value {
		if needFloat(v) < 0 {
			return operate("-", newInt(0), v)
		}
		return operate("+", newInt(0), v)
	},
}

func onText(change func(string) string) func(value) value {
	return func(v value) value { return jinja.NewString(change(text(v))) }
}

// applyFilter is v | FILTER, where a.function names the filter.
func applyFilter(v value, a arguments) value {
	switch a.function {
	case "tojson":
		return jinja.NewString(toJSON(v, a))
	case "default", "d":
		return withDefault(v, a)
	case "trim":
		return jinja.NewString(strip(text(v), a.bind(0, "chars")[0], true, true))
	case "replace":
		bound := a.bind(2, "old", "new", "count")
		return jinja.NewString(strings.Replace(text(v), text(bound[0]), text(bound[1]), int(intOr(bound[2], -1))))
	case "indent":
		return jinja.NewString(indent(needString(v), a))
	case "format":
		return jinja.NewString(formatPercent(text(v), a.positional))
	case "int", "float":
		return toNumber(v, a)
	case "join":
		return join(v, a)
	case "sum":
		return sum(v, a)
	case "map":
		return mapElements(v, a)
	case "select", "reject", "selectattr", "rejectattr":
		return selectElements(v, a)
	case "sort", "dictsort":
		return sortElements(v, a)
	case "unique":
		return unique(v, a)
	case "min", "max":
		return extreme(v, a)
	}
	filter, found := plainFilters[a.function]
	if !found {
		unsupported("the filter %.100q", a.function)
	}
	a.bind(0)
	return filter(v)
}

func withDefault(v value, a arguments) value {
	bound := a.bind(0, "default_value", "boolean")
	isReplaced := v.IsUndefined() || (bound[1].IsTruthy() && !v.IsTruthy())
	_, isNamed := a.keywords["default_value"]
	switch {
	case !isReplaced:
		return v
	case len(a.positional) == 0 && !isNamed:
		return jinja.NewString("")
	}
	return bound[0]
}

// indentation is a string, or a number of spaces.
func indentation(width value) string {
	if width.IsString() {
		return width.AsString()
	}
	return repeat(jinja.NewString(" "), intOr(width, 4)).AsString()
}

func indent(s string, a arguments) string {
	bound := a.bind(0, "width", "first", "blank")
	lines := splitLines(s + "\n")
	for i, line := range lines {
		if (i == 0 && bound[1].IsTruthy()) || (i > 0 && (line != "" || bound[2].IsTruthy())) {
			lines[i] = indentation(bound[0]) + line
		}
	}
	return strings.Join(lines, "\n")
}

func toNumber(v value, a arguments) value {
	fallback := a.bind(0, "default")[0]
	if v.IsString() {
		digits := strings.TrimFunc(v.AsString(), isSpace)
		if whole, err := strconv.ParseInt(digits, 10, 64); err == nil {
			v = jinja.NewInt(whole)
		} else if fraction, err := strconv.ParseFloat(digits, 64); err == nil {
			v = jinja.NewFloat(fraction)
		}
	}
	switch {
	case v.IsUndefined():
		fail("it converts an undefined value to a number")
	case !isNumber(v) && !fallback.IsUndefined():
		return fallback
	case !isNumber(v):
		v = newInt(0)
	}
	switch {
	case a.function == "float":
		return jinja.NewFloat(needFloat(v))
	case isInteger(v):
		return jinja.NewInt(needInt(v))
	case !(math.Abs(v.AsFloat()) < math.MaxInt64):
		unsupported("an integer of over 64 bits")
	}
	return jinja.NewInt(int64(v.AsFloat()))
}

// follow returns what a path such as "function.name" leads to in v, and v itself without a path.
func follow(v, path value) value {
	if isOmitted(path) {
		return v
	}
	if !path.IsString() {
		return item(v, path)
	}
	for step := range strings.SplitSeq(path.AsString(), ".") {
		if i, err := strconv.ParseUint(step, 10, 31); err == nil {
			v = item(v, newInt(int(i)))
		} else {
			v = item(v, jinja.NewString(step))
		}
	}
	return v
}

func join(v value, a arguments) value {
	bound := a.bind(0, "d", "attribute")
	var texts []string
	for _, element := range iterate(v) {
		texts = append(texts, text(follow(element, bound[1])))
	}
	return jinja.NewString(strings.Join(texts, text(bound[0])))
}

func sum(v value, a arguments) value {
	bound := a.bind(0, "attribute", "start")
	total := bound[1]
	if total.IsUndefined() {
		total = newInt(0)
	}
	for _, element := range iterate(v) {
		total = operate("+", total, follow(element, bound[0]))
	}
	return total
}

// elementsIfAny is iterate for the filters that take None, and anything else that is false, as empty.
func elementsIfAny(v value) []value {
	if !v.IsTruthy() {
		return nil
	}
	return iterate(v)
}

func mapElements(v value, a arguments) value {
	var change func(value) value
	if len(a.positional) == 0 {
		bound := a.bind(1, "attribute", "default")
		change = func(element value) value {
			found := follow(element, bound[0])
			if found.IsUndefined() && !isOmitted(bound[1]) {
				return bound[1]
			}
			return found
		}
	} else {
		filter, rest := a.shift()
		rest.function = needString(filter)
		change = func(element value) value { return applyFilter(element, rest) }
	}
	var mapped []value
	for _, element := range elementsIfAny(v) {
		mapped = append(mapped, change(element))
	}
	return newGenerator(mapped)
}

func selectElements(v value, a arguments) value {
	isKept := strings.HasPrefix(a.function, "select")
	var path value
	if strings.HasSuffix(a.function, "attr") {
		path, a = a.shift()
	}
	passes := value.IsTruthy
	if len(a.positional) > 0 {
		test, rest := a.shift()
		rest.function = needString(test)
		passes = func(element value) bool { return applyTest(element, rest) }
	}
	var chosen []value
	for _, element := range elementsIfAny(v) {
		if passes(follow(element, path)) == isKept {
			chosen = append(chosen, element)
		}
	}
	return newGenerator(chosen)
}

// sortKey says what elements are compared by. Unless told otherwise, Jinja ignores case.
type sortKey struct{ isCaseSensitive, path value }

func (k sortKey) of(element value) value {
	key := follow(element, k.path)
	if key.IsString() && !k.isCaseSensitive.IsTruthy() {
		return jinja.NewString(lower(key.AsString()))
	}
	return key
}

func (k sortKey) compare(a, b value) int { return compare(k.of(a), k.of(b)) }

func sortElements(v value, a arguments) value {
	var elements []value
	var key sortKey
	var isReversed bool
	if a.function == "sort" {
		bound := a.bind(0, "reverse", "case_sensitive", "attribute")
		if strings.Contains(text(bound[2]), ",") {
			unsupported("sort by several attributes")
		}
		elements, key, isReversed = slices.Clone(iterate(v)), sortKey{bound[1], bound[2]}, bound[0].IsTruthy()
	} else {
		bound := a.bind(0, "case_sensitive", "by", "reverse")
		position := slices.Index([]string{"key", "value"}, stringOr(bound[1], "key"))
		if position < 0 {
			fail("dictsort sorts only by key or by value")
		}
		elements, key, isReversed = pairsOf(needMapping(v)), sortKey{bound[0], newInt(position)}, bound[2].IsTruthy()
	}
	slices.SortStableFunc(elements, func(x, y value) int {
		if isReversed {
			return key.compare(y, x)
		}
		return key.compare(x, y)
	})
	return newList(elements)
}

func unique(v value, a arguments) value {
	bound := a.bind(0, "case_sensitive", "attribute")
	key := sortKey{bound[0], bound[1]}
	var kept, seen []value
	for _, element := range iterate(v) {
		if !contains(newList(seen), key.of(element)) {
			kept = append(kept, element)
			seen = append(seen, key.of(element))
		}
	}
	return newGenerator(kept)
}

func extreme(v value, a arguments) value {
	bound := a.bind(0, "case_sensitive", "attribute")
	key, elements := sortKey{bound[0], bound[1]}, iterate(v)
	switch {
	case len(elements) == 0:
		return jinja.Undefined()
	case a.function == "min":
		return slices.MinFunc(elements, key.compare)
	}
	return slices.MaxFunc(elements, key.compare)
}

// toJSON is transformers' tojson, which is Python's json.dumps.
func toJSON(v value, a arguments) string {
	bound := a.bind(0, "ensure_ascii", "indent", "separators", "sort_keys")
	w := jsonWriter{isASCII: bound[0].IsTruthy(), comma: ", ", colon: ": ", keysOf: func(d *jinja.Dict) []string { return d.Keys }}
	if !isOmitted(bound[1]) {
		w.isIndented, w.indent, w.comma = true, indentation(bound[1]), ","
	}
	if !isOmitted(bound[2]) {
		separators := unpack(bound[2], 2).AsList()
		w.comma, w.colon = needString(separators.Get(0)), needString(separators.Get(1))
	}
	if bound[3].IsTruthy() {
		w.keysOf = func(d *jinja.Dict) []string { return slices.Sorted(maps.Keys(d.Data)) }
	}
	w.write(v, 0)
	return w.out.String()
}
