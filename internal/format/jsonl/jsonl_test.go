package jsonl

import (
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

var errLimit = errors.New("over the limit")

func newReader(text string) *Reader {
	return NewReader(strings.NewReader(text), func(bytes int64) error {
		if bytes > 8<<20 {
			return errLimit
		}
		return nil
	})
}

func TestFieldsKeepTheirOrderAndSpelling(t *testing.T) {
	long := strings.Repeat("é", bufferBytes)
	deep := strings.Repeat("[", 100_000) + strings.Repeat("]", 100_000)
	r := newReader(`{"z":1.50,"a" : -1E+3 , "big":123456789012345678901234567890,"n":NaN,"z":null}` + "\r\n\n  \n" +
		`{"k\u00e9":"a\"\\\n\ud83d\ude00","t":true,"m":[{"role":"]}"}]}` + "\n{ }\n" + `{"long":"` + long + `","deep":` + deep + `}`)
	for _, want := range []struct {
		line   int
		fields []Field
	}{
		{1, []Field{{"z", "1.50", Number}, {"a", "-1E+3", Number}, {"big", "123456789012345678901234567890", Number},
			{"n", "NaN", Number}, {"z", "null", Null}}},
		{4, []Field{{"ké", "a\"\\\n😀", String}, {"t", "true", Bool}, {"m", `[{"role":"]}"}]`, Nested}}},
		{5, nil},
		{6, []Field{{"long", long, String}, {"deep", deep, Nested}}},
	} {
		got, err := r.Next()
		if err != nil || !slices.Equal(got, want.fields) || r.Line() != want.line {
			t.Fatalf("line %d: got %.80v on line %d, %v", want.line, got, r.Line(), err)
		}
	}
	if _, err := r.Next(); !errors.Is(err, io.EOF) {
		t.Errorf("got %v at the end", err)
	}
}

func TestErrorsSayWhatALineIs(t *testing.T) {
	for line, want := range map[string]string{
		`[{"a":1}]`:                             "line 2 is a JSON array",
		"[" + strings.Repeat(`{"a":1},`, 1<<20): "line 2 is a JSON array",
		"a,b\n":                                 `starts with "a,b"`,
		"{\n":                                   "does not end there",
		`{"a":1`:                                "cut short in line 2",
		`{"a":"x`:                               "cut short in line 2",
		`{"a":[1,`:                              "cut short in line 2",
		`{'a':1}`:                               "a key in double quotes belongs at character 2",
		`{"é" 1}`:                               "a colon belongs at character 6",
		`{"a":1,}`:                              "a key in double quotes",
		`{"a":1 "b":2}`:                         "a comma or a }",
		`{"a":None}`:                            "a value belongs",
		`{"a":1.}`:                              "a value belongs",
		`{"a":"\q"}`:                            "valid escapes",
		`{"a":1}{"a":2}`:                        "the end of the line",
		`{"a":"` + strings.Repeat("x", 3<<20):   "line 2: over the limit",
		"{" + strings.Repeat(`"":0,`, 1<<17):    "line 2: over the limit",
	} {
		r := newReader("{}\n" + line)
		_, _ = r.Next()
		if _, err := r.Next(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %s", line, err, want)
		}
	}
}

// FuzzNext checks that whatever encoding/json takes for an object is read, with the same keys.
func FuzzNext(f *testing.F) {
	f.Add(`{"a":1e5,"b":"x\ty","c":[{"d":null}],"e":false}`)
	f.Fuzz(func(t *testing.T, line string) {
		fields, err := newReader(line).Next()
		var want map[string]json.RawMessage
		isLine := utf8.ValidString(line) && !strings.Contains(line, "\n")
		if !isLine || json.Unmarshal([]byte(line), &want) != nil || want == nil {
			return
		}
		keys := map[string]bool{}
		for _, field := range fields {
			keys[field.Key] = true
			if want[field.Key] == nil {
				t.Errorf("got the key %q", field.Key)
			}
		}
		if err != nil || len(keys) != len(want) {
			t.Errorf("got %v, %v", fields, err)
		}
	})
}
