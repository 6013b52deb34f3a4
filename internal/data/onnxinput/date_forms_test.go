package onnxinput

import (
	"math"
	"math/rand/v2"
	"regexp"
	"testing"
	"time"
)

// slotReader does with Go's regexp what the graph does with RegexFullMatch.
type slotReader map[bit]*regexp.Regexp

func newSlotReader(f form) slotReader {
	whole, _ := f(bit{})
	r := slotReader{{}: regexp.MustCompile("^" + whole + "$")}
	for s := century; s < firstDecimal+decimals; s++ {
		for value := 1; value < 100; value *= 2 {
			pattern, canSet := f(bit{slot: s, value: value})
			if canSet {
				r[bit{slot: s, value: value}] = regexp.MustCompile("^" + pattern + "$")
			}
		}
	}
	return r
}

func (r slotReader) read(text string) (_ time.Time, isWritten bool) {
	v := map[slot]int{}
	for b, pattern := range r {
		if pattern.MatchString(text) {
			v[b.slot] += b.value
		}
	}
	nanoseconds := 0
	for i := range decimals {
		nanoseconds += v[firstDecimal+slot(i)] * int(math.Pow10(8-i))
	}
	zone := time.FixedZone("", (1-2*v[zoneIsWest])*(v[zoneHour]*secondsInHour+v[zoneMinute]*secondsInMinute))
	read := time.Date(100*v[century]+v[year]+v[yearOffset], time.Month(v[month]+1), v[day]+1,
		v[hour]+12*v[afternoon], v[minute], v[second], nanoseconds, zone)
	return read, r[bit{}].MatchString(text)
}

func TestFormsReadWhatTheTimePackageReads(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, layout := range []string{
		time.RFC3339, time.ANSIC, time.RubyDate, "2006-1-2 15:04Z07", "2006/01", "2/1/2006, 3:04:05 PM", "1/2/06 3:04pm", "02.01.06",
		"06-01-02T15:04:05Z0700", "2Jan2006", "Monday, January 2, 2006", "2-Jan-06 15:04 Z07:00", "15:04:05",
		"20060102T150405Z0700", "2-Jan-06 3.04.05 PM", "2/Jan/2006:15:04:05 Z0700", "01/2006", "3:04\u202fPM",
	} {
		reader := newSlotReader(formOf(layout))
		for range 60 {
			zone := time.FixedZone("", random.IntN(96)*900-12*secondsInHour)
			text := time.Unix(random.Int64N(6e9)-2e9, 0).In(zone).Format(layout)
			want, err := time.ParseInLocation(layout, text, time.UTC)
			if got, isWritten := reader.read(text); err != nil || !isWritten || !got.Equal(want) {
				t.Fatalf("%q under %q is %v, %v; want %v, %v", text, layout, got, isWritten, want, err)
			}
		}
	}
}

func TestISODates(t *testing.T) {
	reader := newSlotReader(isoDate())
	for text, want := range map[string]string{
		"2021-3-4":                      "2021-03-04T00:00:00Z",
		"2021-03-04 10:11":              "2021-03-04T10:11:00Z",
		"2021-03-04T10:11:12.987654321": "2021-03-04T10:11:12.987654Z",
		"2021-03-04 00:11:12,05-01:30":  "2021-03-04T01:41:12.05Z",

		"2021-13-04": "", "2021-03-32": "", "21-03-04": "", "2021-03-04 24:00": "", "2021-03-04 10:60": "",
		"2021-03-04 10": "", "20210304": "",
	} {
		got, isWritten := reader.read(text)
		if isWritten != (want != "") || (isWritten && got.UTC().Format(time.RFC3339Nano) != want) {
			t.Errorf("%q is %v, %v; want %q", text, got, isWritten, want)
		}
	}
}
