package conformance_test

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/host/conformance"
	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/host/internal/stock"
	"github.com/trainhost/trainhost/internal/test/tooltest"
	"github.com/trainhost/trainhost/internal/test/wattest"
)

//go:embed testdata/own_reduction.wat
var ownReduction string

//go:embed testdata/identity.wat
var identity string

func write(t *testing.T, name string, wasm []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, wasm, 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func gallery(t *testing.T) string {
	return write(t, "gallery.wasm", modeltest.Build(t, "testdata/gallery").Wasm)
}

func run(t *testing.T, path string, options conformance.Options) conformance.Report {
	t.Helper()
	report, err := conformance.Run(t.Context(), path, options)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func TestStockModulePasses(t *testing.T) {
	t.Parallel()
	wasm, err := stock.Wasm()
	if err != nil {
		t.Fatal(err)
	}
	var options conformance.Options
	if !tooltest.Thorough() { // one of each kind
		options.Components = []string{"batch_norm", "huber", "auc", "adamw", "sam", "distilbert"}
	}
	conformance.Test(t, write(t, "stock.wasm", wasm), options)
}

func TestVariantsAndOptions(t *testing.T) {
	path := gallery(t)
	report := run(t, path, conformance.Options{
		Components: []string{"calls_identity", "no_example", "bad_variant"}, Plugins: []string{write(t, "identity.wasm", wattest.Assemble(t, identity))},
		Set: map[string]map[string]any{"no_example": {"units": 3}},
	})
	for _, want := range []string{
		"  variants  center=true, mode=plain\n", "  untested  mode=unwritten: it refuses: that mode needs another option\n",
		"  FAILED    replicas, with center=true\n", "gallery.wasm: 35 passed, 1 failed, 15 skipped",
	} {
		if !strings.Contains(report.String(), want) {
			t.Errorf("the report lacks %q:\n%v", want, report)
		}
	}
	for want, options := range map[string]conformance.Options{
		`has no component "ok_kernal"; did you mean "ok_kernel"?`: {Components: []string{"ok_kernal"}},
		"units must be at least 1":                                {Set: map[string]map[string]any{"no_example": {"units": 0}}},
		"cannot read the plugin missing.wasm":                     {Plugins: []string{"missing.wasm"}},
	} {
		_, err := conformance.Run(t.Context(), path, options)
		if _, isUsage := errors.AsType[*host.JobError](err); !isUsage || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a JobError with %q", err, want)
		}
	}
}

// recorder keeps what Test reports as a failure.
type recorder struct {
	testing.TB
	failure string
}

func (r *recorder) Error(args ...any) { r.failure = fmt.Sprint(args...) }

func TestTestBuildsAFolderAndReportsAFailure(t *testing.T) {
	r := &recorder{TB: t}
	conformance.Test(r, "testdata/gallery", conformance.Options{Components: []string{"wrong_gradient"}})
	if !strings.Contains(r.failure, "FAILED    gradients") {
		t.Errorf("the failure is %q", r.failure)
	}
}
