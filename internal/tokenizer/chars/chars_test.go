package chars

import (
	"strings"
	"testing"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

func TestNormalize(t *testing.T) {
	for _, c := range []struct {
		form       norm.Form
		text, want string
	}{
		{norm.NFC, "e\u0302\u0323 \u1100\u1161\u11a8 \u212b", "ệ 각 \u00c5"},
		{norm.NFD, "ệ각", "e\u0323\u0302\u1100\u1161\u11a8"},
		{norm.NFKC, "ﬁ ｶﾞ", "fi ガ"},
		{norm.NFKC, "\u32ff", "\u32ff"}, // newer than the library's tables
		{norm.NFC, "e" + strings.Repeat("\u0316", 40) + "\u0301", "é" + strings.Repeat("\u0316", 40)},
	} {
		got, done := "", 0
		Normalize(c.form, c.text, func(start, end int, with string) {
			got += c.text[done:start] + with
			done = end
		})
		if got += c.text[done:]; got != c.want {
			t.Errorf("%+q became %+q, want %+q", c.text, got, c.want)
		}
	}
}

func TestCategoriesAgreeWithGoOnTheOldScripts(t *testing.T) {
	for _, name := range []string{"L", "Lu", "M", "N", "Nd", "P", "S", "Z", "Cc"} {
		set := Property(name)
		others := set.Complement()
		for r := range rune(0x800) {
			if want := unicode.Is(unicode.Categories[name], r); set.Has(r) != want || others.Has(r) == want {
				t.Errorf("%U in %s is not %v", r, name, want)
			}
		}
	}
}
