package xlsx

// A date is stored as a number of days, and only its number format shows that it is one.

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/xuri/excelize/v2"
)

// numberFormats returns for each style what a number in it is.
func numberFormats(library *excelize.File) (formats []kind) {
	styles := library.Styles
	if styles.CellXfs == nil {
		return nil
	}
	custom := map[int]kind{}
	if styles.NumFmts != nil {
		for _, format := range styles.NumFmts.NumFmt {
			custom[format.NumFmtID] = kindOfCode(format.FormatCode)
		}
	}
	for _, style := range styles.CellXfs.Xf {
		id := 0
		if style.NumFmtID != nil {
			id = *style.NumFmtID
		}
		format, isCustom := custom[id]
		if !isCustom {
			format = kindOfBuiltIn(id)
		}
		formats = append(formats, format)
	}
	return formats
}

// kindOfBuiltIn knows the formats that a workbook gives by number alone. Those from 27 to 36 and from 50 are East Asian.
func kindOfBuiltIn(id int) kind {
	switch {
	case id >= 18 && id <= 21, id == 32, id == 33, id == 45, id == 47:
		return kindTime
	case id >= 14 && id <= 22, id >= 27 && id <= 36, id >= 50 && id <= 58:
		return kindDate
	}
	return kindNumber
}

var (
	// elapsed matches the units of a duration, as in [h]:mm. It stays a number of days.
	elapsed = regexp.MustCompile(`\[(h+|m+|s+)\]`)
	// literals matches what a format shows as it is, and its colours, conditions and currencies.
	literals = regexp.MustCompile(`"[^"]*"|[\\_*].|\[[^\]]*\]|general`)
)

func kindOfCode(code string) kind {
	code = strings.ToLower(code)
	letters := literals.ReplaceAllString(code, "")
	switch {
	case elapsed.MatchString(code):
		return kindNumber
	case strings.ContainsAny(letters, "yd"):
		return kindDate
	case strings.ContainsAny(letters, "hs"):
		return kindTime
	case strings.Contains(letters, "m"):
		return kindDate
	}
	return kindNumber
}

const millisecondsPerDay = 24 * 60 * 60 * 1000

// splitDays rounds to milliseconds, which is as fine as Excel's times are.
func splitDays(days float64) (whole float64, rest time.Duration) {
	milliseconds := math.Round(days * millisecondsPerDay)
	whole = math.Floor(milliseconds / millisecondsPerDay)
	return whole, time.Duration(milliseconds-whole*millisecondsPerDay) * time.Millisecond
}

func isMidnight(value string) bool {
	days, _ := strconv.ParseFloat(value, 64)
	_, rest := splitDays(days)
	return rest == 0
}

// spellDate returns ISO 8601 text. It reports false for a number that is too large for a date.
func (w *Workbook) spellDate(days float64, format kind, withTime bool) (string, bool) {
	const daysToYear10000 = 2958466
	if !(math.Abs(days) < daysToYear10000) {
		return "", false
	}
	whole, rest := splitDays(days)
	// The library rounds to seconds, and takes no day before the first, which other programs than Excel do write.
	day, _ := excelize.ExcelDateToTime(max(whole, 0), w.countsFrom1904)
	at := day.AddDate(0, 0, int(min(whole, 0))).Add(rest)
	switch {
	case format == kindTime && whole == 0:
		return at.Format("15:04:05.999"), true
	case format == kindTime || withTime:
		return at.Format("2006-01-02 15:04:05.999"), true
	}
	return at.Format(time.DateOnly), true
}
