package conformance

import (
	"math"
	"testing"

	"github.com/trainhost/trainhost/host/internal/plugin"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// RunAsVersion10 checks components as if their module had been built for the ABI's version 1.0.
func RunAsVersion10(t *testing.T, path string, components []string) Report {
	registry, err := plugin.Open(t.Context(), plugin.Config{})
	tooltest.Check(t, err)
	defer registry.Close()
	module, err := load(t.Context(), registry, []string{path}, math.MaxInt32, nil)
	tooltest.Check(t, err)
	module.Description.Minor = 0
	report, err := (&suite{ctx: t.Context(), registry: registry}).checkModule(module, Options{Components: components})
	tooltest.Check(t, err)
	return report
}
