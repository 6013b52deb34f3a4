package engine

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/ardanlabs/jinja"
)

// The methods that Python has. A template can see that one exists even if calling it is not implemented.
var (
	stringMethods = strings.Fields(`capitalize casefold center count encode endswith expandtabs find format format_map index isalnum
		isalpha isascii isdecimal isdigit isidentifier islower isnumeric isprintable isspace istitle isupper join ljust lower lstrip
		maketrans partition removeprefix removesuffix replace rfind rindex rjust rpartition rsplit rstrip split splitlines startswith
		strip swapcase title translate upper zfill`)
	listMethods = []string{"copy", "count", "index"}
)

func findMethod(object value, name string) (value, bool) {
	switch {
	case object.IsString() && slices.Contains(stringMethods, name):
		return function(name, func(a arguments) value { return callStringMethod(object.AsString(), a) }), true
	case object.IsList() && slices.Contains(listMethods, name):
		return function(name, func(a arguments) value { return callListMethod(object, a) }), true
	}
	switch name {
	case "copy", "fromkeys", "get", "items", "keys", "values":
		return function(name, func(a arguments) value { return callDictMethod(object, a) }), isMapping(object)
	case "clear", "pop", "popitem", "setdefault", "update":
		// Jinja's sandbox hides the methods that change a dictionary, along with any key of the same name.
		return jinja.Undefined(), isMapping(object)
	}
	return jinja.Undefined(), false
}

func callDictMethod(object value, a arguments) value {
	dict := object.AsDict()
	if a.function == "get" {
		bound := a.bind(1, "key", "default")
		if contains(object, bound[0]) {
			return dict.Data[bound[0].AsString()]
		}
		if len(a.positional) < 2 {
			return jinja.None()
		}
		return bound[1]
	}
	a.bind(0)
	switch a.function {
	case "items":
		return newList(pairsOf(dict))
	case "keys":
		return newList(newStrings(dict.Keys))
	case "values":
		values := make([]value, dict.Len())
		for i, key := range dict.Keys {
			values[i] = dict.Data[key]
		}
		return newList(values)
	case "fromkeys":
		unsupported("the method fromkeys")
	}
	return object // nothing can change it, so it is its own copy
}

func callListMethod(list value, a arguments) value {
	if a.function == "copy" {
		return list
	}
	wanted := a.bind(1, "value")[0]
	count := 0
	for i, element := range list.AsList().Items {
		if !equal(element, wanted, 0) {
			continue
		}
		if a.function == "index" {
			return newInt(i)
		}
		count++
	}
	if a.function == "index" {
		fail("it asks for the index of something that is not in the list")
	}
	return newInt(count)
}

func callStringMethod(s string, a arguments) value {
	switch a.function {
	case "strip", "lstrip", "rstrip":
		return jinja.NewString(strip(s, a.bind(0, "chars")[0], a.function != "rstrip", a.function != "lstrip"))
	case "split", "rsplit":
		bound := a.bind(0, "sep", "maxsplit")
		return newList(newStrings(split(s, bound[0], int(intOr(bound[1], -1)), a.function == "rsplit")))
	case "replace":
		bound := a.bind(2, "old", "new", "count")
		return jinja.NewString(strings.Replace(s, needString(bound[0]), needString(bound[1]), int(intOr(bound[2], -1))))
	case "startswith":
		return hasAffix(s, a, strings.HasPrefix)
	case "endswith":
		return hasAffix(s, a, strings.HasSuffix)
	case "format":
		return jinja.NewString(formatBraces(s, a))
	case "join":
		var texts []string
		for _, element := range iterate(a.bind(1, "iterable")[0]) {
			texts = append(texts, needString(element))
		}
		return jinja.NewString(strings.Join(texts, s))
	case "count", "find", "rfind", "index", "rindex", "removeprefix", "removesuffix", "partition":
		return search(s, a.function, needString(a.bind(1, "sub")[0]))
	}
	method, found := plainStringMethods[a.function]
	if !found {
		unsupported("the method %s", a.function)
	}
	a.bind(0)
	return method(s)
}

var plainStringMethods = map[string]func(string) value{
	"upper":      func(s string) value { return jinja.NewString(upper(s)) },
	"lower":      func(s string) value { return jinja.NewString(lower(s)) },
	"capitalize": func(s string) value { return jinja.NewString(capitalize(s)) },
	"title":      func(s string) value { return jinja.NewString(capitalizeWords(s, isUncased)) },
	"splitlines": func(s string) value { return newList(newStrings(splitLines(s))) },
	"isspace":    func(s string) value { return consistsOf(s, isSpace) },
	"isalpha":    func(s string) value { return consistsOf(s, unicode.IsLetter) },
	"isdecimal":  func(s string) value { return consistsOf(s, unicode.IsDigit) },
}

func isUncased(r rune) bool { return !unicode.IsUpper(r) && !unicode.IsLower(r) && !unicode.IsTitle(r) }

func consistsOf(s string, belongs func(rune) bool) value {
	return jinja.NewBool(s != "" && strings.TrimLeftFunc(s, belongs) == "")
}

func strip(s string, characters value, left, right bool) string {
	isDropped := isSpace
	if !isOmitted(characters) {
		set := needString(characters)
		isDropped = func(r rune) bool { return strings.ContainsRune(set, r) }
	}
	if left {
		s = strings.TrimLeftFunc(s, isDropped)
	}
	if right {
		s = strings.TrimRightFunc(s, isDropped)
	}
	return s
}

func reversed(s string) string {
	runes := []rune(s)
	slices.Reverse(runes)
	return string(runes)
}

// split cuts at most so often, or everywhere if that is negative. Without a separator it cuts at white space.
func split(s string, separator value, most int, fromRight bool) (pieces []string) {
	if fromRight {
		if !isOmitted(separator) {
			separator = jinja.NewString(reversed(needString(separator)))
		}
		for _, piece := range slices.Backward(split(reversed(s), separator, most, false)) {
			pieces = append(pieces, reversed(piece))
		}
		return pieces
	}
	if most < 0 || most > len(s) {
		most = len(s)
	}
	if !isOmitted(separator) {
		if needString(separator) == "" {
			fail("it splits at an empty separator")
		}
		return strings.SplitN(s, separator.AsString(), most+1)
	}
	for s = strings.TrimLeftFunc(s, isSpace); s != ""; s = strings.TrimLeftFunc(s, isSpace) {
		end := strings.IndexFunc(s, isSpace)
		if end < 0 || len(pieces) == most {
			end = len(s)
		}
		pieces = append(pieces, s[:end])
		s = s[end:]
	}
	return pieces
}

func splitLines(s string) (lines []string) {
	for s = strings.ReplaceAll(s, "\r\n", "\n"); s != ""; {
		end := strings.IndexAny(s, "\n\r\v\f\x1c\x1d\x1e\u0085\u2028\u2029")
		if end < 0 {
			return append(lines, s)
		}
		_, size := utf8.DecodeRuneInString(s[end:])
		lines = append(lines, s[:end])
		s = s[end+size:]
	}
	return lines
}

func hasAffix(s string, a arguments, has func(s, affix string) bool) value {
	affixes := a.bind(1, "affix")
	if isTuple(affixes[0]) {
		affixes = affixes[0].AsList().Items
	}
	return jinja.NewBool(slices.ContainsFunc(affixes, func(affix value) bool { return has(s, needString(affix)) }))
}

// search runs the methods that look for one substring. Positions count code points.
func search(s, method, part string) value {
	at := strings.Index(s, part)
	switch method {
	case "count":
		return newInt(strings.Count(s, part))
	case "removeprefix":
		return jinja.NewString(strings.TrimPrefix(s, part))
	case "removesuffix":
		return jinja.NewString(strings.TrimSuffix(s, part))
	case "partition":
		if at < 0 {
			return newTuple(newStrings([]string{s, "", ""})...)
		}
		return newTuple(newStrings([]string{s[:at], part, s[at+len(part):]})...)
	case "rfind", "rindex":
		at = strings.LastIndex(s, part)
	}
	if at >= 0 {
		return newInt(utf8.RuneCountInString(s[:at]))
	}
	if method == "index" || method == "rindex" {
		fail("it asks for the index of something that is not in the string")
	}
	return newInt(-1)
}
