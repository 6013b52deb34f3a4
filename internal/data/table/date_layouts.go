package table

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The values of data.date_order.
const (
	dayFirst   = "dmy"
	monthFirst = "mdy"
	yearFirst  = "ymd"
)

var dateOrders = []string{dayFirst, monthFirst, yearFirst}

var (
	// plainDays can be read in only one way.
	plainDays = []string{
		"2006-1-2", "2006/1/2", "2006.1.2", "2006-Jan-2",
		"2 Jan 2006", "2 January 2006", "2-Jan-2006", "2-Jan-06", "2/Jan/2006", "2Jan2006",
		"2 Jan 06", "2 Jan, 2006", "2 January, 2006", "2-January-2006",
		"Jan 2, 2006", "January 2, 2006", "Jan 2 2006", "January 2 2006", "Jan-2-2006",
		"Mon, 2 Jan 2006", "Mon, Jan 2, 2006", "Mon Jan 2 2006", "Monday, 2 January 2006", "Monday, January 2, 2006",
	}
	// orderedDays need data.date_order, or a day past the 12th. Dots need two digits beside a short year, or 1.2.10 would be a date.
	orderedDays = map[string][]string{
		dayFirst:   {"2/1/2006", "2-1-2006", "2.1.2006", "2/1/06", "02-01-06", "02.01.06"},
		monthFirst: {"1/2/2006", "1-2-2006", "1.2.2006", "1/2/06", "01-02-06", "01.02.06"},
		yearFirst:  {"06/01/02", "06-01-02", "06.01.02"},
	}
	// wholeLayouts are followed by no time.
	wholeLayouts = []string{
		"2006-01", "2006/01", "01/2006", "Jan 2006", "January 2006", "Jan-2006",
		time.ANSIC, time.UnixDate, time.RubyDate,
		"20060102T150405", "20060102T150405Z0700", // ISO 8601's basic format
		"2-Jan-06 3.04.05 PM", "2-Jan-2006 3.04.05 PM", // Oracle
		"2Jan2006:15:04:05",         // SAS
		"2/Jan/2006:15:04:05 Z0700", // web servers' logs
		"2006:01:02 15:04:05",       // Exif
	}
	// clocks take a fraction after the seconds without saying so. Browsers and Java write a narrow space before PM.
	clocks = []string{
		"15:04:05", "15:04", "3:04:05 PM", "3:04 PM", "3:04:05PM", "3:04PM", "3:04:05 pm", "3:04 pm", "3:04:05pm", "3:04pm",
		"3:04:05\u202fPM", "3:04\u202fPM",
	}
	// MST is last, since it also takes an offset, and ignores it.
	zones = []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " Z07", " Z0700 MST", " MST"}
)

// layoutsOf returns each of the days alone, and with any time after it.
func layoutsOf(days []string) (layouts []string) {
	for _, day := range days {
		layouts = append(layouts, day)
		for _, clock := range clocks {
			layouts = append(layouts, day+" "+clock, day+", "+clock)
		}
		for _, clock := range clocks[:2] {
			for _, zone := range zones {
				layouts = append(layouts, day+"T"+clock+zone, day+" "+clock+zone)
			}
		}
	}
	return layouts
}

// dateParser reads cells in one order of day, month and year. A column keeps to a few layouts, so those are tried first.
type dateParser struct {
	plain, ordered []string
	// seen has the layouts that cells have had, and usedOrder says that one of them depends on the order.
	seen      []string
	usedOrder bool
}

func newDateParser(kind Kind, order string) *dateParser {
	if kind == Time {
		return &dateParser{plain: clocks}
	}
	// The first is the one that the time package reads fastest.
	plain := slices.Concat([]string{time.RFC3339}, layoutsOf(plainDays), wholeLayouts)
	return &dateParser{plain: plain, ordered: layoutsOf(orderedDays[order])}
}

// parse returns the seconds since 1970, or since midnight for a time of day. A date without a zone is taken as UTC.
func (p *dateParser) parse(cell string) (seconds float64, ok bool) {
	if len(p.seen) > 0 && p.seen[0] == isoWithoutZone(cell) {
		seconds, ok = parseISO(cell)
		if ok {
			return seconds, true
		}
	}
	if !mayBeDate(cell) {
		return 0, false
	}
	if _, seconds, ok := parseWithAny(p.seen, cell); ok {
		return seconds, true
	}
	layout, seconds, ok := parseWithAny(p.plain, cell)
	if !ok {
		layout, seconds, ok = parseWithAny(p.ordered, cell)
		p.usedOrder = p.usedOrder || ok
	}
	if ok {
		p.seen = append(p.seen, layout)
	}
	return seconds, ok
}

// isoWithoutZone returns the layout of a cell that starts as 2021-03-04 10:11:12 does, with a space or a T, or else nothing.
func isoWithoutZone(cell string) string {
	switch {
	case len(cell) < len(time.DateTime):
		return ""
	case cell[len(time.DateOnly)] == ' ':
		return "2006-1-2 15:04:05"
	case cell[len(time.DateOnly)] == 'T':
		return "2006-1-2T15:04:05"
	}
	return ""
}

// parseISO rewrites such a cell in RFC 3339, which the time package reads several times faster than any other layout.
func parseISO(cell string) (seconds float64, ok bool) {
	var buffer [40]byte
	text := append(buffer[:0], cell...)
	text = append(text, 'Z')
	text[len(time.DateOnly)] = 'T'
	var parsed time.Time
	err := parsed.UnmarshalText(text)
	return float64(parsed.Unix()) + float64(parsed.Nanosecond())/1e9, err == nil
}

func parseWithAny(layouts []string, cell string) (layout string, seconds float64, ok bool) {
	for _, layout := range layouts {
		parsed, err := time.ParseInLocation(layout, cell, time.UTC)
		if err != nil {
			continue
		}
		whole := parsed.Unix()
		if slices.Contains(clocks, layout) {
			whole = int64(parsed.Sub(parsed.Truncate(24*time.Hour)) / time.Second)
		}
		return layout, float64(whole) + float64(parsed.Nanosecond())/1e9, true
	}
	return "", 0, false
}

// mayBeDate spares most other texts the search through all layouts.
func mayBeDate(cell string) bool {
	const shortest, longest = 4, 64
	if len(cell) < shortest || len(cell) > longest || !strings.ContainsAny(cell, "0123456789") {
		return false
	}
	const firstLetters = "jan feb mar apr may jun jul aug sep oct nov dec mon tue wed thu fri sat sun"
	return cell[0] <= '9' || strings.Contains(firstLetters, strings.ToLower(cell[:3]))
}

var twoYears = regexp.MustCompile(`^\d\d(\d\d)[-/](\d\d)$`)

// isSeason reports whether a cell is a year and the next, such as 2010-11. Up to 2011-12, that looks like a month.
func isSeason(cell string) bool {
	years := twoYears.FindStringSubmatch(cell)
	if years == nil {
		return false
	}
	first, _ := strconv.Atoi(years[1])
	second, _ := strconv.Atoi(years[2])
	return second == (first+1)%100
}
