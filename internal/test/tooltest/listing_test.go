package tooltest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

type recorder struct {
	testing.TB
	errors string
}

func (r *recorder) Errorf(format string, args ...any) {
	r.errors += fmt.Sprintf(format, args...) + "\n"
}

func TestARemovalFailsEvenWhilePinning(t *testing.T) {
	for pin, wantFile := range map[string]string{"": "kept\nremoved\n", "1": "added\nkept\nremoved\n"} {
		t.Setenv("TRAINHOST_PIN", pin)
		path := filepath.Join(t.TempDir(), "list.txt")
		if err := os.WriteFile(path, []byte("kept\nremoved\n"), 0o644); err != nil {
			t.Fatal(err)
		}
		r := &recorder{TB: t}
		CheckListing(r, path, []string{"kept", "added"})
		if !strings.Contains(r.errors, "gone or has changed: removed") || strings.Contains(r.errors, ": added") != (pin == "") {
			t.Errorf("with TRAINHOST_PIN=%q the errors are:\n%s", pin, r.errors)
		}
		if got, _ := os.ReadFile(path); string(got) != wantFile {
			t.Errorf("with TRAINHOST_PIN=%q the file holds %q, want %q", pin, got, wantFile)
		}
	}
}
