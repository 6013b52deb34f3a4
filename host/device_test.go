package host_test

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func TestReferenceCasesOnAccelerators(t *testing.T) {
	const sampled = 16
	jobs, _ := filepath.Glob("../testdata/reference/cases/*/job.yaml")
	for i, path := range jobs {
		dir := filepath.Dir(path)
		run := func(name string, test func(t *testing.T)) {
			t.Run(filepath.Base(dir)+"/"+name, func(t *testing.T) {
				if i%sampled != 0 && !tooltest.Thorough() {
					t.Skip("TRAINHOST_TEST_THOROUGH is not true")
				}
				t.Parallel()
				test(t)
			})
		}
		tpu := host.Set("strategy.type=tpu")
		run("tpu on cpu", func(t *testing.T) { checkCase(t, dir, "cpu", tpu) })
		hasReplicas := regexp.MustCompile(`replicas: [2-9]`).Match(readFile(t, dir, "job.yaml"))
		// XLA compiles nearly the same programs under both strategies, and each case runs under tpu above and on pjrt below.
		if (hasReplicas && i%4 == 0) || i%sampled == 0 {
			run("tpu on pjrt", func(t *testing.T) { checkCase(t, dir, "pjrt:"+tooltest.PJRT(t), tpu) })
		}
		run("pjrt", func(t *testing.T) { checkCase(t, dir, "pjrt:"+tooltest.PJRT(t)) })
	}
}

func TestCheckpointsMoveBetweenDevices(t *testing.T) {
	options := host.Options{Resume: true, PJRTLibrary: tooltest.PJRT(t)}
	train := func(legs ...[]string) string {
		options.Dir = t.TempDir()
		for _, leg := range legs {
			model := "model=[{type: dense, units: 5, use_bias: false}, {type: batch_norm}, {type: dropout, rate: 0.25}, {type: dense, units: 3}]"
			job := tinyJob(t, slices.Concat([]string{model, "optimizer=adam", "train.batch_size=512"}, leg)...)
			if _, err := host.Train(t.Context(), job, options); err != nil {
				t.Fatal(err)
			}
		}
		return options.Dir
	}
	const onXLA, onCPU = "strategy={type: tpu, replicas: 2}", "strategy={type: mirrored, replicas: 2}"
	straight := train([]string{onCPU, "train.steps=9"})
	moved := train([]string{onXLA, "train.steps=3"}, []string{onCPU, "train.steps=6"}, []string{onXLA, "train.steps=9"})
	near := expectation{Rtol: 1e-4, Atol: 1e-6}
	near.compare(t, "the loss", loggedLosses(t, moved), loggedLosses(t, straight))
	got := readTensors(t, moved, "model.safetensors")
	for name, want := range readTensors(t, straight, "model.safetensors") {
		near.compare(t, name, got[name].Float64s(), want.Float64s())
	}
	if recorded := string(readFile(t, moved, "job.yaml")); strings.Contains(recorded, options.PJRTLibrary) {
		t.Errorf("the recorded job names the library:\n%s", recorded)
	}
}
