package examples_test

import (
	"testing"

	"github.com/trainhost/trainhost/host/conformance"
)

// The tests of the stock architectures also compare this one with transformers.
func TestGPTNeoXConforms(t *testing.T) {
	t.Parallel()
	conformance.Test(t, buildPlugin(t, "plugins/gpt-neox"), conformance.Options{})
}
