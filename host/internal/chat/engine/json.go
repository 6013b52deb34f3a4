package engine

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/ardanlabs/jinja"
)

// jsonReader walks text that is known to be valid JSON. encoding/json's maps would lose the order of keys,
// and in Wasm its stream of tokens takes longer than the template does.
type jsonReader struct{ rest string }

func parseJSON(valid string) value { return (&jsonReader{valid}).read(0) }

// peek skips white space and separators, which valid JSON has only where they belong.
func (r *jsonReader) peek() byte {
	for {
		switch first := r.rest[0]; first {
		case ' ', '\t', '\r', '\n', ',', ':':
			r.take(1)
		default:
			return first
		}
	}
}

func (r *jsonReader) take(n int) (taken string) {
	taken, r.rest = r.rest[:n], r.rest[n:]
	return taken
}

func (r *jsonReader) read(depth int) value {
	checkDepth(depth)
	switch r.peek() {
	case '"':
		return jinja.NewString(r.readString())
	case '[':
		var elements []value
		for r.take(1); r.peek() != ']'; {
			elements = append(elements, r.read(depth+1))
		}
		r.take(1)
		return newList(elements)
	case '{':
		dict := jinja.NewDict()
		for r.take(1); r.peek() != '}'; {
			key := r.readString()
			dict.AsDict().Set(key, r.read(depth+1))
		}
		r.take(1)
		return dict
	}
	end := strings.IndexAny(r.rest, " \t\r\n,]}")
	if end < 0 {
		end = len(r.rest)
	}
	return parseScalar(r.take(end))
}

func parseScalar(literal string) value {
	switch {
	case literal == "null":
		return jinja.None()
	case literal == "true", literal == "false":
		return jinja.NewBool(literal == "true")
	case strings.ContainsAny(literal, ".eE"):
		fraction, _ := strconv.ParseFloat(literal, 64) // too large a number is infinite, as in Python
		return jinja.NewFloat(fraction)
	}
	whole, err := strconv.ParseInt(literal, 10, 64)
	if err != nil {
		fail("the integer %.40s has over 64 bits; write it as a string", literal)
	}
	return jinja.NewInt(whole)
}

// readString copies whole stretches between escapes, since a loop over bytes is slow in Wasm.
func (r *jsonReader) readString() string {
	var unescaped strings.Builder
	r.take(1)
	for untilQuote := -1; ; {
		if untilQuote < 0 {
			untilQuote = strings.IndexByte(r.rest, '"')
		}
		plain := strings.IndexByte(r.rest[:untilQuote], '\\')
		if plain < 0 {
			last := r.take(untilQuote + 1)[:untilQuote]
			if unescaped.Len() == 0 {
				return last
			}
			unescaped.WriteString(last)
			return unescaped.String()
		}
		before := len(r.rest)
		unescaped.Grow(untilQuote)
		unescaped.WriteString(r.take(plain))
		unescaped.WriteRune(r.readEscape())
		untilQuote -= before - len(r.rest) // it is negative if that quote was escaped
	}
}

func (r *jsonReader) readEscape() rune {
	if kind := r.take(2)[1]; kind != 'u' {
		return rune("\"\\/\b\f\n\r\t"[strings.IndexByte(`"\/bfnrt`, kind)])
	}
	unit := parseHex(r.take(4))
	if !utf16.IsSurrogate(unit) || !strings.HasPrefix(r.rest, `\u`) {
		return unit
	}
	pair := utf16.DecodeRune(unit, parseHex(r.rest[2:6]))
	if pair != unicode.ReplacementChar {
		r.take(6)
	}
	return pair
}

func parseHex(digits string) rune {
	code, _ := strconv.ParseUint(digits, 16, 16)
	return rune(code)
}

// jsonWriter writes as Python's json.dumps does.
type jsonWriter struct {
	out                  strings.Builder
	isASCII, isIndented  bool
	indent, comma, colon string
	keysOf               func(*jinja.Dict) []string
}

func (w *jsonWriter) write(v value, depth int) {
	checkDepth(depth)
	switch {
	case v.IsNone():
		w.out.WriteString("null")
	case v.IsBool():
		w.out.WriteString(strconv.FormatBool(v.AsBool()))
	case v.IsNumber():
		w.out.WriteString(text(v))
	case v.IsString():
		w.writeString(v.AsString())
	case v.IsList():
		w.writeMembers("[]", v.AsList().Len(), depth, func(i int) { w.write(v.AsList().Get(i), depth+1) })
	case isMapping(v):
		keys := w.keysOf(v.AsDict())
		w.writeMembers("{}", len(keys), depth, func(i int) {
			w.writeString(keys[i])
			w.out.WriteString(w.colon)
			w.write(v.AsDict().Data[keys[i]], depth+1)
		})
	default:
		fail("it writes %s as JSON", typeName(v))
	}
}

func (w *jsonWriter) writeMembers(brackets string, count, depth int, member func(i int)) {
	startLine := func(depth int) {
		if w.isIndented && count > 0 {
			w.out.WriteString("\n" + strings.Repeat(w.indent, depth))
		}
	}
	w.out.WriteByte(brackets[0])
	for i := range count {
		if i > 0 {
			w.out.WriteString(w.comma)
		}
		startLine(depth + 1)
		member(i)
	}
	startLine(depth)
	w.out.WriteByte(brackets[1])
}

func (w *jsonWriter) writeString(s string) {
	w.out.WriteByte('"')
	for _, r := range s {
		switch {
		case r == '"', r == '\\':
			w.out.WriteString(`\` + string(r))
		case r == '\b', r == '\f', r == '\n', r == '\r', r == '\t':
			w.out.WriteString(strconv.QuoteRune(r)[1:3])
		case r < ' ', w.isASCII && r > '~':
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&w.out, `\u%04x`, unit)
			}
		default:
			w.out.WriteRune(r)
		}
	}
	w.out.WriteByte('"')
}
