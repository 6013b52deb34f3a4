package main

import (
	"os"
	"path/filepath"
	"testing"
)

func TestHashFollowsTheSourcesThatMatter(t *testing.T) {
	t.Chdir(t.TempDir())
	write := func(name, text string) {
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("go.mod", "module example.test\n\ngo 1.24\n")
	write("sdk/sdk.go", "package sdk\n")
	previous := ""
	for _, edit := range []struct {
		file, text string
		changes    bool
	}{
		{"plugin/a.go", "package plugin\n\nimport _ \"example.test/sdk\"\n", true},
		{"sdk/sdk.go", "package sdk\r\n", false},
		{"sdk/sdk_test.go", "package sdk\n", false},
		{"unused/a.go", "package unused\n", false},
		{"sdk/sdk.go", "package sdk\n\nconst A = 1\n", true},
		{"plugin/b.go", "package plugin\n", true},
	} {
		write(edit.file, edit.text)
		hash, err := hashSources(t.Context(), []string{"example.test/plugin"})
		if err != nil {
			t.Fatal(err)
		}
		if changed := hash != previous; changed != edit.changes {
			t.Errorf("writing %q to %s: hash changed = %v", edit.text, edit.file, changed)
		}
		previous = hash
	}
}
