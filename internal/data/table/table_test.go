package table

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

func quiet(string, ...any) {}

func admitAll(int64) error { return nil }

// fitUsual returns the schema of a job that reads x and y.
func fitUsual(t *Table, options job.Table) (*Schema, error) {
	wants := []Want{{Name: "x", Input: true}, {Name: "y", Target: true}}
	layout, fitted, err := Fit(t, Request{Table: options, Wants: wants, IsImage: func(string) bool { return false }, Inform: quiet})
	return NewSchema(layout, fitted["x"], fitted["y"]), err
}

// encode returns a table's inputs and labels as text, by the known schema or else by its own.
func encode(text string, options job.Table, known *Schema) (string, *Schema, error) {
	t, err := Parse(strings.NewReader(text), Options{Table: options, Known: known, Admit: admitAll, Inform: quiet})
	if err == nil && known == nil {
		known, err = fitUsual(t, options)
	}
	if err != nil {
		return "", nil, err
	}
	x, err := known.ReadInputs(t, "x", known.Inputs, tensor.Float64, quiet)
	if err != nil {
		return "", nil, err
	}
	y, spellings, err := known.ReadLabels(t, "y", known.Labels)
	if err != nil {
		return fmt.Sprint(x.Float64s()), known, err
	}
	return fmt.Sprint(x.Float64s(), y.Float64s(), spellings), known, nil
}

const (
	rows  = "1200.5,red,0.25,yes\n-3,blue,0.5,no\n14,red,1,no\n"
	clean = "size,colour,share,label\n" + rows
	want  = "[1200.5 1 0.25 -3 0 0.5 14 1 1] [0 1 1] [yes no]"
)

var savedForms = map[string]string{
	"clean":                clean,
	"no last line break":   strings.TrimSpace(clean),
	"tabs":                 strings.ReplaceAll(clean, ",", "\t"),
	"bars":                 strings.ReplaceAll(clean, ",", " | "),
	"aligned by spaces":    strings.ReplaceAll(clean, ",", "   "),
	"sep line":             "sep=~\n" + strings.ReplaceAll(clean, ",", "~"),
	"decimal commas":       "size;colour;share;label\n1.200,5;red;0,25;yes\n-3;blue;0,5;no\n14;red;1;no\n",
	"commas and no header": "1200,5;red;0,25;yes\n-3,0;blue;0,5;no\n14,0;red;1,0;no\n",
	"formatted numbers":    "size,colour,share,label\n\"$1,200.50\",red,25%,yes\n(3),blue,50 %,no\n１４,red,100%,no\n",
	"spaced thousands":     "size;colour;share;label\n1\u202f200,5;red;,25;yes\n\u22123;blue;5e-1;no\n+14;red;1,;no\n",
	"quotes":               "\"size\", \"colour\" ,\"sh\"\"are\n%\",\"label\"\n" + strings.ReplaceAll(rows, "red", `"red"`),
	"titles and blanks":    "Survey, 2024,,\nExported:,12\n,,,\n\n" + strings.ReplaceAll(clean, "\n", "\n\n"),
	"totals and notes":     clean + "Total,,1.75,\n\nSource: made up\n",
	"Markdown fence":       "```csv\n" + clean + "```\n",
	"no header":            rows,
	"title and no header":  "Survey\n" + rows,
	"comments":             "# made up\n# size,colour,share,label\n" + rows + "# the end\n",
	"joined files":         strings.Replace(clean, "-3", "size,colour,share,label\n-3", 1),
	"trailing separators":  strings.ReplaceAll(clean, "\n", ",,\n"),
	"empty first column":   "," + strings.ReplaceAll(clean, "\n", "\n,"),
	"pandas index":         ",size,colour,share,label\n7,1200.5,red,0.25,yes\n2,-3,blue,0.5,no\n5,14,red,1,no\n",
	"pandas names":         "0,1,2,3\n" + rows,
	"R row names":          "size,colour,share,label\n1,1200.5,red,0.25,yes\n2,-3,blue,0.5,no\n3,14,red,1,no\n",
	"counting id":          "RowId,size,colour,share,label\n1,1200.5,red,0.25,yes\n2,-3,blue,0.5,no\n3,14,red,1,no\n",
	"label first":          " LABEL ,size,colour,share\nyes,1200.5, Red ,0.25\nno,-3,blue,0.5\nno,14,RED.,1\n",
}

func TestSavedFormsGiveTheCleanResult(t *testing.T) {
	for name, text := range savedForms {
		if got, _, err := encode(text, job.Table{}, nil); got != want || err != nil {
			t.Errorf("%s: got %s, %v", name, got, err)
		}
	}
}

func numbered(format string) string {
	var text strings.Builder
	for i := range 30 {
		fmt.Fprintf(&text, format+"\n", i)
	}
	return text.String()
}

func TestRefusalsNameTheWayOut(t *testing.T) {
	for _, c := range []struct {
		text, message string
		remedy        *job.Table
	}{
		{clean + "5,red,,no\n", `line 5 (row 4 of the data), column "share": the value is missing`, &job.Table{DropColumns: []string{"Share"}}},
		{clean + "big,red,1,no\n", `column "size": "big" is not a number`, &job.Table{TextColumns: []string{"size"}}},
		{"a;b\n1.234;1\n2.500;0\n", `"1.234" could be 1.234 or 1234; set data.decimal`, &job.Table{Decimal: ","}},
		{"a,b\n\"1,234\",1\n7,0\n", `"1,234" could be 1234 or 1.234`, &job.Table{Decimal: "."}},
		{"0,1,2\n3,1,0\n2,2,1\n", "line 1 could be the header or a row; set data.header", &job.Table{Header: new(false)}},
		{"x,2,3\n3,1,0\n2,2,1\n", "line 1 could be the header or a row", &job.Table{Header: new(true)}},
		{"a:b\n1:2\n3:4\n", "set data.separator", &job.Table{Separator: ":"}},
		{"w,label\n" + numbered("%d kg,1"), `column "w" has numbers with units`, &job.Table{TextColumns: []string{"w"}}},
		{"a;b\n1,5;1\n2,5;0\n3.5;1\n", `"3.5" has another decimal mark`, nil},
		{"a,b\n1,5,2,5\n3,5,4,5\n", "line 1 has 2 fields, but the rows below have 4", nil},
		{clean + "5,red,1,no,more\n" + rows, "line 5 has 5 fields, but the table has 4 columns", nil},
		{clean + "5,re", `the file is cut short`, nil},
		{clean + "5,red,1,\"no\n" + rows, "line 5: a quoted field does not end", nil},
		{clean + "1e39,red,1,no\n", "too large for float32", nil},
		{"size,label\n", "no rows", nil},
	} {
		if _, _, err := encode(c.text, job.Table{}, nil); err == nil || !strings.Contains(err.Error(), c.message) {
			t.Errorf("%q: got %v, want %s", c.text, err, c.message)
		}
		if c.remedy == nil {
			continue
		}
		if _, _, err := encode(c.text, *c.remedy, nil); err != nil {
			t.Errorf("%q with %+v: %v", c.text, *c.remedy, err)
		}
	}
	if _, _, err := encode(clean, job.Table{Label: []string{"color"}}, nil); err == nil || !strings.Contains(err.Error(), `did you mean "colour"?`) {
		t.Errorf("a misspelled label: got %v", err)
	}
}

func TestIDsAreLeftOutUnlessListed(t *testing.T) {
	text := "customer,size,label\n" + numbered("c-%d,2,1")
	for listed, want := range map[string][]int{"": {0}, "customer": {30, 0}} {
		_, schema, err := encode(text, job.Table{TextColumns: strings.Fields(listed)}, nil)
		if err != nil || !slices.EqualFunc(Spans(schema.Inputs), want, func(s Span, categories int) bool { return s.OneHot == categories }) {
			t.Errorf("text_columns %q: got %+v, %v", listed, schema, err)
		}
	}
}

func TestAnotherTableFitsTheSchema(t *testing.T) {
	_, schema, _ := encode(clean, job.Table{}, nil)
	for text, want := range map[string]string{
		"Label;extra;SHARE;colour;size\nno;;0,5;BLUE;2\n": "[2 0 0.5] [0] [no]",
		"share,size,colour\n0.5,2,green\n":                "[2 2 0.5]",
		"2,red,0.5,no\n":                                  "[2 1 0.5] [0] [no]",
		"2,red,0.5\n":                                     "[2 1 0.5]",
	} {
		if got, _, err := encode(text, job.Table{}, schema); got != want {
			t.Errorf("%q: got %s, %v, want %s", text, got, err, want)
		}
	}
	if _, _, err := encode("size,color,share\n1,red,2\n", job.Table{}, schema); err == nil || !strings.Contains(err.Error(), `no column "colour"`) {
		t.Errorf("a missing column: got %v", err)
	}
}

func FuzzTable(f *testing.F) {
	for _, text := range savedForms {
		f.Add(text, uint8(0))
	}
	f.Add("sep=\xd3\n"+clean, uint8(0))
	_, known, _ := encode(clean, job.Table{}, nil)
	f.Fuzz(func(t *testing.T, text string, choice uint8) {
		options := job.Table{Header: []*bool{nil, new(true), new(false)}[choice%3], Separator: []string{"", " ", "§"}[choice/3%3]}
		_, _, _ = encode(text, options, known)
		got, schema, err := encode(text, options, nil)
		if err != nil {
			return
		}
		if err := schema.Check(); err != nil {
			t.Errorf("the fitted schema is refused: %v", err)
		}
		if x, _, _ := strings.Cut(got, "]"); strings.Contains(x, "NaN") || strings.Contains(x, "Inf") {
			t.Errorf("got %s", got)
		}
	})
}

func TestRepeatedNamesAreToldApart(t *testing.T) {
	table, err := Parse(strings.NewReader("a,a,a.1,a,b\n1,2,3,4,5\n"), Options{Admit: admitAll, Inform: quiet})
	if err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(table.names(), []string{"a", "a.2", "a.1", "a.3", "b"}) {
		t.Errorf("got %q", table.names())
	}
}
