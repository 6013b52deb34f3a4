package safetext

import (
	"strings"
	"testing"
)

func TestLine(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{"", ""},
		{`it's "β₁" in C:\runs 学習`, `it's "β₁" in C:\runs 学習`},
		{"a\r\nb\tc\x00", `a\r\nb\tc\x00`},
		{"\x1b[2Jgone\x7f", `\x1b[2Jgone\x7f`},
		{"\u009b1m\u202eevil\u2028", `\u009b1m\u202eevil\u2028`},
		{"bad\xff\xc3", `bad\xff\xc3`},
		{strings.Repeat("é", 1000), strings.Repeat("é", 1000)},
		{strings.Repeat("é", 1001), strings.Repeat("é", 1000) + "..."},
	} {
		if got := Line(c.text); got != c.want {
			t.Errorf("Line(%q) = %q, want %q", c.text, got, c.want)
		}
	}
}

func TestProseKeepsWhatOnlyLaysOutText(t *testing.T) {
	const kept = "a\tb\n👩\u200d🚀 \\"
	if got, want := Prose(kept+"\x1b[2J\r\u009b\u202e"), kept+`\x1b[2J\r\u009b\u202e`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
