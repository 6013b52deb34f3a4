package examples_test

import (
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func TestSelectiveScanHoldsWhatAFixedOneCannot(t *testing.T) {
	tooltest.NeedThorough(t)
	t.Parallel()
	const job = "plugins/selective-scan/hold.yaml"
	plugin := host.AddPlugin(buildPlugin(t, "plugins/selective-scan"))
	selective := evaluate(t, job, plugin).Accuracy
	fixed := evaluate(t, job, plugin, host.Set("model.memory.selective=false")).Accuracy
	if !(selective > 0.99 && fixed < 0.7) {
		t.Errorf("the accuracy is %.3f with selection, and %.3f without", selective, fixed)
	}
}
