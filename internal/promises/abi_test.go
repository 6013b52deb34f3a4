package promises

import (
	"fmt"
	"testing"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func TestABIIsKept(t *testing.T) {
	lines := []string{
		"import module " + abi.ImportModule, "export " + abi.ExportDescribe, "export " + abi.ExportCall, "export " + abi.ExportBacktrace,
	}
	for _, section := range abi.Table() {
		for _, f := range section.Functions {
			var params []abi.Type
			for _, param := range f.Params {
				params = append(params, param.Type)
			}
			lines = append(lines, fmt.Sprintf("function %s %v -> [%s], %s", f.Name, params, f.Result, f.Phase))
		}
	}
	for _, enum := range abi.Enums() {
		for i, value := range enum.Values {
			lines = append(lines, fmt.Sprintf("constant %s %s = %d", enum.Name, value, enum.First+i))
		}
	}
	for _, op := range graph.Ops() {
		if op.Internal {
			continue
		}
		var required []string
		for _, attr := range op.Attrs {
			if attr.Default == nil && !attr.Optional {
				required = append(required, attr.Name)
			}
			lines = append(lines, fmt.Sprintf("op %s has %s %s, default %v", op.Name, attr.Kind, attr.Name, attr.Default))
		}
		lines = append(lines, fmt.Sprintf("op %s takes %v, requires %v", op.Name, op.Inputs, required))
	}
	tooltest.CheckListing(t, "testdata/abi.txt", lines)
}
