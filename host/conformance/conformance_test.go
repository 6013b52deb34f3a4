package conformance_test

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/host/conformance"
	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/host/internal/stock"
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

func specimens(t *testing.T) string {
	return write(t, "specimens.wasm", modeltest.Build(t, "testdata/specimens").Wasm)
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
	wasm, err := stock.Wasm()
	if err != nil {
		t.Fatal(err)
	}
	conformance.Test(t, write(t, "stock.wasm", wasm), conformance.Options{})
}

// mistakes gives the checks that each wrong specimen must fail, and no others. The pattern is for the first one's "GOT => FIX".
var mistakes = map[string]struct{ checks, pattern string }{
	"bad_call":         {"abi", `matmul\(float32\[5, 6\].* => Correct the call`},
	"calls_identity":   {"abi", `it calls the layer "identity", which no loaded module has.* => .*--plugin`},
	"loud":             {"abi", `\\x1b\[2Jgotcha\\nforged`},
	"huge_tensor":      {"abi", `would take \d+ MiB => .*smaller examples`},
	"huge_variable":    {"abi", `would take \d+ MiB`},
	"huge_initializer": {"abi", `would take \d+ MiB`},
	"no_example":       {"abi", `needs the option "units" => .*--set no_example.OPTION`},

	"fixed_batch":         {"shapes", `at batch size 3: .*reshape.* => Take the batch size from the input`},
	"all_pairs":           {"shapes", `is float32\[3, 3\], but float32\[5, 5\].* => .*Broadcasting`},
	"empty_division":      {"shapes", `with \[1 0\] rows, variable "empty_division/mean" is NaN => Guard divisions`},
	"reduced_loss":        {"shapes", `output "loss" is float32\[\] for 5 rows => .*a value for each row`},
	"inference_variable":  {"inference", `"inference_variable/w" exists only in inference`},
	"writes_in_inference": {"inference", `"writes_in_inference/calls" is written during inference.* => Write variables only when`},

	"global_state": {"determinism", `in a fresh instance => Keep all lasting state in variables`},
	"kernel_state": {"restore determinism", `in training step 3 .* in the unbroken run => Keep all lasting state`},
	"kernel_stash": {"determinism", `the gradient of input "x" .* in a fresh instance => .*nothing needs to be saved`},

	"wrong_gradient":           {"gradients", `the gradient of input "x" at \[0 0\] is .*, but finite differences give .* => Correct the custom gradient`},
	"forgotten_weight":         {"gradients", `the gradient of variable "forgotten_weight/w" at \[0\] is 0, but finite differences`},
	"wrong_auxiliary_gradient": {"gradients", `finite differences give`},
	"wrong_kernel_gradient":    {"gradients", `finite differences give`},
	"no_kernel_gradient":       {"abi", `a gradient reaches a kernel that has none`},
	"nan_gradient":             {"gradients", `is NaN => .*A select passes on`},
	"undeclared_surrogate":     {"gradients", `finite differences give 0 => .*declare surrogate_gradient`},

	"cancellation":   {"devices", `on the reference device => .*float32 cannot hold`},
	"differs_on_tpu": {"tpu", `under mirrored => .*never what it computes`},

	"forgotten_reduction":        {"replicas", `on 2 replicas with \[3 2\] rows, output .* on one replica => .*needs an all_reduce`},
	"random_forgotten_reduction": {"replicas", `on one replica => .*declare per_replica_statistics`},
	"counts_replicas":            {"replicas", `"counts_replicas/steps" is 2, but 1 on one replica => .*ONLY_FIRST_REPLICA`},
	"statistics_count_replicas":  {"replicas", `steps" is 2, but 1 on one replica`},
	"unweighted_synchronization": {"replicas", `for that shard alone.* => .*a plain MEAN`},
	"averaged_metric":            {"replicas", `the total of "sum" .* => .*not their mean`},
	"bad_variant":                {"replicas", `on one replica`},

	"unsummed_totals":  {"shapes", `the totals \[float32\[5, 6\]\] .* but \[float32\[3, 6\]\].*sum totals over the rows`},
	"summed_rows":      {"shapes", `tensor 0 of its rows is float32\[\] for 5 rows`},
	"averaged_totals":  {"replicas result mask", `the total of "totals\[0\]" .* => .*not their mean`},
	"forgotten_mask":   {"mask", `with as many masked rows again, but .* without them => Leave out`},
	"vector_result":    {"result", `its result is float32\[6\], not a scalar`},
	"result_of_a_step": {"result", `its result uses a variable, a random number or the replicas`},

	"half_statistics": {"precision", `with inputs up to 1000, \w+ overflows float16.* => Cast to float32 before squares`},
	"uncast_weight":   {"precision", `in float16 .*mul\(float16.* => .*cast weights`},
	"half_variable":   {"precision", `"half_variable/w" is float16\[\] => Create it as float32`},
	"float32_output":  {"precision", `is float32\[5, 6\] => Cast the result`},

	"ascent":              {"descent", `the squared error of "dense/bias".* => Subtract the update`},
	"matrices_only":       {"descent", `the squared error of "conv/kernel".* => .*every rank`},
	"fixed_rate":          {"descent", `halving the learning rate changes nothing`},
	"unguarded_norm":      {"zeros", `starting with gradients of zero, .* is NaN => .*Guard divisions`},
	"step_in_global":      {"restore determinism", `Keep all lasting state in variables`},
	"step_per_variable":   {"steps", `"optimizer:t" advances by 4 in an update of 4 variables`},
	"step_per_replica":    {"steps replicas", `"optimizer:t" advances by 3 in an update on 3 replicas, but by 1 on one => .*ONLY_FIRST_REPLICA`},
	"own_reduction":       {"accumulation clipping precision", `from the whole batch => Read each gradient after reduce_gradients`},
	"divides_by_replicas": {"replicas", `on one replica => .*without the replica count`},
	"lazy_momentum":       {"sparse", `"embedding/embeddings" .* from the dense gradient => .*use the dense gradient`},
	"wrong_lazy":          {"sparse", `in training step 2 .*"embedding/embeddings" .* from the dense gradient => Apply the same formula`},
	"kept_handle":         {"abi", `a handle is left over from an earlier call.* => Correct the call`},
	"average_from_zero":   {"evaluation_weights", `the evaluation weight of "dense/bias" .* => Start an average as a copy`},
}

// skips gives the checks that each right specimen skips. It must pass all the others.
var skips = map[string]string{
	"ok_kernel": "restore", "ok_kinks": "restore", "ok_stop_gradient": "", "ok_surrogate": "restore gradients", "ok_counter": "",
	"ok_noise": "restore", "ok_block": "", "ok_attention": "", "ok_options": "restore", "ok_metric": "inference restore gradients",
	"ok_tally": "inference restore gradients", "ok_undefined": "inference restore gradients result mask",
	"ok_lazy": "steps evaluation_weights",
	"ok_lamb": "steps sparse evaluation_weights", "ok_half_muon": "steps sparse evaluation_weights", "ok_sign": "clipping sparse evaluation_weights",
}

func withStatus(c conformance.Component, status conformance.Status) (names string, checks []conformance.Check) {
	for _, check := range c.Checks {
		if check.Status == status {
			names, checks = strings.TrimSpace(names+" "+check.Name), append(checks, check)
		}
	}
	return names, checks
}

func TestSpecimens(t *testing.T) {
	report := run(t, specimens(t), conformance.Options{})
	raw := run(t, write(t, "raw.wasm", wattest.Assemble(t, ownReduction)), conformance.Options{})
	components := slices.Concat(report.Components, raw.Components)
	if report.Passed || len(components) != len(mistakes)+len(skips) {
		t.Errorf("passed = %v with %d components, want false with %d", report.Passed, len(components), len(mistakes)+len(skips))
	}
	if strings.Contains(report.String(), "\x1b") {
		t.Error("a plugin's escape sequence reached the report")
	}
	for _, c := range components {
		t.Run(c.Name, func(t *testing.T) {
			text := conformance.Report{Components: []conformance.Component{c}}
			failed, failures := withStatus(c, conformance.Failed)
			skipped, reasons := withStatus(c, conformance.Skipped)
			if want := mistakes[c.Name].checks; failed != want {
				t.Fatalf("it failed %q, want %q:\n%v", failed, want, text)
			}
			if want, right := skips[c.Name]; right && skipped != want {
				t.Errorf("it skipped %q, want %q:\n%v", skipped, want, text)
			}
			if failed != "" && !regexp.MustCompile(mistakes[c.Name].pattern).MatchString(failures[0].Got+" => "+failures[0].Fix) {
				t.Errorf("the message does not match %s:\n%v", mistakes[c.Name].pattern, text)
			}
			if slices.ContainsFunc(failures, func(c conformance.Check) bool { return c.Expected == "" || c.Got == "" || c.Fix == "" }) ||
				slices.ContainsFunc(reasons, func(c conformance.Check) bool { return c.Reason == "" }) {
				t.Errorf("a check lacks its explanation:\n%v", text)
			}
		})
	}
}

func TestVariantsAndOptions(t *testing.T) {
	path := specimens(t)
	report := run(t, path, conformance.Options{
		Components: []string{"calls_identity", "no_example", "bad_variant"}, Plugins: []string{write(t, "identity.wasm", wattest.Assemble(t, identity))},
		Set: map[string]map[string]any{"no_example": {"units": 3}},
	})
	for _, want := range []string{
		"  variants  center=true, mode=plain\n", "  untested  mode=unwritten: it refuses: that mode needs another option\n",
		"  FAILED    replicas, with center=true\n", "specimens.wasm: 26 passed, 1 failed, 3 skipped",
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
	conformance.Test(r, "testdata/specimens", conformance.Options{Components: []string{"wrong_gradient"}})
	if !strings.Contains(r.failure, "FAILED    gradients") {
		t.Errorf("the failure is %q", r.failure)
	}
}
