package pluginbuild

import (
	"testing"

	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func TestCBuildsWithWasmOptOnThePath(t *testing.T) {
	t.Parallel()
	tooltest.Need(t, "wasm-opt")
	const source = `#include "trainhost.h"
const th_component *const th_components[] = {0};`
	tooltest.Check(t, buildFiles(t, map[string]string{"a.c": source}))
}
