package tooltest

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"testing"
)

// Python is an interpreter that has the packages a test needs.
type Python struct{ path string }

// NeedPython ends the test unless the interpreter that TRAINHOST_PYTHON names, or else python3, has all the packages.
func NeedPython(t testing.TB, packages ...string) Python {
	t.Helper()
	const find = "import importlib.util, sys; sys.exit(not all(map(importlib.util.find_spec, sys.argv[1:])))"
	path := cmp.Or(os.Getenv("TRAINHOST_PYTHON"), "python3")
	if err := exec.CommandContext(t.Context(), path, append([]string{"-c", find}, packages...)...).Run(); err != nil {
		Missing(t, fmt.Sprintf("needs Python with %v; set TRAINHOST_PYTHON to such an interpreter (%s: %v)", packages, path, err))
	}
	return Python{path}
}

// Run runs a script and returns its standard output. It ends the test if the script fails.
func (p Python) Run(t testing.TB, script string, args ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), p.path, append([]string{"-B", script}, args...)...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", script, err, output, &stderr)
	}
	return output
}
