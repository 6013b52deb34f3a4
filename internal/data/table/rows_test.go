package table

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/job"
)

func parse(text string, options Options) (*Table, error) {
	options.Admit, options.Inform = admitAll, quiet
	return Parse(strings.NewReader(text), options)
}

func schemaOf(t *testing.T, text string) *Schema {
	t.Helper()
	_, schema, err := encode(text, job.Table{}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

func expectRows(t *testing.T, text string, options Options, want int) {
	t.Helper()
	table, err := parse(text, options)
	if err != nil {
		t.Errorf("%q: %v", text, err)
	} else if table.Rows() != want {
		t.Errorf("%q: got %d rows, want %d", text, table.Rows(), want)
	}
}

func expectRefusal(t *testing.T, text string, known *Schema, parts ...string) {
	t.Helper()
	got, _, err := encode(text, job.Table{}, known)
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("%.80q: got %.80s, %v, want %s", text, got, err, part)
		}
	}
}

func TestARowIsAFooterOnlyIfItCannotBeData(t *testing.T) {
	const sizes = "size,a,b\nsmall,1,10\nlarge,2,30\nsmall,6,20\n"
	const labelled = "size,a,label\nsmall,1,x\nlarge,2,y\nsmall,6,x\n"
	for text, want := range map[string]int{
		sizes + "average,5,12\n":                 4,
		sizes + "Total,5,12\naverage,2,11\n":     5,
		labelled + "average,3,y\n":               4,
		"city,label\nOslo,\nRome,\nNew York,\n":  3,
		"label,a\ngood,1\npoor,5\naverage,2\n":   3,
		sizes + "average,3,20\n":                 3,
		sizes + "Total,9,60\n,,\nMean,3.0,20\n":  3,
		labelled + "Total,9,\n":                  3,
		"a,b\n1,2\n3,4\nTotal,5\n":               2,
		sizes + "average,5,12\nSource: a book\n": 4,
	} {
		expectRows(t, text, Options{}, want)
	}
	known := schemaOf(t, sizes+"average,5,12\nTotal,2,12\nsmall,1,1\n")
	expectRows(t, sizes+"average,3,20\n", Options{Known: known}, 4)
	expectRows(t, "size,a,b\nsmall,1,10\nTotal,1,\n", Options{Known: known}, 2)
}

func TestRowsThatLookLikeCommentsOrHeadersStay(t *testing.T) {
	expectRows(t, "colour,a,label\n#ff0000,1\n#00ff00,2\n# the end\n", Options{}, 2)
	expectRows(t, "id,a,b\n#1,,\nr2,2,5\n# a note,,\nr3,1,4\n", Options{KeepsBlankRows: true}, 3)
	expectRows(t, "0,1,2,3,4,5\n1,1,0,2,2,1\n0,1,2,3,4,5\n", Options{}, 2)
	expectRows(t, "0,1,2\n0.5,1,0\n0,1,2\n0.5,2,1\n", Options{}, 2)
	headerless := schemaOf(t, "red,1,x\nblue,2,y\nred,3,x\n")
	expectRefusal(t, "red,one,x\nblue,2,y\nred,3,x\n", headerless, "line 1", "not a number")
	expectRefusal(t, "green,tall\nblue,low\n", schemaOf(t, "red,low,x\nblue,low,y\nred,high,x\n"), "line 1", "data.header")
}

func TestALastRowToPredictForMayHaveOnlyItsName(t *testing.T) {
	const people, times = "name,age\nAnn Lee,31\nBo Li,45\n", "when,sales\n2021-03-04 10:00,3\n2021-03-04 11:00,4\n"
	for text, want := range map[string]int{
		people + "Cy Young,\n":                           3,
		times + "2021-03-04 12:00,\n2021-03-04 13:00,\n": 4,
		"vote,town\ny,Rome\n,San Jose\n":                 2,
		"name,age\n,\n,\n":                               2,
		people + "Source: census,\n":                     2,
		people + "Grand total,\n":                        2,
		people + "Ages are in whole years,\n":            2,
		people + "Preliminary figures\n":                 2,
	} {
		expectRows(t, text, Options{KeepsBlankRows: true}, want)
	}
}

func TestBlankRowsKeepTheirPlace(t *testing.T) {
	for text, want := range map[string][]int{
		"a,b\n1,2\n,\n3,4\n":               {1},
		"a,b\n,\n1,2\n\n,,\n , \n3,4\n,\n": {0, 2, 3},
		"a\n1\n\n\"\"\n2\n\n":              {1, 2},
		"a\n1\n2\n\n\"\"\n\n":              {2, 3},
		"a,b\n1,2\n3,4\n,\nTotal,6\n":      nil,
	} {
		table, err := parse(text, Options{KeepsBlankRows: true})
		if err != nil || !slices.Equal(table.blank, want) || table.Rows() != 2+len(want) {
			t.Errorf("%q: got %+v, %v, want the blank rows %v", text, table, err, want)
		}
		expectRows(t, text, Options{}, 2)
	}
}

func TestAFieldWithoutANameIsNotDropped(t *testing.T) {
	known := schemaOf(t, "a,label\n0.5,0\n0.75,1\n")
	for _, text := range []string{"a\n0.25,7\n0.5,8\n", "a\n25,7\n", "a\n0.25,7,8\n", "a\n0.25,7\n1\n2\n", "a\nred,7\nblue,8\n"} {
		expectRefusal(t, text, known, "line 2")
	}
	expectRefusal(t, "a,label\n0.25,7,0\n0.5,8,1\n", nil, "line 1 has 2 fields", "line 2")
	for _, text := range []string{"a,label\n\"7\",0.5,0\n\"3\",1,1\n", "a label\nfox 0.5 0\nowl 1 1\n"} {
		if got, _, err := encode(text, job.Table{}, nil); got != "[0.5 1] [0 1] []" {
			t.Errorf("R's row names in %q: got %s, %v", text, got, err)
		}
	}
}

func TestAnUnnamedColumnOfValuesStays(t *testing.T) {
	for text, inputs := range map[string]int{
		",b,label\n0.25,7,0\n0.5,8,1\n":          2,
		",b,label\nred,7,0\nred,8,1\n":           2,
		",b,label\n9,7,0\n4,8,1\n":               1,
		",b,label\n2024-01-01,7,0\nFriday,8,1\n": 1,
	} {
		if got := schemaOf(t, text).Inputs; len(got) != inputs {
			t.Errorf("%q: the inputs are %+v", text, got)
		}
	}
}

func TestStrayQuotesJoinNoRows(t *testing.T) {
	for _, c := range []struct {
		row, first, second string
		line               int
	}{
		{"1,red,x", `1,",x`, `1,",x`, 92},
		{"1,red,x", `1,",x`, `1,",x`, 13},
		{"1,red,x", `1,red,"`, `",red,x`, 92},
		{"1,red,x", `1,"big,x`, `1,5",x`, 92},
		{"1,red,x", `1,"big,x`, `1,"red",x`, 92},
		{"a,red,x", `a,",x`, `a,",x`, 14},
		{"a,red,x", `a,"big,x`, `a,5",x`, 92},
	} {
		lines := slices.Repeat([]string{c.row}, 120)
		lines[0], lines[11], lines[c.line-1] = "n,colour,label", c.first, c.second
		expectRefusal(t, strings.Join(lines, "\n"), nil, "line 12", fmt.Sprint("line ", c.line))
	}
	expectRows(t, "note,label\n\"one, two\nthree\",1\n5\" disk,0\n\"\"\"\",1\n", Options{}, 3)
	expectRows(t, "note,label\n\"one, two\nthree\",good\nfour,bad\n", Options{}, 2)
}

func TestBlanksAroundQuotes(t *testing.T) {
	for _, separator := range []string{",", "\t", ";"} {
		text := strings.ReplaceAll(` "a" | "b" ||"c" `+"\n"+` "1" | "2" |""  |"3"  `+"\n", "|", separator)
		if got, _, err := encode(text, job.Table{}, nil); got != "[1 2] [3] []" {
			t.Errorf("%q: got %s, %v", text, got, err)
		}
	}
}

func TestAHeaderOfNumbersIsNoRow(t *testing.T) {
	fractions := "0.5,0.25,1\n0.1,0.5,0\n0.9,0,1\n0.3,0.75,0\n"
	for _, text := range []string{
		"2019,2020,2021\n" + fractions,
		"400.5,612.25,900\n" + fractions,
		"7157,672,1956\n" + fractions,
		"2019,2020,2021\n1500,3200,1\n2800,1100,0\n4000,2100,1\n",
		"2019,2020,label\n1500,3200,x\n2800,1100,y\n4000,2100,x\n",
		"2019,label\n0.5,x\n0.25,y\n0.75,x\n",
	} {
		expectRefusal(t, text, nil, "line 1", "data.header")
		_, schema, err := encode(text, job.Table{Header: new(true)}, nil)
		if err != nil {
			t.Fatal(err)
		}
		expectRows(t, text, Options{Known: schema}, strings.Count(text, "\n")-1)
	}
	expectRows(t, "1,2,3\n2,3,4\n3,5,4\n9,1,4\n", Options{}, 4)
	expectRows(t, "1,0,1\n"+fractions, Options{}, 5)
}

func TestTheLastInputToBeLeftOutIsNamed(t *testing.T) {
	months := "month,label\n" + numbered("month %d,1")
	expectRefusal(t, months, nil, `column "month"`, "data.text_columns")
	if _, _, err := encode(months, job.Table{}, nil); strings.Contains(err.Error(), "separator") {
		t.Errorf("got %v", err)
	}
}

func TestColumnsOfANewTableAreNotMistaken(t *testing.T) {
	expectRefusal(t, "1,,3,0\n", schemaOf(t, "1,2,3,0\n4,5,7,1\n"), "the value is missing")
	expectRefusal(t, "b,A\n1,2\n", schemaOf(t, "a,b,A\n1,2,3\n4,5,7\n"), `no column "a"`)
	for _, c := range []struct{ trained, given, want string }{
		{"#items,b,label\n1,2,3\n", "b,#items\n2,1\n", "[1 2]"},
		{"b,#items,label\n1,2,3\n", "#items,b\n2,1\n", "[1 2]"},
		{"a;label\n0,5;1\n", "a\n0,25\n1,5\n", "[0.25 1.5]"},
		{"a;label\n0,5;1\n", "0,25\n1,5\n", "[0.25 1.5]"},
		{"a\tb\tlabel\n1.200,5\t1\t1\n", "a\tb\n1.500\t2\n", "[1500 2]"},
		{"city,label\nArea 51,1\nOslo,0\n", "city\nArea 51\nArea 51\n", "[0 0]"},
	} {
		if got, _, err := encode(c.given, job.Table{}, schemaOf(t, c.trained)); got != c.want {
			t.Errorf("%q after %q: got %s, %v, want %s", c.given, c.trained, got, err, c.want)
		}
	}
}
