package host_test

import (
	"fmt"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// XLA spreads products of this size over its threads, which the replicas' collectives must not use up.
func TestLargeProductsBesideCollectivesOnPJRT(t *testing.T) {
	const steps = 50
	job := loadJob(t, "../examples/mlp.yaml", host.Set("strategy={type: tpu, replicas: 2}"), host.Set(fmt.Sprintf("train={batch_size: 128, steps: %d}", steps)))
	result, err := host.Train(t.Context(), job, host.Options{Dir: t.TempDir(), PJRTLibrary: tooltest.PJRT(t)})
	if must(t, err); result.Step != steps {
		t.Errorf("the run ended at step %d", result.Step)
	}
}
