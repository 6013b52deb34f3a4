package data

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/job"
)

// loadTelling returns a set whose encoding has been stored and read again, and what loading said.
func loadTelling(t *testing.T, config job.Data, needs []Need) (*Set, string) {
	t.Helper()
	var notices strings.Builder
	inform := func(format string, args ...any) { fmt.Fprintf(&notices, format+"\n", args...) }
	set, err := Load(t.Context(), config, Options{Needs: needs, Inform: inform})
	if err != nil {
		t.Fatal(err)
	}
	stored, _ := set.Encoding.JSON()
	if set.Encoding, err = ParseEncoding(stored); err != nil {
		t.Fatal(err)
	}
	return set, notices.String()
}

func openForPrediction(t *testing.T, set *Set, config job.Data, text string, options Options) (*Split, error) {
	t.Helper()
	return set.Encoding.OpenInputs(t.Context(), written(t, "new.csv", text).Train, namesOf(set.Encoding.inputs()), config, options)
}

func expectWords(t *testing.T, got any, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(fmt.Sprint(got), want) {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

const withGaps = `age,size,port,sex,label
10,1,S,f,yes
NA,2,C,m,no
30,4,,f,no
900,900,Q,m,
50,9,?,m,yes
`

func TestGapsAreFilledAndMarked(t *testing.T) {
	config := written(t, "a.csv", withGaps)
	set, notices := loadTelling(t, config, classes)
	// The values are the age and its flag, the size, the ports C, S and none, and the sexes.
	expect(t, whole(set.Train).x(), "float32[4, 8]",
		10, 0, 1, 0, 1, 0, 1, 0,
		30, 1, 2, 1, 0, 0, 0, 1,
		30, 0, 4, 0, 0, 1, 1, 0,
		50, 0, 9, 0, 0, 1, 0, 1)
	expect(t, whole(set.Train).y(), "int32[4]", 1, 0, 0, 1)
	expectWords(t, notices, "1 row without a label is left out, of 5; on line 5", `"age" in 1 row, "port" in 2 rows`)

	split, err := openForPrediction(t, set, config, "age,size,port,sex,label\nnan,,N/A,,\n7,8,C,f,\n", Options{})
	if err != nil {
		t.Fatal(err)
	}
	expect(t, whole(split).x(), "float32[2, 8]", 30, 1, 3, 0, 0, 1, 0, 0, 7, 0, 8, 1, 0, 0, 1, 0)
}

func TestDropLeavesOutRowsAndKeepsTheirPlaceInAPrediction(t *testing.T) {
	config := written(t, "a.csv", withGaps+"20,3,C,m,no\n")
	config.Table.Missing = job.DropMissing
	set, notices := loadTelling(t, config, classes)
	expect(t, whole(set.Train).x(), "float32[2, 6]", 10, 1, 0, 1, 1, 0, 20, 3, 1, 0, 0, 1)
	expectWords(t, notices, "3 rows with a gap are left out, of 6")

	split, err := openForPrediction(t, set, config, withGaps, Options{})
	if err != nil || split.Rows() != 5 || !slices.Equal(split.Blank, []int{1, 2, 4}) {
		t.Errorf("got %+v, %v", split, err)
	}
}

func TestGapsThatCannotBeFilledAreRefused(t *testing.T) {
	embedded := []Need{{Name: "size", Input: true, Integer: true}, classes[1]}
	for _, c := range []struct {
		text, missing string
		needs         []Need
		want          string
	}{
		{"a,label\n1,2\n,3\n4,5\n", "error", classes, `line 3 (row 2 of the data), column "a": the value is missing`},
		{"a,label\n1,2\n3,?\n4,5\n", "error", classes, `column "label": "?" is a missing value`},
		{"a,label\n1,\n3,\n", "", classes, "no row has a label"},
		{"a,b,label\n1,,0\n,3,1\n", "drop", classes, "every row has a gap"},
		{"size,label\n1,0\n,1\n2,1\n", "", embedded, `column "size": the value is missing; fill it in, remove the row, or set data.missing to drop`},
	} {
		config := written(t, "a.csv", c.text)
		config.Table.Missing = c.missing
		expectError(t, config, c.needs, c.want)
	}
}

func TestOnlyTrainingRowsDecideTheFill(t *testing.T) {
	text := "a,label\n"
	for i := range 60 {
		text += fmt.Sprintf("%d,%d\n", i*i, i%2)
	}
	config := written(t, "a.csv", text)
	config.ValidationSplit = 0.4
	set, _ := loadTelling(t, config, classes)
	kept := slices.Sorted(slices.Values(whole(set.Train).x().Float64s()))
	median := (kept[len(kept)/2] + kept[(len(kept)-1)/2]) / 2
	if fill := *set.Encoding.Columns[0].Fields[0].Fill; fill != median || median == (29*29+30*30)/2.0 {
		t.Errorf("the fill is %v, and the median of the training rows %v", fill, median)
	}
}

func TestRowsWithoutALabelChangeNothing(t *testing.T) {
	clean, mixed := "a,b,label\n", "a,b,label\n"
	for i := range 3 * 1024 {
		row := fmt.Sprintf("%s,k%d,%d\n", []string{"", fmt.Sprint(i)}[min(i%7, 1)], i%5, i%3)
		clean += row
		mixed += row + strings.Repeat("-5,other,\n", i%4/3)
	}
	var results []string
	for _, text := range []string{clean, mixed} {
		config := written(t, "a.csv", text)
		config.ValidationSplit = 0.2
		set, _ := loadTelling(t, config, classes)
		stored, _ := set.Encoding.JSON()
		results = append(results, fmt.Sprint(string(stored), whole(set.Train).x().Float64s(), whole(set.Test).y().Float64s()))
	}
	if results[0] != results[1] {
		t.Error("the encodings or the rows differ")
	}
}

func TestInAListedColumnNAIsAValue(t *testing.T) {
	config := written(t, "a.csv", "from,label\nNA,NA\nEU,EU\n,NA\nEU,\n")
	config.Table.TextColumns = []string{"from", "label"}
	set, _ := loadTelling(t, config, classes)
	expect(t, whole(set.Train).x(), "float32[3, 3]", 0, 1, 0, 1, 0, 0, 0, 0, 1)
	expect(t, whole(set.Train).y(), "int32[3]", 1, 0, 1)
}

func TestManyCategoriesGoToAnEmbeddingAndIDsStayOut(t *testing.T) {
	text := "ticket,order_id,shop,empty,size,label\n"
	for i := range 4000 {
		shop := fmt.Sprint("shop ", i%1200)
		switch {
		case i >= 3900:
			shop = ""
		case i >= 3600:
			shop = fmt.Sprint("once ", i)
		}
		text += fmt.Sprintf("t-%d,%d,%s,,%d,%d\n", i, i*7919%100003, shop, i%9, i%2)
	}
	config := written(t, "a.csv", text)
	set, notices := loadTelling(t, config, classes)
	expectWords(t, fieldNames(set.Encoding.Columns[0]), "[size]")
	expectWords(t, notices, `"ticket" is left out, since its many different texts`, `"order_id" is left out, since it only numbers`,
		`"empty" is left out, since it has no values`, `input_dim: 1202, output_dim: 8, inputs: ["input:shop"]`)

	set, notices = loadTelling(t, config, []Need{{Name: "shop", Input: true, Integer: true}, classes[1]})
	split, err := openForPrediction(t, set, config, "shop,size\nShop 0,1\nonce 3600,1\nnew,1\n,1\n", Options{})
	if err != nil || strings.Contains(notices, "did not see") {
		t.Fatal(err, notices)
	}
	expect(t, whole(split).Column("shop").Values, "int32[4, 1]", 0, 1201, 1201, 1200)
}

func TestWordsAmongNumbers(t *testing.T) {
	// Every fifth cell is a word.
	table := func(number, word func(i int) string) job.Data {
		text := "mixed,size,label\n"
		for i := range 100 {
			cell := number(i)
			if i%5 == 4 {
				cell = word(i)
			}
			text += fmt.Sprintf("%s,%d,%d\n", cell, i%7, i%2)
		}
		return written(t, "a.csv", text)
	}
	few, many := func(i int) string { return fmt.Sprint(i % 3) }, func(i int) string { return fmt.Sprint(1000 + i) }

	set, _ := loadTelling(t, table(few, func(int) string { return "3+" }), classes)
	expectWords(t, set.Encoding.Columns[0].Fields[0].Categories, "[0 1 2 3+]")
	_, notices := loadTelling(t, table(many, func(i int) string { return fmt.Sprint("PC ", i) }), classes)
	expectWords(t, notices, `"mixed" is left out, since its many different texts`)
	expectError(t, table(many, func(i int) string { return fmt.Sprint("<", i) }), classes, `"<4" is not a number`)
}

func TestATotalWithoutAWordIsNoRowWithAGap(t *testing.T) {
	rows := "town,size,label\n" + strings.Repeat("Bern,2,10\nBasel,3,20\n", 10)
	for last, want := range map[string]int{",50,300\n": 20, ",3,300\n": 21, "Bern,50,300\n": 21} {
		set, _ := loadTelling(t, written(t, "a.csv", rows+last), quantities)
		if got := set.Train.Rows(); got != want {
			t.Errorf("%q: got %d rows, want %d", last, got, want)
		}
	}
}

func TestALongTableHasItsOnlyGapFoundAndItsMedianEstimated(t *testing.T) {
	const rows = 140_000
	var text strings.Builder
	text.WriteString("a,label\n")
	for i := range rows {
		if i != 1500 { // in a block that is not measured
			fmt.Fprint(&text, i)
		}
		text.WriteString(",1\n")
	}
	set, _ := loadTelling(t, written(t, "a.csv", text.String()), quantities)
	if a := set.Encoding.Columns[0].Fields[0]; !a.Flagged || *a.Fill < 0.49*rows || *a.Fill > 0.51*rows {
		t.Errorf("got the fill %v, flagged: %v", *a.Fill, a.Flagged)
	}
}

func TestYearsBesideWordsAreNames(t *testing.T) {
	set, _ := loadTelling(t, written(t, "a.csv", "land,2000,2001,2002\nCH,5,,7\nAT,2,9,4\nDE,8,3,1\nCH,1,1,6\n"), quantities)
	expectWords(t, fieldNames(set.Encoding.Columns[0]), "[land 2000 2001]")
}
