package host_test

import (
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/trainhost/trainhost/host"
)

// deepJob keeps about 8 MiB of activations.
func deepJob(t *testing.T, sets ...string) *host.Job {
	block := "{type: dense, units: 256}, batch_norm, relu, {type: dropout, rate: 0.2}, {type: dense, units: 8}, "
	return tinyJob(t, append([]string{
		"model=[" + strings.Repeat(block, 8) + "{type: dense, units: 3}]", "train={batch_size: 400, steps: 4}", "strategy.replicas=2",
	}, sets...)...)
}

func TestActivationsAreRecomputedAsFarAsTheLimitDemands(t *testing.T) {
	t.Parallel()
	explain := func(limit int64, sets ...string) (host.ExplainedMemory, error) {
		e, err := host.Explain(t.Context(), deepJob(t, sets...), host.Options{Limits: host.Limits{JobMemory: limit}})
		return e.Memory, err
	}
	plain, err := explain(0)
	must(t, err)
	forced, err := explain(0, "train.recompute=true")
	must(t, err)
	tight := int64(plain.Activations)
	some, err := explain(tight)
	must(t, err)
	if plain.Recomputed != 0 || some.Recomputed == 0 || some.Recomputed >= forced.Recomputed || 3*forced.Activations > plain.Activations {
		t.Errorf("without a limit %+v, with one %+v, and when forced %+v", plain, some, forced)
	}
	_, err = explain(tight, "train.recompute=false")
	expectError(t, err, "raise --max-memory")
	_, err = explain(int64(forced.Activations))
	expectError(t, err, "raise --max-memory")

	t.Run("and a resumed run stays exact", func(t *testing.T) {
		dir := t.TempDir()
		finish(t, dir, deepJob(t, "train.steps=1", "train.recompute=true"))
		core, notices := observer.New(zap.InfoLevel)
		_, err := host.Train(t.Context(), deepJob(t), host.Options{
			Dir: dir, Resume: true, Limits: host.Limits{JobMemory: tight}, Logger: zap.New(core),
		})
		must(t, err)
		if notices.FilterMessageSnippet("to stay within --max-memory, each step recomputes").Len() != 1 {
			t.Errorf("the notices are %v", notices.All())
		}
		expectSameRun(t, dir, finish(t, t.TempDir(), deepJob(t)).Dir)
	})
}
