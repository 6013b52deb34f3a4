package tokenizer

// A tokenizer's regular expressions are written for Oniguruma, and run here on regexp2, which follows .NET. The two agree on
// groups, alternatives and most repetitions, but not on classes, anchors or case. So the translation spells out every class as
// ranges of code points, and refuses the syntax that it does not know to mean the same.

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/trainhost/trainhost/internal/tokenizer/chars"
)

const maxGroupDepth = 32

var (
	repetition  = regexp.MustCompile(`^(?:[*+?]|\{(?:\d{1,4}(?:,\d{0,4})?|,\d{1,4})\})`)
	groupStart  = regexp.MustCompile(`^\((?:\?(?:[:=!>]|<[=!]|i:))?`)
	codePoint   = regexp.MustCompile(`^(?:x\{([[:xdigit:]]{1,6})\}|x([0-7][[:xdigit:]])|u([[:xdigit:]]{4}))`)
	propertyRef = regexp.MustCompile(`^([pP])\{(\^?)(\w{1,40})\}`)
	// severalLetters are what single characters such as ß and ﬁ match when case is ignored.
	severalLetters = regexp.MustCompile(`^(?i:s[st]|f[fil])`)

	anchors = [][2]string{
		{`^`, `(?:\A|(?<=\n)(?!\z))`}, {`$`, `(?=\n|\z)`}, {`\A`, `\A`}, {`\z`, `\z`}, {`\Z`, `(?=\n?\z)`},
	}
	controls = map[rune]rune{'t': '\t', 'n': '\n', 'r': '\r', 'f': '\f', 'v': '\v', 'a': '\a', 'e': 0x1b}
)

type translator struct {
	rest string
	// ranges counts those of the classes so far.
	ranges int
}

func translateRegex(source string) (string, error) {
	if len(source) > maxPatternLength {
		return "", fmt.Errorf("it is longer than the limit of %d bytes", maxPatternLength)
	}
	rest, anyCase := strings.CutPrefix(source, "(?i)")
	t := translator{rest: rest}
	translated, err := t.alternatives(anyCase, 0)
	if err == nil && t.rest != "" {
		err = errors.New("a ) closes no group")
	}
	return translated, err
}

func (t *translator) take(prefix string) bool {
	rest, ok := strings.CutPrefix(t.rest, prefix)
	t.rest = rest
	return ok
}

func (t *translator) takeMatch(re *regexp.Regexp) []string {
	match := re.FindStringSubmatch(t.rest)
	if match != nil {
		t.take(match[0])
	}
	return match
}

func (t *translator) takeRune() rune {
	r, size := utf8.DecodeRuneInString(t.rest)
	t.rest = t.rest[size:]
	return r
}

// alternatives translates up to the end of the expression or of its group.
func (t *translator) alternatives(anyCase bool, depth int) (string, error) {
	var out strings.Builder
	for t.rest != "" && t.rest[0] != ')' {
		if t.take("|") {
			out.WriteByte('|')
			continue
		}
		atom, err := t.atom(anyCase, depth)
		if err != nil {
			return "", err
		}
		out.WriteString(t.repeated(atom))
	}
	return out.String(), nil
}

// repeated adds the repetition that follows an atom. What it leaves of one, such as the + of {1,3}+, is then refused as an atom.
func (t *translator) repeated(atom string) string {
	match := t.takeMatch(repetition)
	if match == nil {
		return atom
	}
	times := strings.Replace(match[0], "{,", "{0,", 1)
	switch counted := times[0] == '{'; {
	case !counted && t.take("+"):
		return "(?>" + atom + times + ")"
	case (!counted || strings.Contains(times, ",")) && t.take("?"):
		return atom + times + "?"
	}
	return atom + times
}

func (t *translator) atom(anyCase bool, depth int) (string, error) {
	if start := t.takeMatch(groupStart); start != nil {
		return t.group(start[0], anyCase, depth)
	}
	for _, anchor := range anchors {
		if t.take(anchor[0]) {
			return anchor[1], nil
		}
	}
	if strings.ContainsRune("*+?{", rune(t.rest[0])) || anyCase && severalLetters.MatchString(t.rest) {
		return "", notImplemented("the syntax at %.12q", t.rest)
	}
	var set *chars.Set
	var err error
	switch {
	case t.take("."):
		set = oneCharacter('\n').Complement()
	case t.take("["):
		set, err = t.class(anyCase)
	default:
		set, err = t.member(chars.RegexWord)
		if err == nil && anyCase {
			set, err = withOtherCases(set)
		}
	}
	if err != nil {
		return "", err
	}
	return t.spell(set)
}

func (t *translator) group(start string, anyCase bool, depth int) (string, error) {
	if depth == maxGroupDepth {
		return "", fmt.Errorf("its groups are nested deeper than the limit of %d", maxGroupDepth)
	}
	inner, err := t.alternatives(anyCase || start == "(?i:", depth+1)
	if err != nil {
		return "", err
	}
	if !t.take(")") {
		return "", errors.New("a group is not closed")
	}
	if start == "(" || start == "(?i:" {
		start = "(?:"
	}
	return start + inner + ")", nil
}

// class reads what follows a [.
func (t *translator) class(anyCase bool) (*chars.Set, error) {
	negated := t.take("^")
	var ranges []chars.Range
	for ranges == nil || !t.take("]") {
		if t.rest == "" {
			return nil, errors.New("a class is not closed")
		}
		if t.rest[0] == '[' || strings.HasPrefix(t.rest, "&&") {
			return nil, notImplemented("the syntax at %.12q", t.rest)
		}
		members, err := t.memberOrRange()
		if err != nil {
			return nil, err
		}
		ranges = append(ranges, members...)
		if err := t.count(len(members)); err != nil {
			return nil, err
		}
	}
	set := chars.NewSet(ranges...)
	if anyCase {
		folded, err := withOtherCases(set)
		if err != nil || negated {
			return nil, notImplemented("ignoring case in a negated class or beyond ASCII")
		}
		set = folded
	}
	if negated {
		return set.Complement(), nil
	}
	return set, nil
}

func (t *translator) memberOrRange() ([]chars.Range, error) {
	low, err := t.member(chars.RegexWordInClass)
	if err != nil {
		return nil, err
	}
	if strings.HasPrefix(t.rest, "-]") || !t.take("-") {
		return low.Ranges, nil
	}
	high, err := t.member(chars.RegexWordInClass)
	if err != nil {
		return nil, err
	}
	if !isOneCharacter(low) || !isOneCharacter(high) || low.Ranges[0].Low > high.Ranges[0].Low {
		return nil, errors.New("a range in a class does not lead from one character to a later one")
	}
	return []chars.Range{{Low: low.Ranges[0].Low, High: high.Ranges[0].Low}}, nil
}

// member reads a character or an escape. word is the meaning of \w.
func (t *translator) member(word func() *chars.Set) (*chars.Set, error) {
	at := t.rest
	if !t.take(`\`) {
		return oneCharacter(t.takeRune()), nil
	}
	if match := t.takeMatch(codePoint); match != nil {
		code, err := strconv.ParseInt(match[1]+match[2]+match[3], 16, 32)
		if err != nil || !utf8.ValidRune(rune(code)) {
			return nil, fmt.Errorf(`\%s is not a character`, match[0])
		}
		return oneCharacter(rune(code)), nil
	}
	if match := t.takeMatch(propertyRef); match != nil {
		set := chars.Property(match[3])
		if set == nil {
			return nil, notImplemented("the property %q", match[3])
		}
		return complementIf((match[1] == "P") != (match[2] == "^"), set), nil
	}
	r := t.takeRune()
	switch {
	case r == 's' || r == 'S':
		return complementIf(r == 'S', chars.Space()), nil
	case r == 'd' || r == 'D':
		return complementIf(r == 'D', chars.Property("Nd")), nil
	case r == 'w' || r == 'W':
		return complementIf(r == 'W', word()), nil
	case controls[r] != 0:
		return oneCharacter(controls[r]), nil
	case at == `\` || r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r)):
		return nil, notImplemented("the escape at %.12q", at)
	}
	return oneCharacter(r), nil
}

func oneCharacter(r rune) *chars.Set { return chars.NewSet(chars.Range{Low: r, High: r}) }

func isOneCharacter(set *chars.Set) bool {
	return len(set.Ranges) == 1 && set.Ranges[0].Low == set.Ranges[0].High
}

func complementIf(negated bool, set *chars.Set) *chars.Set {
	if negated {
		return set.Complement()
	}
	return set
}

func withOtherCases(set *chars.Set) (*chars.Set, error) {
	ranges := slices.Clone(set.Ranges)
	for _, members := range set.Ranges {
		if members.High >= utf8.RuneSelf {
			return nil, notImplemented("ignoring case beyond ASCII")
		}
		for r := members.Low; r <= members.High; r++ {
			for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
				ranges = append(ranges, chars.Range{Low: other, High: other})
			}
		}
	}
	return chars.NewSet(ranges...), nil
}

func (t *translator) count(ranges int) error {
	t.ranges += ranges
	if t.ranges > maxPatternRanges {
		return fmt.Errorf("its classes have more than the limit of %d ranges of characters", maxPatternRanges)
	}
	return nil
}

// spell writes a set as a class for regexp2.
func (t *translator) spell(set *chars.Set) (string, error) {
	if len(set.Ranges) == 0 {
		return "(?!)", nil
	}
	var class strings.Builder
	for _, r := range set.Ranges {
		fmt.Fprintf(&class, `\x{%x}-\x{%x}`, r.Low, r.High)
	}
	return "[" + class.String() + "]", t.count(len(set.Ranges))
}
