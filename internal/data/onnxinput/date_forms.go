package onnxinput

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// ONNX can test a string against a regular expression, but cannot take a group out of it. So a date is read one bit at a time.
// Each bit of each of its numbers has an expression that matches the whole date, with that number narrowed to the spellings
// in which the bit is set. For the lowest bit of a minute, the minute is 01|03|05 and so on. A sum of the matches gives the numbers.

// slot is one of the small numbers that a date is written with. One that a date leaves out is 0.
type slot int

const (
	noSlot slot = iota
	century
	year
	yearOffset // is added to the year
	month      // counted from 0
	day        // counted from 0
	hour
	afternoon
	minute
	second
	zoneHour
	zoneMinute
	zoneIsWest
	firstDecimal // the slots of a second's further decimals follow
)

// decimals is how many of a second's are read. A float64 holds no more of a date.
const decimals = 6

// bit is the one with that value in a slot.
type bit struct {
	slot  slot
	value int
}

// form is a way to write a date or a part of one. It returns the expression for the texts in which a bit is set.
// If it cannot set that bit, it returns the expression for all its texts, and false.
type form func(bit) (pattern string, canSet bool)

func fixed(pattern string) form {
	return func(bit) (string, bool) { return pattern, false }
}

func sequence(parts ...form) form {
	return func(b bit) (_ string, canSet bool) {
		var whole strings.Builder
		for _, part := range parts {
			pattern, partCanSet := part(b)
			whole.WriteString(pattern)
			canSet = canSet || partCanSet
		}
		return whole.String(), canSet
	}
}

// either takes forms that give the same numbers for any text that several of them match.
func either(forms ...form) form {
	return func(b bit) (string, bool) {
		var all, setting []string
		for _, f := range forms {
			pattern, canSet := f(b)
			all = append(all, pattern)
			if canSet {
				setting = append(setting, pattern)
			}
		}
		if setting != nil {
			return anyOf(setting), true
		}
		return anyOf(all), false
	}
}

func optional(parts ...form) form { return either(sequence(parts...), fixed("")) }

func anyOf(patterns []string) string { return "(?:" + strings.Join(patterns, "|") + ")" }

// spelled is a slot's values from 0 up to count. all matches the same texts as their spellings together, but is shorter.
func spelled(s slot, count int, all string, spell func(value int) string) form {
	return func(b bit) (string, bool) {
		if b.slot != s {
			return all, false
		}
		var setting []string
		for value := range count {
			if value&b.value != 0 {
				setting = append(setting, spell(value))
			}
		}
		if setting == nil {
			return all, false
		}
		return anyOf(setting), true
	}
}

// padded is a slot that is written with two digits, as its value plus first.
func padded(s slot, first, last int, all string) form {
	return spelled(s, last-first+1, all, func(value int) string { return fmt.Sprintf("%02d", first+value) })
}

// unpadded may lack a leading zero.
func unpadded(s slot, first, last int, all string) form {
	return spelled(s, last-first+1, all, func(value int) string { return withOptionalZero(first + value) })
}

func withOptionalZero(number int) string {
	if number < 10 {
		return "0?" + strconv.Itoa(number)
	}
	return strconv.Itoa(number)
}

// mark is a slot that one of two texts sets to 0 or 1.
func mark(s slot, unset, set string) form {
	return spelled(s, 2, anyOf([]string{unset, set}), func(int) string { return set })
}

// monthNames takes the layout of one, January or Jan.
func monthNames(layout string) form {
	names := make([]string, 12)
	for i := range names {
		names[i] = time.Date(0, time.Month(i+1), 1, 0, 0, 0, 0, time.UTC).Format(layout)
	}
	return sequence(fixed("(?i:"), spelled(month, len(names), anyOf(names), func(i int) string { return names[i] }), fixed(")"))
}

// implied is a slot's value that is not written.
func implied(s slot, value int) form {
	return func(b bit) (string, bool) { return "", b.slot == s && value&b.value != 0 }
}

// shortYear is from 1969 to 2068, as in Go's time package.
func shortYear() form {
	const pivot = 69
	early := sequence(implied(century, 19), implied(yearOffset, pivot), padded(year, pivot, 99, `(?:69|[7-9]\d)`))
	late := sequence(implied(century, 20), padded(year, 0, pivot-1, `(?:[0-5]\d|6[0-8])`))
	return either(early, late)
}

// seconds may have decimals after them.
func seconds() form {
	fraction := fixed(`\d*`)
	for i := decimals - 1; i >= 0; i-- {
		fraction = sequence(spelled(firstDecimal+slot(i), 10, `\d`, strconv.Itoa), fraction)
		if i > 0 {
			fraction = optional(fraction)
		}
	}
	return sequence(padded(second, 0, 59, `[0-5]\d`), optional(fixed("[.,]"), fraction))
}

// offset is a zone's hours from UTC, and what follows them.
func offset(rest ...form) form {
	return sequence(mark(zoneIsWest, `\+`, "-"), padded(zoneHour, 0, 23, `(?:[01]\d|2[0-3])`), sequence(rest...))
}

// clockHour is from 1 to 12, and 12 stands for 0.
func clockHour() form {
	return either(unpadded(hour, 0, 11, `(?:0?\d|1[01])`), fixed("12"))
}

// element is a part of a layout of Go's time package.
type element struct {
	name string
	form form
}

// elements returns those that tables' layouts have, the longer of two that start alike first.
func elements() []element {
	zoneMinutes := padded(zoneMinute, 0, 59, `[0-5]\d`)
	anyDay := unpadded(day, 1, 31, `(?:0?[1-9]|[12]\d|3[01])`)
	return []element{
		{"2006", sequence(padded(century, 0, 99, `\d\d`), padded(year, 0, 99, `\d\d`))},
		{"06", shortYear()},
		{"January", monthNames("January")},
		{"Jan", monthNames("Jan")},
		{"Monday", fixed(`(?i:(?:sun|mon|tues|wednes|thurs|fri|satur)day)`)},
		{"Mon", fixed(`(?i:sun|mon|tue|wed|thu|fri|sat)`)},
		{"15", unpadded(hour, 0, 23, `(?:[01]?\d|2[0-3])`)},
		{"01", padded(month, 1, 12, `(?:0[1-9]|1[0-2])`)},
		{"1", unpadded(month, 1, 12, `(?:0?[1-9]|1[0-2])`)},
		{"02", padded(day, 1, 31, `(?:0[1-9]|[12]\d|3[01])`)},
		{"_2", anyDay},
		{"2", anyDay},
		{"3", clockHour()},
		{"04", padded(minute, 0, 59, `[0-5]\d`)},
		{"05", seconds()},
		{"PM", mark(afternoon, "AM", "PM")},
		{"pm", mark(afternoon, "am", "pm")},
		{"Z07:00", either(fixed("Z"), offset(fixed(":"), zoneMinutes))},
		{"Z0700", either(fixed("Z"), offset(zoneMinutes))},
		{"Z07", either(fixed("Z"), offset())},
		{"-0700", offset(zoneMinutes)},
		{"MST", fixed(`(?:[A-Z]{3}|[A-Z]{3,4}T)`)}, // the time package gives all of these the offset 0
		{" ", fixed(" +")},
	}
}

// formOf takes a layout of Go's time package. Whatever is no element stands for itself.
func formOf(layout string) form {
	known := elements()
	var parts []form
	for layout != "" {
		at := slices.IndexFunc(known, func(e element) bool { return strings.HasPrefix(layout, e.name) })
		if at >= 0 {
			parts = append(parts, known[at].form)
			layout = layout[len(known[at].name):]
			continue
		}
		_, size := utf8.DecodeRuneInString(layout)
		parts = append(parts, fixed(regexp.QuoteMeta(layout[:size])))
		layout = layout[size:]
	}
	return sequence(parts...)
}

// isoTime and isoDate are the forms of ISO 8601 that pandas and databases write.
func isoTime() form { return sequence(formOf("15:04"), optional(formOf(":05"))) }

func isoDate() form {
	zone := either(formOf("Z07:00"), formOf("Z0700"), formOf("Z07"), formOf(" Z07:00"), formOf(" Z0700"))
	return sequence(formOf("2006-1-2"), optional(fixed("(?:T| +)"), isoTime(), optional(zone)))
}
