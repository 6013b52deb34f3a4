package tooltest

import (
	"os"
	"slices"
	"strings"
	"testing"
)

// CheckListing pins a public surface to a file with one promise on each line. It fails if a line is missing from
// current, or the reverse. With TRAINHOST_PIN=1 it adds the new lines to the file; it never removes one.
func CheckListing(t testing.TB, path string, current []string) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	pinned := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range pinned {
		if !slices.Contains(current, line) {
			t.Errorf("%s promises this, but it is gone or has changed: %s", path, line)
		}
	}
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(pinned, current))))
	if os.Getenv("TRAINHOST_PIN") == "1" {
		if err := os.WriteFile(path, []byte(strings.Join(all, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
		return
	}
	for _, line := range all {
		if !slices.Contains(pinned, line) {
			t.Errorf("this is new; if it is to be kept for good, run the test with TRAINHOST_PIN=1 to add it to %s: %s", path, line)
		}
	}
}
