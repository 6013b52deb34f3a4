package wattest

import (
	"encoding/hex"
	"regexp"
	"strconv"
	"strings"
)

// A node is a list, or else an atom: a word or a quoted string.
type node struct {
	atom  string
	items []node
}

// list is a cursor over the items of a node.
type list struct {
	a     *assembler
	items []node
}

var token = regexp.MustCompile(`(?s);;[^\n]*|\(;.*?;\)|[()]|"(?:[^"\\]|\\.)*"|[^\s()]+`)

func (a *assembler) parse(text string) *list {
	open := [][]node{nil}
	for _, word := range token.FindAllString(text, -1) {
		top := len(open) - 1
		switch {
		case strings.HasPrefix(word, ";;"), strings.HasPrefix(word, "(;"):
		case word == "(":
			open = append(open, nil)
		case word != ")":
			open[top] = append(open[top], node{atom: word})
		case top == 0:
			a.failf("a ) closes nothing")
		default:
			open = append(open[:top-1], append(open[top-1], node{items: open[top]}))
		}
	}
	if len(open) > 1 {
		a.failf("a ( is not closed")
	}
	return &list{a, open[0]}
}

func (l *list) more() bool { return len(l.items) > 0 }

// peek returns the next item if it is an atom.
func (l *list) peek() string {
	if !l.more() {
		return ""
	}
	return l.items[0].atom
}

func (l *list) atom() string {
	atom := l.peek()
	if atom == "" {
		l.a.failf("expected a word, found %v", l.items)
	}
	l.items = l.items[1:]
	return atom
}

// prefixed takes the next item if it is an atom that starts with prefix.
func (l *list) prefixed(prefix string) string {
	if !strings.HasPrefix(l.peek(), prefix) {
		return ""
	}
	return l.atom()
}

func (l *list) id() string { return l.prefixed("$") }

func (l *list) atIndex() bool { return l.peek() != "" && strings.Contains("$0123456789", l.peek()[:1]) }

// list takes the next item, which must be a list.
func (l *list) list() *list {
	if !l.more() || l.peek() != "" {
		l.a.failf("expected a list, found %q", l.peek())
	}
	inner := &list{l.a, l.items[0].items}
	l.items = l.items[1:]
	return inner
}

// clause takes the next item if it is a list that starts with keyword, and returns the rest of that list.
func (l *list) clause(keyword string) *list {
	if !l.more() || len(l.items[0].items) == 0 || l.items[0].items[0].atom != keyword {
		return nil
	}
	inner := l.list()
	inner.atom()
	return inner
}

func (l *list) done() {
	if l.more() {
		l.a.failf("unexpected %v", l.items)
	}
}

var escape = regexp.MustCompile(`\\([0-9a-fA-F]{2}|.)`)

func (l *list) text() []byte {
	quoted := l.prefixed(`"`)
	if len(quoted) < 2 {
		l.a.failf("expected a string, found %v", l.items)
	}
	return escape.ReplaceAllFunc([]byte(quoted[1:len(quoted)-1]), func(sequence []byte) []byte {
		if value, err := hex.DecodeString(string(sequence[1:])); err == nil {
			return value
		}
		i := strings.IndexByte(`nrt"'\`, sequence[1])
		if i < 0 {
			l.a.failf("unknown escape %s", sequence)
		}
		return []byte{"\n\r\t\"'\\"[i]}
	})
}

// texts joins the strings up to the end of the list.
func (l *list) texts() (joined []byte) {
	for l.more() {
		joined = append(joined, l.text()...)
	}
	return joined
}

// integer reads a signed or an unsigned number that fits in bits.
func (a *assembler) integer(word string, bits int) int64 {
	base := 10
	if strings.Contains(word, "0x") {
		base = 0
	}
	word = strings.ReplaceAll(word, "_", "")
	if value, err := strconv.ParseInt(word, base, bits); err == nil {
		return value
	}
	value, err := strconv.ParseUint(word, base, bits)
	if err != nil {
		a.failf("%v", err)
	}
	return int64(value) << (64 - bits) >> (64 - bits)
}

func (a *assembler) unsigned(word string) int { return int(uint32(a.integer(word, 32))) }

func (l *list) float(bits int) float64 {
	value, err := strconv.ParseFloat(strings.ReplaceAll(l.atom(), "_", ""), bits)
	if err != nil {
		l.a.failf("%v", err)
	}
	return value
}
