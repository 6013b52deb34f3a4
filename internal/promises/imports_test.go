package promises

import (
	"go/ast"
	"slices"
	"strings"
	"testing"
)

// layers lists folders from the top down. A package may import its own layer and those below.
var layers = []string{"cmd", "host", "strategies", "devices", "internal", "internal/graph", "internal/tensor", "abi"}

// layerOf returns the position of the most specific folder that holds dir, or -1.
func layerOf(dir string) int {
	if under(dir, "internal/cmd") {
		return 0
	}
	for i, layer := range slices.Backward(layers) {
		if under(dir, layer) {
			return i
		}
	}
	return -1
}

func TestImportsRunOneWay(t *testing.T) {
	checked := 0
	eachSource(t, func(dir string, file *ast.File) {
		for _, spec := range file.Imports {
			imported := strings.Trim(spec.Path.Value, `"`)
			own, isOwn := strings.CutPrefix(imported, module)
			isStandard := !strings.Contains(strings.Split(imported, "/")[0], ".")
			switch checked++; {
			case under(dir, "plugins") || under(dir, "abi/guest") || under(dir, "examples/plugins"):
				if !isStandard && !under(own, "abi/guest") {
					t.Errorf("%s imports %s, but may use only the Go SDK and the standard library", dir, imported)
				}
			case isOwn && under(own, "plugins"):
				t.Errorf("%s imports %s, but the host knows plugins only as modules", dir, own)
			case isOwn && own != "internal/suggest" && layerOf(own) < layerOf(dir): // suggest words errors in every layer
				t.Errorf("%s imports %s, which lies above it", dir, own)
			}
		}
	})
	if checked < 1000 {
		t.Errorf("only %d imports were found", checked)
	}
}
