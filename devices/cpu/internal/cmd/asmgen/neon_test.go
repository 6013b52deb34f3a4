//go:build asmgen

package main

import (
	"encoding/hex"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const disassembler = "aarch64-linux-gnu-objdump"

var (
	encodedLine      = regexp.MustCompile(`WORD \$0x([0-9a-f]{8}) // (.*)`)
	disassembledLine = regexp.MustCompile(`(?m)^ *[0-9a-f]+:\t([0-9a-f]{8}) \t(.*)$`)
)

// encodedLines returns the matches of encodedLine in all of the device's assembly.
func encodedLines(t *testing.T) (lines [][]string) {
	root := os.DirFS("../..")
	err := fs.WalkDir(root, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, "_arm64.s") {
			return err
		}
		text, err := fs.ReadFile(root, path)
		lines = append(lines, encodedLine.FindAllStringSubmatch(string(text), -1)...)
		return err
	})
	if err != nil || len(lines) == 0 {
		t.Fatalf("found %d encoded instructions: %v", len(lines), err)
	}
	return lines
}

func TestWordsDisassembleToTheirComments(t *testing.T) {
	if _, err := exec.LookPath(disassembler); err != nil && os.Getenv("CI") != "true" {
		t.Skipf("needs %s, from Debian's binutils-aarch64-linux-gnu", disassembler)
	}
	lines := encodedLines(t)
	var code []byte
	for _, line := range lines {
		word, err := hex.DecodeString(line[1])
		if err != nil {
			t.Fatal(err)
		}
		slices.Reverse(word)
		code = append(code, word...)
	}
	path := filepath.Join(t.TempDir(), "code")
	if err := os.WriteFile(path, code, 0o600); err != nil {
		t.Fatal(err)
	}
	listing, err := exec.CommandContext(t.Context(), disassembler, "-D", "-b", "binary", "-m", "aarch64", path).Output()
	if err != nil {
		t.Fatal(err)
	}
	meanings := map[string]string{}
	for _, line := range disassembledLine.FindAllStringSubmatch(string(listing), -1) {
		meanings[line[1]] = strings.Join(strings.Fields(line[2]), " ")
	}
	for _, line := range lines {
		if meanings[line[1]] != line[2] {
			t.Fatalf("%s disassembles to %q", line[0], meanings[line[1]])
		}
	}
}
