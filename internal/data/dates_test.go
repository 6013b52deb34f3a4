package data

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"
)

// datesTable has a row every 50 hours for two years.
func datesTable(layout string, zone *time.Location) string {
	var text strings.Builder
	text.WriteString("when,label\n")
	for i := range 351 {
		when := time.Date(2020, 1, 1, 50*i, 30, 0, 0, time.UTC)
		fmt.Fprintf(&text, "\"%s\",%d\n", when.In(zone).Format(layout), i%2)
	}
	return text.String()
}

func TestEverySpellingOfADateGivesTheSameValues(t *testing.T) {
	clean, _ := loadTelling(t, written(t, "a.csv", datesTable(time.DateTime, time.UTC)), classes)
	want := whole(clean.Train).x().Float64s()
	east := time.FixedZone("", 5*3600+1800)
	for layout, zone := range map[string]*time.Location{
		time.RFC3339: east, "2006-01-02 15:04:05.000-07:00": east, time.RFC1123Z: east, time.RFC1123: time.UTC,
		"2006/1/2 15:04": time.UTC, "02.01.2006 15:04": time.UTC, "1/2/2006 3:04 PM": time.UTC, "02/01/06 15:04": time.UTC,
		"1/2/06 15:04": time.UTC, "January 2, 2006 3:04 pm": time.UTC, "02-Jan-06 15:04:05": time.UTC, time.ANSIC: time.UTC,
		"2006-01-02 15:04:05 -0700 MST": time.FixedZone("CET", 3600), "2006-01-02 15:04 -07": time.FixedZone("", 7200),
		"20060102T150405Z0700": east, "02/Jan/2006:15:04:05 -0700": east, "02-Jan-06 03.04.05.000000 PM": time.UTC,
		"02Jan2006:15:04:05": time.UTC, "2006:01:02 15:04:05": time.UTC, "Mon, Jan 2, 2006 3:04:05pm": time.UTC, "02 Jan 06 15:04": time.UTC,
		"1/2/2006, 3:04:05\u202fPM": time.UTC,
	} {
		set, _ := loadTelling(t, written(t, "a.csv", datesTable(layout, zone)), classes)
		if got := whole(set.Train).x().Float64s(); !slices.Equal(got, want) {
			t.Errorf("%s: the first row is %v, and not %v", layout, got[:7], want[:7])
		}
	}
}

func TestADateIsItsTimeAndItsCycles(t *testing.T) {
	config := written(t, "a.csv", datesTable(time.DateTime, time.UTC)+"NaT,1\n")
	set, _ := loadTelling(t, config, classes)
	// The first is the median. The second is a whole number of weeks after the start of 1970, and six hours.
	split, err := openForPrediction(t, set, config, "when,n\n2020-12-30 14:30,1\n2021-12-30T06:00:00Z,1\n,1\n", Options{})
	if err != nil {
		t.Fatal(err)
	}
	rows := slices.Collect(slices.Chunk(whole(split).x().Float64s(), 8))
	const spreadInHours = 0.45 * 350 * 50
	sine, cosine := math.Sincos(2 * math.Pi * 18991.25 / 365.2425)
	want := []float64{(364*24 + 15.5) / spreadInHours, 0, sine, cosine, math.Sin(math.Pi / 14), math.Cos(math.Pi / 14), 1, 0}
	isClose := func(a, b float64) bool { return math.Abs(a-b) < 1e-6 }
	if rows[0][0] != 0 || !slices.EqualFunc(rows[1], want, isClose) || !slices.Equal(rows[2], []float64{0, 1, 0, 0, 0, 0, 0, 0}) {
		t.Errorf("got %v, and want %v in the middle", rows, want)
	}
}

func TestTheOrderOfDayAndMonth(t *testing.T) {
	const ambiguous = "when,label\n03/04/2021,0\n05/06/2021,1\n07/08/2021,1\n"
	config := written(t, "a.csv", ambiguous)
	expectError(t, config, classes, `column "when": "03/04/2021" could be 3 April 2021 or 4 March 2021; set data.date_order to dmy or mdy`)
	config.Table.DateOrder = "mdy"
	set, _ := loadTelling(t, config, classes)
	if median := time.Unix(int64(*set.Encoding.Columns[0].Fields[0].Fill), 0).UTC(); median.Format(time.DateOnly) != "2021-05-06" {
		t.Errorf("the median is %v", median)
	}

	// A new table goes by its own cells, and then by the training table.
	for text, isMedian := range map[string]bool{"05/06/2021\n": true, "06/05/2021\n": false, "06/05/2021\n25/05/2021\n": true} {
		split, err := openForPrediction(t, set, config, "when\n"+text, Options{})
		if err != nil || (whole(split).x().At(0) == 0) != isMedian {
			t.Errorf("%q: %v", text, err)
		}
	}

	config = written(t, "a.csv", datesTable(time.DateOnly, time.UTC))
	set, _ = loadTelling(t, config, classes)
	_, err := openForPrediction(t, set, config, ambiguous, Options{})
	expectWords(t, err, "set data.date_order")
	if _, err := openForPrediction(t, set, config, ambiguous, Options{Dialect: Dialect{DateOrder: "dmy"}}); err != nil {
		t.Error(err)
	}
}

func TestALaterTableDoesNotChangeItsOrderUnnoticed(t *testing.T) {
	config := written(t, "a.csv", datesTable("02/01/06", time.UTC))
	set, _ := loadTelling(t, config, classes)
	_, err := openForPrediction(t, set, config, "when\n15/04/21\n31/04/21\n", Options{})
	expectWords(t, err, `"31/04/21" is no date in the order dmy`)

	var told string
	options := Options{Inform: func(format string, args ...any) { told += fmt.Sprintf(format, args...) }}
	_, err = openForPrediction(t, set, config, "when\n05/04/2021\n04/25/2021\n", options)
	if err != nil || !strings.Contains(told, "in the order mdy, and not dmy as in training") {
		t.Errorf("got %v, and the notices %q", err, told)
	}
}

func TestFaultyDatesAreRefused(t *testing.T) {
	dayFirst := datesTable("02/01/2006", time.UTC)
	for text, want := range map[string]string{
		dayFirst + "soon,1\n":            `line 353 (row 352 of the data), column "when": "soon" is not a date`,
		dayFirst + "31/02/2021,1\n":      `"31/02/2021" is not a date`,
		dayFirst + "02/25/2021,1\n":      "in another order than the dates above it",
		datesTable("06-01-02", time.UTC): "set data.date_order to dmy or ymd",

		datesTable("02/01/06", time.UTC) + "31/04/21,1\n": `"31/04/21" is no date in the order dmy`,
	} {
		expectError(t, written(t, "a.csv", text), classes, want)
	}
}

func TestWhatIsADate(t *testing.T) {
	for cells, want := range map[string]string{
		"9:15 17:40 23:59:59": "time", "23:59 24:10 25:01": "text", "1.2.10 1.3.11 2.1.10": "text",
		"2021-03 2021-04 2022-01": "date", "10-19 20-29 30-39": "text", "2019-20 2020-21 2011-12": "text", "2019 2020 2022": "number",
		"2009-10 2010-11 2011-12": "text", "03/2021 04/2021 01/2022": "date", "99/12/31 98/01/15 97/06/20": "date",
	} {
		set, _ := loadTelling(t, written(t, "a.csv", "when,label\n"+strings.ReplaceAll(cells+" ", " ", ",1\n")), classes)
		if got := set.Encoding.Columns[0].Fields[0].Kind; string(got) != want {
			t.Errorf("%s: got %s", cells, got)
		}
	}
}
