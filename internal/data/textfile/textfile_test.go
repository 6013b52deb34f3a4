package textfile

import (
	"bytes"
	"compress/gzip"
	"strings"
	"testing"
	"unicode/utf8"
)

func quiet(string, ...any) {}

func admitAll(int64) error { return nil }

func gzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return packed.String()
}

const want = "aé\nb\n"

var forms = []string{
	want, "\ufeffaé\r\nb\r\n", "aé\rb\r\x1a", "aé\r\r\nb\r\r\n", "a\xe9\nb\n", gzipped(want),
	"\xff\xfea\x00\xe9\x00\n\x00b\x00\n\x00", "\xfe\xff\x00a\x00\xe9\x00\n\x00b\x00\n", "a\x00\xe9\x00\n\x00b\x00\n\x00",
	"\xff\xfe\x00\x00a\x00\x00\x00\xe9\x00\x00\x00\n\x00\x00\x00b\x00\x00\x00\n\x00\x00\x00",
}

func TestEveryEncodingGivesTheSameText(t *testing.T) {
	for _, form := range forms {
		if got, err := Decode([]byte(form), admitAll, quiet); got != want || err != nil {
			t.Errorf("%q: got %q, %v", form, got, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	for content, message := range map[string]string{
		"":                      "empty",
		"<!DOCTYPE html>":       "web page",
		"PK\x03\x04":            "workbook",
		gzipped(want)[:20]:      "cut short",
		"\xff\xfea\x00b":        "cut short",
		"abc\ndef\x00ghi":       "line 2 has a zero byte",
		"é\né\ncaf\xe9 au lait": "line 3 is not UTF-8",
	} {
		if _, err := Decode([]byte(content), admitAll, quiet); err == nil || !strings.Contains(err.Error(), message) {
			t.Errorf("%q: got %v, want %s", content, err, message)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, form := range forms {
		f.Add([]byte(form))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		if text, _ := Decode(content, admitAll, quiet); !utf8.ValidString(text) || strings.ContainsAny(text, "\r\x00") {
			t.Errorf("got %q", text)
		}
	})
}
