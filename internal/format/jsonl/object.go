package jsonl

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// parser takes one line apart.
type parser struct {
	text string
	at   int
}

var errUnfinished = errors.New("the line ends too early")

// peek skips blanks, and returns the next byte, or 0 at the end.
func (p *parser) peek() byte {
	for ; p.at < len(p.text); p.at++ {
		c := p.text[p.at]
		if c != ' ' && c != '\t' && c != '\r' && c != '\n' {
			return c
		}
	}
	return 0
}

// skip passes c if it comes next.
func (p *parser) skip(c byte) bool {
	if p.peek() != c {
		return false
	}
	p.at++
	return true
}

// expected returns the error for what comes next.
func (p *parser) expected(what string) error {
	if p.at >= len(p.text) {
		return errUnfinished
	}
	return fmt.Errorf("%s belongs at character %d, where it has %.20q",
		what, utf8.RuneCountInString(p.text[:p.at])+1, strings.TrimSpace(p.text[p.at:]))
}

// object appends the fields of the object that the line is.
func (p *parser) object(fields []Field) ([]Field, error) {
	if !p.skip('{') {
		return nil, p.expected("a {")
	}
	for !p.skip('}') {
		if len(fields) > 0 && !p.skip(',') {
			return nil, p.expected("a comma or a }")
		}
		field, err := p.field()
		if err != nil {
			return nil, err
		}
		fields = append(fields, field)
	}
	p.peek()
	if p.at < len(p.text) {
		return nil, p.expected("the end of the line")
	}
	return fields, nil
}

func (p *parser) field() (field Field, err error) {
	if p.peek() != '"' {
		return field, p.expected("a key in double quotes")
	}
	if field.Key, err = p.string(); err != nil {
		return field, err
	}
	if !p.skip(':') {
		return field, p.expected("a colon")
	}
	switch p.peek() {
	case '"':
		field.Kind = String
		field.Value, err = p.string()
	case '{', '[':
		field.Kind = Nested
		field.Value, err = p.nested()
	default:
		field.Value, field.Kind, err = p.word()
	}
	return field, err
}

// quoted passes a string, and returns it with its quotes.
func (p *parser) quoted() (quoted string, hasEscapes bool, err error) {
	start := p.at
	for at := start + 1; at < len(p.text); at++ {
		switch p.text[at] {
		case '\\':
			hasEscapes = true
			at++
		case '"':
			p.at = at + 1
			return p.text[start:p.at], hasEscapes, nil
		}
	}
	return "", false, errUnfinished
}

func (p *parser) string() (string, error) {
	start := p.at
	quoted, hasEscapes, err := p.quoted()
	if err != nil {
		return "", err
	}
	if !hasEscapes {
		return quoted[1 : len(quoted)-1], nil
	}
	var content string
	if json.Unmarshal([]byte(quoted), &content) != nil {
		p.at = start
		return "", p.expected("a string with valid escapes")
	}
	return content, nil
}

// nested passes a list or an object, of any depth. It only counts the brackets.
func (p *parser) nested() (string, error) {
	start, depth := p.at, 0
	for p.at < len(p.text) {
		switch p.text[p.at] {
		case '"':
			if _, _, err := p.quoted(); err != nil {
				return "", err
			}
			continue
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		}
		p.at++
		if depth == 0 {
			return p.text[start:p.at], nil
		}
	}
	return "", errUnfinished
}

// word passes a value that is neither quoted nor nested.
func (p *parser) word() (string, Kind, error) {
	end := p.at
	for end < len(p.text) && p.text[end] > ' ' && p.text[end] != ',' && p.text[end] != '}' {
		end++
	}
	word, kind := p.text[p.at:end], Number
	switch {
	case end == len(p.text):
		return "", kind, errUnfinished
	case isNumber(word), word == "NaN", word == "Infinity", word == "-Infinity":
	case word == "null":
		kind = Null
	case word == "true", word == "false":
		kind = Bool
	default:
		return "", kind, p.expected("a value")
	}
	p.at = end
	return word, kind, nil
}

func isNumber(word string) bool {
	rest, ok := cutDigits(strings.TrimPrefix(word, "-"))
	if ok && strings.HasPrefix(rest, ".") {
		rest, ok = cutDigits(rest[1:])
	}
	if ok && rest != "" && (rest[0] == 'e' || rest[0] == 'E') {
		rest = rest[1:]
		if strings.HasPrefix(rest, "+") || strings.HasPrefix(rest, "-") {
			rest = rest[1:]
		}
		rest, ok = cutDigits(rest)
	}
	return ok && rest == ""
}

// cutDigits reports whether text starts with a digit, and returns what follows the last of them.
func cutDigits(text string) (rest string, found bool) {
	count := 0
	for count < len(text) && text[count] >= '0' && text[count] <= '9' {
		count++
	}
	return text[count:], count > 0
}
