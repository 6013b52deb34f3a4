package pjrt

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// mock is a build of testdata/mock.c.
type mock struct {
	t            *testing.T
	library, log string
}

// newMock builds it at a path in a new folder.
func newMock(t *testing.T, path string, flags ...string) mock {
	t.Helper()
	tooltest.Need(t, "gcc")
	dir := t.TempDir()
	m := mock{t: t, library: filepath.Join(dir, path), log: filepath.Join(dir, "log")}
	writeFile(t, m.log, "")
	writeFile(t, m.library, "")
	gcc := exec.CommandContext(t.Context(), "gcc", "-shared", "-fPIC", "-I", headerFolder(t), "-o", m.library, "testdata/mock.c",
		fmt.Sprintf("-DREAL=%q", tooltest.PJRT(t)), fmt.Sprintf("-DLOG=%q", m.log))
	gcc.Args = append(gcc.Args, flags...)
	if output, err := gcc.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return m
}

// newGPUMock also stands in for the driver, and hides the user's settings.
func newGPUMock(t *testing.T, path string) mock {
	t.Helper()
	m := newMock(t, path, "-DGPU")
	substitute(t, &cudaDriverLibrary, m.library)
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if strings.HasPrefix(name, "XLA_") || strings.HasPrefix(name, "CUDA_") {
			unsetenv(t, name)
		}
	}
	return m
}

func (m mock) open(config Config) *device {
	m.t.Helper()
	config.Library = m.library
	opened, _, err := New(config)
	must(m.t, err)
	m.t.Cleanup(func() { must(m.t, opened.Close()) })
	return opened.(*device)
}

// calls returns the lines that were logged since the last time, joined by spaces.
func (m mock) calls() string {
	m.t.Helper()
	text, err := os.ReadFile(m.log)
	must(m.t, err)
	must(m.t, os.Truncate(m.log, 0))
	return strings.Join(strings.Fields(string(text)), " ")
}

// waitFor reports whether a line is logged before long.
func (m mock) waitFor(line string) bool {
	for start := time.Now(); time.Since(start) < patience; time.Sleep(time.Millisecond) {
		if text, _ := os.ReadFile(m.log); strings.Contains(string(text), line+"\n") {
			return true
		}
	}
	return false
}

// patience is how long a test waits for what should happen at once.
const patience = 20 * time.Second

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), 0o644))
}

func substitute(t *testing.T, variable *string, value string) {
	old := *variable
	*variable = value
	t.Cleanup(func() { *variable = old })
}

func unsetenv(t *testing.T, name string) {
	t.Helper()
	t.Setenv(name, "") // which puts it back afterwards
	must(t, os.Unsetenv(name))
}
