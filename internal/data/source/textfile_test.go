package source

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"
)

func textOf(content string, options textOptions) (string, error) {
	options.Admit = func(int64) error { return nil }
	file := &textFile{content: strings.NewReader(content), size: int64(len(content)), options: options}
	size, err := file.measure()
	if err != nil {
		return "", err
	}
	text, err := file.readMeasured(size)
	return string(text), err
}

func gzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return packed.String()
}

const want = "aé\nb\n"

var forms = []string{
	want, "\ufeffaé\r\nb\r\n", "aé\rb\r\x1a", "aé\r\r\nb\r\r\n", gzipped(want),
	"\xff\xfea\x00\xe9\x00\n\x00b\x00\n\x00", "\xfe\xff\x00a\x00\xe9\x00\n\x00b\x00\n",
	"\xff\xfe\x00\x00a\x00\x00\x00\xe9\x00\x00\x00\n\x00\x00\x00b\x00\x00\x00\n\x00\x00\x00",
}

func TestAMarkOrUTF8ComesBeforeTheNamedEncoding(t *testing.T) {
	for _, name := range []string{"", "windows-1251", "utf-16be", "UTF-8"} {
		for _, form := range forms {
			if got, err := textOf(form, textOptions{Encoding: name}); got != want || err != nil {
				t.Errorf("%q with %q: got %q, %v", form, name, got, err)
			}
		}
	}
}

func TestOtherEncodingsNeedTheirName(t *testing.T) {
	for name, c := range map[string]struct{ content, want string }{
		"latin1":    {"a\r\ncaf\xe9", "a\ncafé"},
		"cp1251":    {"a\n\xe4\xe0", "a\nда"},
		"cp437":     {"a\rcaf\x82", "a\ncafé"},
		"Shift_JIS": {"a\n\x94\x4c", "a\n猫"},
		"utf-16be":  {"a\n\x00\xe9", "\u610aé"},
	} {
		if got, err := textOf(c.content, textOptions{Encoding: name}); got != c.want || err != nil {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
		_, err := textOf(c.content, textOptions{})
		if err == nil || !strings.Contains(err.Error(), "line 2") || !strings.Contains(err.Error(), "data.encoding") {
			t.Errorf("%s without its name: got %v", name, err)
		}
	}
	if got, err := textOf("\x1b$BG-\x1b(B", textOptions{Encoding: "iso-2022-jp"}); got != "猫" {
		t.Errorf("iso-2022-jp: got %q, %v", got, err)
	}
}

func TestVersion1NeededNoName(t *testing.T) {
	for _, form := range []string{"a\xe9\nb\n", "a\x00\xe9\x00\n\x00b\x00\n\x00", "\x00a\x00\xe9\x00\n\x00b\x00\n", want} {
		if got, err := textOf(form, textOptions{Version1: true}); got != want || err != nil {
			t.Errorf("%q: got %q, %v", form, got, err)
		}
	}
}

func TestUnreadableTexts(t *testing.T) {
	for _, c := range []struct{ content, encoding, message string }{
		{"", "", "empty"},
		{"PK\x03\x04", "", "workbook"},
		{gzipped(want)[:20], "", "cut short"},
		{"\xff\xfea\x00b", "", "cut short"},
		{"abc\ndef\x00ghi", "", "line 2 has a zero byte"},
		{"a\x00b\x00", "windows-1252", "line 1 has a zero byte"},
		{want, "ansi", `no encoding is called "ansi"`},
		{"a\n\x81", "shift_jis", "line 2 is neither UTF-8 nor shift_jis"},
		{"\ufeffa\ncaf\xe9", "windows-1252", "line 2 is not UTF-8, though the file's byte-order mark says so"},
	} {
		if _, err := textOf(c.content, textOptions{Encoding: c.encoding}); err == nil || !strings.Contains(err.Error(), c.message) {
			t.Errorf("%q: got %v, want %s", c.content, err, c.message)
		}
	}
}

func FuzzText(f *testing.F) {
	for _, form := range forms {
		f.Add(form, uint8(0))
	}
	f.Fuzz(func(t *testing.T, content string, choice uint8) {
		options := []textOptions{{}, {Version1: true}, {Encoding: "gbk"}, {Encoding: "utf-16le"}}[choice%4]
		if text, _ := textOf(content, options); !utf8.ValidString(text) || strings.ContainsAny(text, "\r\x00") {
			t.Errorf("got %q", text)
		}
	})
}

func TestATextIsTheSameWhereverItsReadsEnd(t *testing.T) {
	content := strings.NewReader("\ufeff\ufeff猫\r\r\n\x1a😀\r\ré\r\n\ufeff\r\x1a")
	text, err := io.ReadAll(clean(iotest.OneByteReader(content), &cleaner{}))
	if string(text) != "猫\n\x1a😀\n\né\n\ufeff\n" || err != nil {
		t.Errorf("got %q, %v", text, err)
	}
}

func TestTheEndOfALongFileDecidesItsEncoding(t *testing.T) {
	const lines = bufferBytes / 2
	valid := strings.Repeat("é\r\n", lines)
	for content, want := range map[string]string{valid: "é\n", valid + "\xe9": "Ã©\n"} {
		if got, err := textOf(content, textOptions{Encoding: "latin1"}); !strings.HasPrefix(got, want) || err != nil {
			t.Errorf("got %.10q, %v, want %q", got, err, want)
		}
	}
	if _, err := textOf(valid+"\xe9", textOptions{}); err == nil || !strings.Contains(err.Error(), fmt.Sprint("line ", lines+1)) {
		t.Errorf("got %v", err)
	}
}

func TestUnpackingIsBoundedWhereNothingIsHeld(t *testing.T) {
	const limit = 1 << 20
	path := filepath.Join(t.TempDir(), "a.csv.gz")
	text := "a,b\n" + strings.Repeat("1,2\n", 1000) + strings.Repeat(strings.Repeat(" ", 1000)+"\n", 10_000)
	if err := os.WriteFile(path, []byte(gzipped(text)), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := openTable(t.Context(), path, Request{MostBytes: limit}); err == nil || !strings.Contains(err.Error(), "unpacks to over") {
		t.Errorf("got %v", err)
	}
	if _, err := openTable(t.Context(), path, Request{MostBytes: 2 * limit}); err != nil {
		t.Error(err)
	}
}
