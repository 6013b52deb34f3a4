package examples_test

import (
	"testing"

	"github.com/trainhost/trainhost/host"
)

func TestSOAPLearnsInFewerStepsThanAdam(t *testing.T) {
	t.Parallel()
	const job = "plugins/soap/shapes.yaml"
	soap := evaluate(t, job, host.AddPlugin(buildPlugin(t, "plugins/soap"))).Accuracy
	adam := evaluate(t, job, host.Set("optimizer.type=adam")).Accuracy
	if !(soap > 0.7 && adam < 0.6) {
		t.Errorf("the accuracy is %.3f with SOAP, and %.3f with Adam", soap, adam)
	}
}
