package engine

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"

	"github.com/ardanlabs/jinja"
	"golang.org/x/text/cases"
	"golang.org/x/text/language"
)

// text is Python's str.
func text(v value) string {
	switch {
	case v.IsString():
		return v.AsString()
	case v.IsUndefined():
		return ""
	}
	var result strings.Builder
	writeRepr(&result, v, 0)
	return result.String()
}

func asText(v value) value {
	if v.IsString() {
		return v
	}
	return jinja.NewString(text(v))
}

// writeRepr is Python's repr.
func writeRepr(out *strings.Builder, v value, depth int) {
	checkDepth(depth)
	switch {
	case v.IsString():
		writeQuoted(out, v.AsString())
	case v.IsFloat():
		out.WriteString(formatFloat(v.AsFloat()))
	case isTuple(v) && v.AsList().Len() == 1:
		writeElements(out, "(", v.AsList().Items, ",)", depth)
	case isTuple(v):
		writeElements(out, "(", v.AsList().Items, ")", depth)
	case v.IsList():
		writeElements(out, "[", v.AsList().Items, "]", depth)
	case isMapping(v):
		out.WriteString("{")
		for i, key := range v.AsDict().Keys {
			if i > 0 {
				out.WriteString(", ")
			}
			writeQuoted(out, key)
			out.WriteString(": ")
			writeRepr(out, v.AsDict().Data[key], depth+1)
		}
		out.WriteString("}")
	case v.IsDict(), v.IsCallable(): // Python would print its address
		fail("it prints %s", typeName(v))
	default:
		out.WriteString(v.String())
	}
}

func writeElements(out *strings.Builder, opener string, elements []value, closer string, depth int) {
	out.WriteString(opener)
	for i, element := range elements {
		if i > 0 {
			out.WriteString(", ")
		}
		writeRepr(out, element, depth+1)
	}
	out.WriteString(closer)
}

func writeQuoted(out *strings.Builder, s string) {
	mark := '\''
	if strings.Contains(s, "'") && !strings.Contains(s, `"`) {
		mark = '"'
	}
	out.WriteRune(mark)
	for _, r := range s {
		switch {
		case r == mark, r == '\\':
			out.WriteString(`\` + string(r))
		case r == '\n', r == '\r', r == '\t':
			out.WriteString(strconv.QuoteRune(r)[1:3])
		case strconv.IsPrint(r):
			out.WriteRune(r)
		case r <= 0xff:
			fmt.Fprintf(out, `\x%02x`, r)
		case r <= 0xffff:
			fmt.Fprintf(out, `\u%04x`, r)
		default:
			fmt.Fprintf(out, `\U%08x`, r)
		}
	}
	out.WriteRune(mark)
}

func formatFloat(x float64) string {
	if math.IsNaN(x) || math.IsInf(x, 0) {
		unsupported("a number that is not finite")
	}
	if size := math.Abs(x); size != 0 && (size < 1e-4 || size >= 1e16) {
		return strconv.FormatFloat(x, 'e', -1, 64)
	}
	digits := strconv.FormatFloat(x, 'f', -1, 64)
	if !strings.Contains(digits, ".") {
		digits += ".0"
	}
	return digits
}

// isSpace is Python's, which includes the four separators of ASCII.
func isSpace(r rune) bool { return unicode.IsSpace(r) || (r >= 0x1c && r <= 0x1f) }

// These map ß to SS and know the final sigma, as Python does and package strings does not.
func upper(s string) string { return cases.Upper(language.Und).String(s) }
func lower(s string) string { return cases.Lower(language.Und).String(s) }

func capitalize(s string) string { return capitalizeWords(s, func(rune) bool { return false }) }

// capitalizeWords gives each word a capital and then small letters. A word starts after a rune for which endsWord holds.
func capitalizeWords(s string, endsWord func(rune) bool) string {
	var result strings.Builder
	for s != "" {
		word := []rune(s)
		if end := strings.IndexFunc(s, endsWord); end >= 0 {
			word = word[:len([]rune(s[:end]))+1]
		}
		result.WriteString(upper(string(word[0])) + lower(string(word[1:])))
		s = s[len(string(word)):]
	}
	return result.String()
}

// formatPercent is Python's format % values, for %s and %d.
func formatPercent(format string, values []value) string {
	var result strings.Builder
	for {
		before, after, found := strings.Cut(format, "%")
		result.WriteString(before)
		if !found && len(values) > 0 {
			fail("a format has more values than places")
		}
		if !found {
			return result.String()
		}
		switch verb := after[:min(len(after), 1)]; {
		case verb == "%":
			result.WriteString("%")
		case len(values) == 0:
			fail("a format has more places than values")
		case verb == "s", verb == "d" && values[0].IsInt():
			result.WriteString(text(values[0]))
			values = values[1:]
		default:
			unsupported("the format %q for %s", "%"+verb, typeName(values[0]))
		}
		format = after[1:]
	}
}

// formatBraces is Python's str.format, for places with a number, a name or nothing in them.
func formatBraces(format string, a arguments) string {
	var result strings.Builder
	for next := 0; ; {
		at := strings.IndexAny(format, "{}")
		if at < 0 {
			return result.String() + format
		}
		result.WriteString(format[:at])
		format = format[at:]
		if strings.HasPrefix(format, "{{") || strings.HasPrefix(format, "}}") {
			result.WriteString(format[:1])
			format = format[2:]
			continue
		}
		place, rest, isClosed := strings.Cut(format[1:], "}")
		if place == "" {
			place = strconv.Itoa(next)
			next++
		}
		v, found := a.keywords[place]
		if i, err := strconv.ParseUint(place, 10, 16); err == nil && int(i) < len(a.positional) {
			v, found = a.positional[i], true
		}
		if !found || !isClosed || format[0] != '{' {
			unsupported("%.40q in a format", format)
		}
		result.WriteString(text(v))
		format = rest
	}
}
