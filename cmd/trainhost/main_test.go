package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/trainhost/trainhost/internal/files"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"trainhost": main})
}

func TestScripts(t *testing.T) {
	root, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	// Scripts get an empty home, so they share these to compile nothing twice.
	goEnv, err := exec.Command("go", "env", "GOCACHE", "GOMODCACHE").Output()
	if err != nil {
		t.Fatal(err)
	}
	buildCache, moduleCache, _ := strings.Cut(strings.TrimSpace(string(goEnv)), "\n")
	ownCache, err := files.CacheDir()
	if err != nil {
		ownCache = t.TempDir()
	}
	shared := []string{"REPO=" + root, "TRAINHOST_CACHE=" + ownCache, "GOCACHE=" + buildCache, "GOMODCACHE=" + moduleCache}
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, shared...)
			env.Setenv("BINARIES", filepath.SplitList(env.Getenv("PATH"))[0])
			env.Setenv("XLA", os.Getenv("TRAINHOST_TEST_PJRT"))
			return nil
		},
		Condition: func(name string) (bool, error) {
			if name != "pjrt" {
				return false, fmt.Errorf("there is no condition %q", name)
			}
			return os.Getenv("TRAINHOST_TEST_PJRT") != "" || os.Getenv("CI") == "true", nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "replace": replace, "copy-plugin": copyPlugin},
	})
}

// exits STATUS ARG... runs trainhost and requires that exit status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec("trainhost", args[1:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

// copy-plugin FROM TO copies a plugin's source into a Go module of its own, which takes the SDK from this repository.
func copyPlugin(ts *testscript.TestScript, _ bool, args []string) {
	const module = "github.com/trainhost/trainhost"
	dir := ts.MkAbs(args[1])
	ts.Check(os.CopyFS(dir, os.DirFS(args[0])))
	_, requirements, _ := strings.Cut(ts.ReadFile(filepath.Join(ts.Getenv("REPO"), "go.mod")), "\n")
	goMod := fmt.Sprintf("module example.com/changed\n%s\nrequire %s v0.0.0\nreplace %[2]s => %q\n", requirements, module, ts.Getenv("REPO"))
	ts.Check(os.WriteFile(filepath.Join(dir, "go.mod"), []byte(goMod), 0o644))
}

// replace FILE OLD NEW edits a file, which must contain OLD.
func replace(ts *testscript.TestScript, _ bool, args []string) {
	text := ts.ReadFile(args[0])
	if !strings.Contains(text, args[1]) {
		ts.Fatalf("%s does not contain %q", args[0], args[1])
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(strings.ReplaceAll(text, args[1], args[2])), 0o644))
}
