package conformance_test

import (
	"math"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/host/conformance"
	"github.com/trainhost/trainhost/internal/test/wattest"
)

func TestModuleSizeLimitsOnlyTheGivenModules(t *testing.T) {
	wasm := wattest.Assemble(t, identity)
	path, size := write(t, "identity.wasm", wasm), int64(len(wasm))
	for limit, fits := range map[int64]bool{size - 1: false, size: true, math.MaxInt64: true} {
		limits := host.Limits{ModuleSize: limit}
		_, errRun := conformance.Run(t.Context(), path, conformance.Options{Limits: limits})
		_, errInspect := host.Inspect(t.Context(), path, host.Options{Limits: limits})
		for name, err := range map[string]error{"Run": errRun, "Inspect": errInspect} {
			if fits != (err == nil) || !fits && !strings.Contains(err.Error(), "identity.wasm is larger than") {
				t.Errorf("%s on %d bytes with the limit %d: %v", name, size, limit, err)
			}
		}
	}
}
