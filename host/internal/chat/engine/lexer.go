package engine

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

type tokenKind int

const (
	tokenEOF tokenKind = iota
	// tokenText is what lies between tags, after white space control.
	tokenText
	tokenOutput    // {{
	tokenStatement // {%
	tokenEnd       // }} or %}
	tokenName
	tokenNumber
	// tokenString has its escapes resolved.
	tokenString
	tokenSymbol
)

type token struct {
	kind tokenKind
	text string
	line int
}

var (
	tagStart = regexp.MustCompile(`\{[{%#][-+]?`)
	rawStart = regexp.MustCompile(`^\s*raw\s*(?:-%\}\s*|%\})`)
	rawEnd   = regexp.MustCompile(`\{%([-+]?)\s*endraw\s*([-+]?)%\}`)
	number   = regexp.MustCompile(`^\d+(?:_\d+)*(?:\.\d+(?:_\d+)*)?(?:[eE][-+]?\d+)?`)
	symbols  = strings.Fields("** // == != <= >= + - * / % ~ [ ] ( ) { } < > = . : | ,")
)

// lexer follows Jinja's with trim_blocks and lstrip_blocks, which transformers sets.
type lexer struct {
	rest   string
	line   int
	tokens []token
	// atLineStart says that rest starts a line.
	atLineStart bool
}

func lex(source string) []token {
	source = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source)
	l := lexer{rest: strings.TrimSuffix(source, "\n"), line: 1, atLineStart: true}
	for {
		at := tagStart.FindStringIndex(l.rest)
		if at == nil {
			break
		}
		opener, sign := l.rest[at[0]:at[0]+2], l.rest[at[0]+2:at[1]]
		l.textBefore(at[0], sign, opener != "{{")
		l.skip(at[1] - at[0])
		switch {
		case opener == "{#":
			l.comment()
		case opener == "{{":
			l.tag(tokenOutput, "}}")
		case rawStart.MatchString(l.rest):
			l.raw()
		default:
			l.tag(tokenStatement, "%}")
		}
	}
	l.textBefore(len(l.rest), "", false)
	l.emit(tokenEOF, "")
	return l.tokens
}

func (l *lexer) emit(kind tokenKind, text string) {
	l.tokens = append(l.tokens, token{kind, text, l.line})
}

func (l *lexer) skip(n int) {
	if n > 0 {
		l.line += strings.Count(l.rest[:n], "\n")
		l.atLineStart = l.rest[n-1] == '\n'
		l.rest = l.rest[n:]
	}
}

func (l *lexer) skipSpace() { l.skip(len(l.rest) - len(strings.TrimLeftFunc(l.rest, isSpace))) }

// textBefore takes n bytes of text, which a tag with that sign follows.
func (l *lexer) textBefore(n int, sign string, isBlock bool) {
	text := l.rest[:n]
	lastLine := strings.LastIndexByte(text, '\n') + 1
	isIndentation := (lastLine > 0 || l.atLineStart) && strings.TrimLeftFunc(text[lastLine:], isSpace) == ""
	switch {
	case sign == "-":
		text = strings.TrimRightFunc(text, isSpace)
	case sign == "" && isBlock && isIndentation:
		text = text[:lastLine]
	}
	if text != "" {
		l.emit(tokenText, text)
	}
	l.skip(n)
}

// trimAfter drops what a tag that ends with that sign takes from the text after it.
func (l *lexer) trimAfter(sign string, isBlock bool) {
	switch {
	case sign == "-":
		l.skipSpace()
	case sign != "+" && isBlock && strings.HasPrefix(l.rest, "\n"):
		l.skip(1)
	}
}

func (l *lexer) comment() {
	end := strings.Index(l.rest, "#}")
	if end < 0 {
		fail("line %d: a comment is never closed", l.line)
	}
	sign := l.rest[max(end-1, 0):end]
	l.skip(end + len("#}"))
	l.trimAfter(sign, true)
}

func (l *lexer) raw() {
	l.skip(len(rawStart.FindString(l.rest)))
	at := rawEnd.FindStringSubmatchIndex(l.rest)
	if at == nil {
		fail("line %d: a raw block is never closed", l.line)
	}
	before, after := l.rest[at[2]:at[3]], l.rest[at[4]:at[5]]
	l.textBefore(at[0], before, true)
	l.skip(at[1] - at[0])
	l.trimAfter(after, true)
}

func (l *lexer) tag(kind tokenKind, closer string) {
	l.emit(kind, "")
	openBraces := 0 // within them, "}}" closes two dictionaries
	for {
		l.skipSpace()
		if l.rest == "" {
			fail("line %d: a tag is never closed", l.line)
		}
		sign := ""
		if l.rest[0] == '-' || (l.rest[0] == '+' && kind == tokenStatement) {
			sign = l.rest[:1]
		}
		if openBraces == 0 && strings.HasPrefix(l.rest[len(sign):], closer) {
			l.emit(tokenEnd, closer)
			l.skip(len(sign) + len(closer))
			l.trimAfter(sign, kind == tokenStatement)
			return
		}
		switch l.rest[0] {
		case '{':
			openBraces++
		case '}':
			openBraces--
		}
		l.word()
	}
}

func isDigit(r rune) bool { return r >= '0' && r <= '9' }

func isNamePart(r rune) bool {
	return r == '_' || isDigit(r) || (r >= 'a' && r <= 'z') || (r >= 'A' && r <= 'Z')
}

// word takes one token within a tag.
func (l *lexer) word() {
	take := func(kind tokenKind, text string) {
		l.emit(kind, text)
		l.skip(len(text))
	}
	prefix := func(belongs func(rune) bool) string {
		return l.rest[:len(l.rest)-len(strings.TrimLeftFunc(l.rest, belongs))]
	}
	first, _ := utf8.DecodeRuneInString(l.rest)
	switch previous := l.tokens[len(l.tokens)-1]; {
	case isDigit(first) && previous.kind == tokenSymbol && previous.text == ".": // x.0.1 has no fraction
		take(tokenNumber, prefix(isDigit))
	case isDigit(first):
		take(tokenNumber, number.FindString(l.rest))
	case isNamePart(first):
		take(tokenName, prefix(isNamePart))
	case first == '\'', first == '"':
		l.stringLiteral()
	default:
		for _, symbol := range symbols {
			if strings.HasPrefix(l.rest, symbol) {
				take(tokenSymbol, symbol)
				return
			}
		}
		fail("line %d: unexpected character %q", l.line, first)
	}
}

func (l *lexer) stringLiteral() {
	for end := 1; end < len(l.rest); end++ {
		switch l.rest[end] {
		case '\\':
			end++
		case l.rest[0]:
			l.emit(tokenString, l.unescape(l.rest[1:end]))
			l.skip(end + 1)
			return
		}
	}
	fail("line %d: a string is never closed", l.line)
}

var octalEscape = regexp.MustCompile(`^[0-7]{1,3}`)

// unescape resolves Python's escapes. One that Python does not know keeps its backslash.
func (l *lexer) unescape(literal string) string {
	var text strings.Builder
	for {
		before, after, found := strings.Cut(literal, `\`)
		text.WriteString(before)
		if !found {
			return text.String()
		}
		literal = after[1:]
		switch kind := after[0]; {
		case kind == '\n':
		case kind == '\'', kind == '"':
			text.WriteByte(kind)
		case kind >= '0' && kind <= '7':
			digits := octalEscape.FindString(after)
			code, _ := strconv.ParseInt(digits, 8, 32)
			text.WriteRune(rune(code))
			literal = after[len(digits):]
		case strings.IndexByte(`\abfnrtvxuUN`, kind) >= 0 || kind >= utf8.RuneSelf:
			escape := `\` + after[:min(len(after), len("U00000000"))]
			r, _, tail, err := strconv.UnquoteChar(escape, 0)
			if err != nil {
				fail("line %d: the escape in %q is wrong or not implemented", l.line, escape)
			}
			text.WriteRune(r)
			literal = after[len(escape)-len(tail)-1:]
		default:
			text.WriteString(`\` + after[:1])
		}
	}
}
