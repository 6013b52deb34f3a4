package table

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

// marks is a set of decimal marks.
type marks uint8

const (
	point marks = 1 << iota
	comma
)

// number is what a cell means with either decimal mark. 1,234 means something with both.
type number struct {
	valid                marks
	withPoint, withComma float64
}

func (n number) isAmbiguous() bool { return n.valid == point|comma && n.withPoint != n.withComma }

func (n number) value(mark marks) float64 {
	if mark == comma {
		return n.withComma
	}
	return n.withPoint
}

// likelyValue prefers the point, and is NaN for a cell that is no number.
func (n number) likelyValue() float64 {
	switch {
	case n.valid&point != 0:
		return n.withPoint
	case n.valid == comma:
		return n.withComma
	}
	return math.NaN()
}

// decimalNames has the marks as data.decimal spells them.
var decimalNames = map[marks]string{point: ".", comma: ","}

func markOf(name string) marks {
	for mark, spelling := range decimalNames {
		if spelling == name {
			return mark
		}
	}
	return 0
}

// Thousands are grouped in threes, or in India in twos before the last three.
var (
	groupedWithPoint = regexp.MustCompile(`^[-+]?[1-9]\d{0,2}(([,' ]\d{3})+|(,\d\d)+,\d{3})(\.\d*)?$`)
	groupedWithComma = regexp.MustCompile(`^[-+]?[1-9]\d{0,2}([.' ]\d{3})+(,\d*)?$`)
	typography       = strings.NewReplacer("\u2212", "-", "\u2013", "-", "\u00a0", " ", "\u202f", " ", "\u2009", " ", "\u2019", "'")
	withoutGroups    = map[marks]*strings.Replacer{
		point: strings.NewReplacer(",", "", "'", "", " ", ""),
		comma: strings.NewReplacer(".", "", "'", "", " ", "", ",", "."),
	}
)

func parseNumber(cell string) number {
	if isPlainlyNoNumber(cell) {
		return number{}
	}
	n := parseBare(cell)
	if n.valid != 0 || !strings.ContainsFunc(cell, unicode.IsDigit) {
		return n
	}
	bare, percent := undress(cell)
	if percent { // shifting the exponent rounds as the plain spelling does
		if n := parseBare(bare + "e-2"); n.valid != 0 {
			return n
		}
	}
	n = parseBare(bare)
	if percent {
		n.withPoint, n.withComma = n.withPoint/100, n.withComma/100
	}
	return n
}

// isPlainlyNoNumber spares ids, words and dates the search for a number in them.
func isPlainlyNoNumber(cell string) bool {
	isDigit := func(i int) bool { return i >= 0 && i < len(cell) && cell[i]-'0' <= 9 }
	for i := range len(cell) {
		c := cell[i]
		lower := c | ('a' - 'A')
		isLetter := lower >= 'a' && lower <= 'z'
		if (isLetter && lower != 'e') || c == ':' || c == '/' || (c == '-' && isDigit(i-1) && isDigit(i+1)) {
			return true
		}
	}
	return false
}

// undress removes what a spreadsheet puts around a number: a currency or percent sign, an accountant's minus, a mark for text.
func undress(cell string) (bare string, percent bool) {
	trim := func(s string) string {
		return strings.TrimFunc(s, func(r rune) bool { return unicode.IsSpace(r) || unicode.In(r, unicode.Sc, unicode.Cf) })
	}
	bare = strings.TrimPrefix(typography.Replace(width.Fold.String(cell)), "'")
	if quoted, ok := strings.CutPrefix(bare, `="`); ok {
		bare = strings.TrimSuffix(quoted, `"`)
	}
	sign := ""
	switch bare = trim(bare); {
	case strings.HasPrefix(bare, "(") && strings.HasSuffix(bare, ")"):
		sign, bare = "-", bare[1:len(bare)-1]
	case strings.HasPrefix(bare, "-"):
		sign, bare = "-", bare[1:]
	case strings.HasSuffix(bare, "-"):
		sign, bare = "-", bare[:len(bare)-1]
	}
	bare, percent = strings.CutSuffix(bare, "%")
	return sign + trim(bare), percent
}

func parseBare(cell string) (n number) {
	points, commas, others := 0, 0, 0
	for i := range len(cell) {
		switch c := cell[i]; {
		case c >= '0' && c <= '9', c == '-', c == '+', c == 'e', c == 'E':
		case c == '.':
			points++
		case c == ',':
			commas++
		case c == '\'', c == ' ':
			others++
		default:
			return n
		}
	}
	try := func(mark marks, text string) float64 {
		value, err := strconv.ParseFloat(text, 64)
		if err == nil || math.IsInf(value, 0) { // too large is still a number, and is refused as one
			n.valid |= mark
		}
		return value
	}
	if points+commas+others == 0 {
		if value := try(point|comma, cell); n.valid != 0 {
			n.withPoint, n.withComma = value, value
		}
		return n
	}
	if commas+others == 0 {
		n.withPoint = try(point, cell)
	} else if groupedWithPoint.MatchString(cell) {
		n.withPoint = try(point, withoutGroups[point].Replace(cell))
	}
	if points+others == 0 {
		n.withComma = try(comma, strings.Replace(cell, ",", ".", 1))
	} else if mayGroup := commas+others > 0 || strings.LastIndexByte(cell, '.') == len(cell)-4; mayGroup && groupedWithComma.MatchString(cell) {
		n.withComma = try(comma, withoutGroups[comma].Replace(cell))
	}
	return n
}

var (
	missingWords = []string{"", "?", "na", "n/a", "nan", "null", "#n/a", "<na>", `\n`}
	// In a column of text these may be categories.
	missingNumbers = []string{"-", "--", "\u2013", "\u2014", ".", "none"}
)

func isAmong(words []string, cell string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return len(word) == len(cell) && strings.EqualFold(word, cell) })
}

// IsGap reports whether a cell stands for no value in a column of numbers.
func IsGap(cell string) bool {
	return isAmong(missingWords, cell) || isAmong(missingNumbers, cell)
}

// profile counts what a column's cells hold.
type profile struct {
	numbers, words int
	// needsPoint and needsComma count the cells that are numbers with only that decimal mark, and needs is those marks.
	needsPoint, needsComma int
	needs                  marks
	ambiguous              bool
	// low and high are the extremes of the numbers.
	low, high float64
}

func (p *profile) add(cell string) { p.addCells(cell, parseNumber(cell), 1) }

// addCells counts equal cells, which mean n.
func (p *profile) addCells(cell string, n number, count int) {
	if n.valid != 0 {
		p.addNumber(n, count)
	} else if !IsGap(cell) {
		p.words += count
	}
}

func (p *profile) addNumber(n number, count int) {
	value := n.likelyValue()
	if p.numbers == 0 {
		p.low, p.high = value, value
	}
	p.low, p.high = min(p.low, value), max(p.high, value)
	p.numbers += count
	p.ambiguous = p.ambiguous || n.isAmbiguous()
	switch n.valid {
	case point:
		p.needs |= point
		p.needsPoint += count
	case comma:
		p.needs |= comma
		p.needsComma += count
	}
}

// isNumeric goes by the majority, so that a stray word is reported and does not turn numbers into categories.
func (p *profile) isNumeric() bool { return p.numbers > 0 && p.numbers >= p.words }

func (p *profile) magnitude() float64 { return max(-p.low, p.high) }

// needsFloat64 reports whether float32 would keep less than 16 bits of the differences between the numbers,
// as of Unix times, or could not hold them since they are so small.
func (p *profile) needsFloat64() bool {
	const spareBits, tiny = 24 - 16, 1e-30
	return p.high > p.low && (p.magnitude() > (p.high-p.low)*(1<<spareBits) || p.magnitude() < tiny)
}
