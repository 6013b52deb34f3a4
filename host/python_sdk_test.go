package host_test

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/host/conformance"
	"github.com/trainhost/trainhost/internal/pluginbuild"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func buildPython(t *testing.T, dir string) (module string) {
	t.Helper()
	tooltest.NeedThorough(t)
	t.Parallel()
	module = filepath.Join(t.TempDir(), filepath.Base(dir)+".wasm")
	tooltest.Check(t, pluginbuild.Build(t.Context(), dir, module))
	return module
}

// checkCasesWith runs reference cases with a module's components in place of the stock ones.
func checkCasesWith(t *testing.T, module string, names ...string) {
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			checkCase(t, filepath.Join("../testdata/reference/cases", name), "cpu", host.AddPlugin(module))
		})
	}
}

// The cases are in testdata/python/functions/cases.py.
func TestPythonFunctionsMatchNumPy(t *testing.T) {
	const dir = "testdata/python/functions"
	module := buildPython(t, dir)
	python := tooltest.NeedPython(t, "numpy", "safetensors")
	job := loadJob(t, filepath.Join(dir, "job.yaml"), host.AddPlugin(module))
	// One call traces all cases, on a machine that may be busy.
	limits := host.Limits{PluginTime: 5 * time.Minute, PrepareTime: 5 * time.Minute}
	result, err := host.Train(t.Context(), job, host.Options{Dir: t.TempDir(), Limits: limits})
	tooltest.Check(t, err)
	python.Run(t, filepath.Join(dir, "compare.py"), filepath.Join(result.Dir, "model.safetensors"))
}

// The example has no renormalization and no virtual batches.
func TestPythonBatchNormPassesTheReferenceCases(t *testing.T) {
	module := buildPython(t, "../examples/plugins/batch-norm-python")
	conformance.Test(t, module, conformance.Options{})
	checkCasesWith(t, module,
		"bn-axis-list", "bn-frozen", "bn-large-mean", "bn-mixed-bfloat16", "bn-mixed-float16", "bn-nchw", "bn-no-center-no-scale",
		"bn-rank-3-and-5", "bn-regularizers", "bn-synchronized-uneven", "bn-unbiased-variance", "bn-unbiased-variance-rank-2",
		"bn-unfused", "dist-bn-4-replicas", "dist-empty-replica")
}

func TestPythonThatIsGuessedMatchesKeras(t *testing.T) {
	module := buildPython(t, "testdata/python/guesses")
	conformance.Test(t, module, conformance.Options{})
	checkCasesWith(t, module, "seq-gru-backwards-mirrored", "rule-lamb-mirrored")
}

func TestPythonReachesTheWholeABI(t *testing.T) {
	module := buildPython(t, "testdata/python/tour")
	conformance.Test(t, module, conformance.Options{})
	checkCasesWith(t, module, "method-sam-mirrored")

	for given, want := range map[string]string{
		"required: 1": "5 1 False a (1, 2) 3 same () inf tanh 10.0 Schedule(steps=[1, 2], bounds=Bounds(low=-1.0, high=3.0)) None",
		"inherited: 0, required: 2, flag: true, word: b, pair: 7, either: [1, 2], padding: 1, names: n, limit: 2, activation: null, " +
			"clip: null, schedule: {steps: [], bounds: {high: null}}, absent: {low: 0}": "0 2 True b (7, 7) [1, 2] [1] ('n',) 2.0 None None " +
			"Schedule(steps=[], bounds=Bounds(low=-1.0, high=None)) Bounds(low=0.0, high=None)",
	} {
		model := host.Set("model=[{type: options, " + given + "}, {type: dense, units: 2}]")
		job := loadJob(t, "testdata/python/functions/job.yaml", host.AddPlugin(module), model)
		core, logs := observer.New(zap.InfoLevel)
		_, err := host.Train(t.Context(), job, host.Options{Dir: t.TempDir(), Logger: zap.New(core)})
		tooltest.Check(t, err)
		isWanted := func(entry observer.LoggedEntry) bool { return strings.Contains(entry.Message, want) }
		if logs.Filter(isWanted).Len() == 0 {
			t.Errorf("with %s, the layer did not print\n%s\nThe log has %v", given, want, logs.All())
		}
	}
}

func TestPythonMistakesNameTheirLine(t *testing.T) {
	module := buildPython(t, "testdata/python/guesses/mistakes.py")
	train := func(settings ...string) error {
		overrides := []host.Override{host.AddPlugin(module), host.Set("model.cases.type=relu")}
		for _, setting := range settings {
			overrides = append(overrides, host.Set(setting))
		}
		_, err := host.Train(t.Context(), loadJob(t, "testdata/python/functions/job.yaml", overrides...), host.Options{Dir: t.TempDir()})
		return err
	}
	for setting, wanted := range map[string][]string{
		"optimizer=returns":         {"returns (mistakes.py, line 10) returns a value", "w.assign_sub"},
		"optimizer=counts":          {"counts (mistakes.py, line 18) changes self.t", "th.step()"},
		"model.cases.type=branches": {`"mistakes.py", line 25`, "th.where"},
		"model.cases.type=misfits":  {`"mistakes.py", line 30`, "do not broadcast"},
		"model.cases.type=forgets":  {"forgets (mistakes.py, line 33) must return a tensor"},

		"optimizer=rebinds":         {"rebinds (mistakes.py, line 38) computes with w and never writes it"},
		"optimizer=in_place":        {`computes with the slot "momentum" and never writes it`},
		"optimizer=remembers":       {"changes self.state", "w.slot(name)"},
		"optimizer=counts_globally": {"changes steps", "th.step()"},
		"model.cases.type=averages": {"changes self._mean", "th.variable("},
		"loss=undeclared":           {`th.Input(dtype="int")`},

		"model.cases.type=defines_keras_loss":     {"in the order (y_pred, y_true)"},
		"model.cases.type=defines_swapped_update": {"in the order (w, grad, lr)"},
		"model.cases.type=defines_own_rate":       {"gives it to update as rate"},
	} {
		err := train(setting)
		for _, want := range wanted {
			if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "trainhost/") {
				t.Errorf("%s: got %v, want %q and no frame of the SDK", setting, err, want)
			}
		}
	}
	const oneOutput = "model=[{type: dense, units: 1}]"
	tooltest.Check(t, train(oneOutput, "loss=squares", "optimizer=sound"))
	if err := train(oneOutput, "loss=pairs"); err == nil || !strings.Contains(err.Error(), "pairs each row with all others") {
		t.Errorf("a loss that broadcasts over the batch gave %v", err)
	}

	report, err := conformance.Run(t.Context(), module, conformance.Options{Components: []string{"branches"}})
	tooltest.Check(t, err)
	if !regexp.MustCompile(`\n {22,}File "mistakes.py", line 25`).MatchString(report.String()) {
		t.Errorf("the report does not show the traceback line by line:\n%s", report)
	}
}
