package tokenizer

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func matchesOf(t *testing.T, find pattern, text string) []string {
	t.Helper()
	var e encoder
	var matches []string
	e.begin(len(text))
	find(&e, text, func(start, end int) { matches = append(matches, text[start:end]) })
	if e.err != nil {
		t.Fatal(e.err)
	}
	return matches
}

func mustCompile(t *testing.T, source string) pattern {
	t.Helper()
	find, err := compileRegex(source)
	if err != nil {
		t.Fatal(err)
	}
	return find
}

func TestScannersEqualTheirExpressions(t *testing.T) {
	alphabet := []rune("''''   \n\r\t\u00a0\u3000sSſtrRevmlLdé中12½.!\u0301🙂")
	random := rand.New(rand.NewPCG(1, 2))
	for source, scan := range scanners {
		regex := mustCompile(t, source)
		for range 3000 {
			text := make([]rune, random.IntN(20))
			for i := range text {
				text[i] = alphabet[random.IntN(len(alphabet))]
			}
			if got, want := matchesOf(t, scan, string(text)), matchesOf(t, regex, string(text)); !slices.Equal(got, want) {
				t.Fatalf("%s: got %q, want %q", source, got, want)
			}
		}
	}
}

func TestExpressionsMeanWhatTheyDoInOniguruma(t *testing.T) {
	for _, c := range [][3]string{
		{`^.|.$`, "abc\ndef\n", "a|c|d|f"},
		{`\p{L}+`, "a\u1c89!", "a\u1c89"}, // a letter since Unicode 16
		{`\w+`, "a‿\u0903-b", "a‿\u0903|b"},
		{`(?i:k|'[s-t])`, "\u212a'ſ'T", "\u212a|'ſ|'T"},
		{`a++a|b{,2}c`, "aaa bbbc", "bbc"},
		{`[^\S\x20]|[\x{1F642}-]`, " \u0085🙂-", "\u0085|🙂|-"},
		{`b*`, "abba", "|bb|"},
	} {
		if got := strings.Join(matchesOf(t, mustCompile(t, c[0]), c[1]), "|"); got != c[2] {
			t.Errorf("%s found %q in %q, want %q", c[0], got, c[1], c[2])
		}
	}
}

func TestAnExpressionStopsWhenItsTimeIsSpent(t *testing.T) {
	e := encoder{patternTime: -1}
	matches := 0
	mustCompile(t, `a|b`)(&e, "aaaa", func(int, int) { matches++ })
	if matches != 1 || e.err == nil || !strings.Contains(e.err.Error(), "too much time") {
		t.Errorf("it went on for %d matches (%v)", matches, e.err)
	}
}
