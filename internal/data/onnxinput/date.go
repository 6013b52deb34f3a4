package onnxinput

import (
	"math"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/format/onnx"
	"github.com/trainhost/trainhost/internal/tensor"
)

const (
	secondsInMinute = 60
	secondsInHour   = 60 * secondsInMinute
	secondsInDay    = 24 * secondsInHour
	monthsInYear    = 12
)

// date returns the matrices that a date or a time of day becomes. table.Column describes them.
func (e *Encoder) date(field table.Column, scale float64) []string {
	b := e.b
	isGap := e.isAmong(field.Name, slices.Concat(field.GapWords(), pandasGaps))
	if !e.fillsGaps {
		e.refuse(isGap)
	}
	seconds, isDate := e.readDate(field)
	e.refuse(b.Op("Not", b.Op("Or", isDate, isGap)))

	fromMedian := b.Op("Div", b.Op("Sub", seconds, e.double(*field.Fill)), e.double(field.Spread))
	time := quantity{value: b.Op("Where", isGap, e.double(0), fromMedian), isGap: isGap}
	parts := []string{e.spread(time, field, scale)}
	if len(field.Cycles) == 0 {
		return parts
	}
	var cycles, phases []float64
	for _, cycle := range field.Cycles {
		cycles = append(cycles, cycle, cycle)
		phases = append(phases, 0, math.Pi/2) // a sine, and a cosine
	}
	turns := b.Op("Div", b.Call("Mod", onnx.Attrs{"fmod": 1}, b.Extend(seconds, 1, 1), b.Doubles(cycles...)), b.Doubles(cycles...))
	waves := b.Op("Sin", b.Op("Add", b.Op("Mul", turns, e.double(2*math.Pi)), b.Doubles(phases...)))
	return append(parts, b.Op("Where", b.Extend(isGap, 1, 1), e.double(0), waves))
}

// dateReader reads the numbers of a column's dates, as date_forms.go explains.
type dateReader struct {
	*Encoder
	column string
	form   form
}

// term is a slot and what one of it counts for.
type term struct {
	slot   slot
	weight float64
}

func (e *Encoder) newDateReader(column string, forms []form) dateReader {
	return dateReader{Encoder: e, column: column, form: sequence(fixed(anySpaces), either(forms...), fixed(anySpaces))}
}

// isWritten returns where the column has the reader's form.
func (r dateReader) isWritten() string {
	pattern, _ := r.form(bit{slot: noSlot})
	return r.matches(r.column, pattern)
}

// sum returns a float64 vector, which is 0 where the column lacks the reader's form. The form must have one of the slots.
func (r dateReader) sum(terms ...term) string {
	const largestValue = 99
	var bits []string
	for _, t := range terms {
		for value := 1; value <= largestValue; value *= 2 {
			pattern, canSet := r.form(bit{slot: t.slot, value: value})
			if canSet {
				bits = append(bits, r.b.Op("Where", r.matches(r.column, pattern), r.double(t.weight*float64(value)), r.double(0)))
			}
		}
	}
	return r.b.Op("Sum", bits...)
}

// readDate returns the seconds since 1970, or since midnight for a time of day, and which rows have any.
func (e *Encoder) readDate(field table.Column) (seconds, isDate string) {
	b := e.b
	forms := []form{isoDate()}
	if field.Kind == table.Time {
		forms = []form{isoTime()}
	}
	var guessed []form
	for _, layout := range field.Layouts {
		forms = append(forms, formOf(layout))
		if field.DateOrder == "" && dependsOnOrder(layout) {
			guessed = append(guessed, formOf(layout))
		}
	}
	r := e.newDateReader(field.Name, forms)
	clock := []term{{afternoon, 12 * secondsInHour}, {hour, secondsInHour}, {minute, secondsInMinute}, {second, 1}}
	for i := range decimals {
		clock = append(clock, term{firstDecimal + slot(i), math.Pow10(-1 - i)})
	}
	seconds, isDate = r.sum(clock...), r.isWritten()
	if field.Kind == table.Time {
		return seconds, isDate
	}

	months := r.sum(term{century, 100 * monthsInYear}, term{year, monthsInYear}, term{yearOffset, monthsInYear}, term{month, 1})
	months = b.Cast(months, tensor.Int64)
	dayOfMonth := b.Cast(r.sum(term{day, 1}), tensor.Int64)
	days := b.Op("Add", e.firstDay(months), dayOfMonth)
	isDate = b.Op("And", isDate, b.Op("Less", days, e.firstDay(b.Op("Add", months, e.integer(1)))))
	if guessed != nil { // training saw only such dates as 01/01/2020, and so never learned which number is the day
		differ := b.Op("Not", b.Op("Equal", dayOfMonth, b.Op("Mod", months, e.integer(monthsInYear))))
		e.refuse(b.Op("And", e.newDateReader(field.Name, guessed).isWritten(), differ))
	}

	zoneSign := b.Op("Add", e.double(1), r.sum(term{zoneIsWest, -2}))
	zone := b.Op("Mul", zoneSign, r.sum(term{zoneHour, secondsInHour}, term{zoneMinute, secondsInMinute}))
	midnight := b.Op("Mul", b.Cast(days, tensor.Float64), e.double(secondsInDay))
	return b.Op("Add", b.Op("Sub", midnight, zone), seconds), isDate
}

// dependsOnOrder reports whether a layout starts with a day or a month that could be the other.
func dependsOnOrder(layout string) bool {
	hasDay := strings.Contains(strings.ReplaceAll(layout, "2006", ""), "2")
	return hasDay && !strings.HasPrefix(layout, "2006") && !strings.Contains(layout, "Jan")
}

// firstDay takes months since January of the year 0, and returns the days from 1970 to the first of each, in int64.
// Its years start in March, which puts a leap day last. Five months from there on always have 153 days.
func (e *Encoder) firstDay(months string) string {
	const (
		// A whole cycle of the calendar is added, since Div rounds a negative number up.
		cycleYears, cycleDays = 400, 146097
		daysFromYear0To1970   = 719468
	)
	b := e.b
	over := func(x string, divisor int) string { return b.Op("Div", x, e.integer(divisor)) }
	fromMarch := b.Op("Add", months, e.integer(cycleYears*monthsInYear-2))
	years := over(fromMarch, monthsInYear)
	leapDays := b.Op("Add", b.Op("Sub", over(years, 4), over(years, 100)), over(years, 400))
	monthOfYear := b.Op("Mod", fromMarch, e.integer(monthsInYear))
	dayOfYear := over(b.Op("Add", b.Op("Mul", monthOfYear, e.integer(153)), e.integer(2)), 5)
	days := b.Op("Add", b.Op("Add", b.Op("Mul", years, e.integer(365)), leapDays), dayOfYear)
	return b.Op("Sub", days, e.integer(cycleDays+daysFromYear0To1970))
}
