package host_test

import (
	"errors"
	"path/filepath"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func finishOnPJRTRanks(t *testing.T, ranks int, job *host.Job) host.Result {
	t.Helper()
	library := tooltest.PJRT(t)
	result, errs := trainOnRanks(t, ranks, t.TempDir(), func(_ int, options *host.Options) *host.Job {
		options.PJRTLibrary = library
		return job
	})
	must(t, errors.Join(errs...))
	return result
}

// Each rank compiles for itself, so this takes one case of each kind of exchange.
func TestReferenceCasesOnPJRTRanks(t *testing.T) {
	kinds := []string{"bn-synchronized-uneven", "dist-accumulate", "dist-embedding-sgd", "dist-empty-replica", "rule-shampoo"}
	for _, l := range layouts(t, kinds[0]) {
		if !slices.Contains(kinds, filepath.Base(l.dir)) {
			continue
		}
		t.Run(l.String(), func(t *testing.T) {
			t.Parallel()
			result := finishOnPJRTRanks(t, l.ranks, l.job(t, "pjrt"))
			checkRun(t, l.dir, "cpu", result.Dir, result.Test.Loss)
		})
	}
}

// Every step has uneven shards, so the ranks never run the same program, and each checkpoint compares their variables.
func TestPJRTRanksGiveTheResultsOfOne(t *testing.T) {
	t.Parallel()
	sets := []string{
		"model=[{type: dense, units: 9, activation: tanh}, {type: layer_norm}, {type: dense, units: 3}]",
		"optimizer={type: adam, learning_rate: 0.01, global_clipnorm: 0.5}", "train={batch_size: 65, steps: 12, checkpoint_every: 4}",
	}
	got := finishOnPJRTRanks(t, 2, tinyJob(t, append(sets, "strategy={type: multi_worker, device: pjrt}")...))
	want := finishOnPJRTRanks(t, 1, tinyJob(t, append(sets, "strategy={type: multi_worker, device: pjrt}")...))
	near := expectation{Rtol: 1e-4, Atol: 1e-6}
	near.compare(t, "the loss", loggedLosses(t, got.Dir), loggedLosses(t, want.Dir))
	weights := readTensors(t, got.Dir, modelFile)
	for name, value := range readTensors(t, want.Dir, modelFile) {
		near.compare(t, name, weights[name].Float64s(), value.Float64s())
	}
}
