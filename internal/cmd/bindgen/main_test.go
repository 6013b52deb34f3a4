package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func TestGeneratedFilesAreCurrent(t *testing.T) {
	files, err := generate(publicOps())
	tooltest.Check(t, err)
	for path, want := range files {
		got, err := os.ReadFile(filepath.Join("../../..", path))
		if err != nil || string(got) != want {
			t.Errorf("%s does not match the ABI table and the op table; run `go generate ./host/internal/stock`", path)
		}
		if firstLine, _, _ := strings.Cut(want, "\n"); !strings.Contains(firstLine, notice) {
			t.Errorf("%s starts with %q, and not with the notice", path, firstLine)
		}
	}
}

func TestWrappersReachEveryInputAndAttribute(t *testing.T) {
	for _, in := range []language{golang, rust, clang, zig, assemblyScript} {
		for _, op := range publicOps() {
			isOperator := func(e exception) bool { return e.op == op.Name && e.isOperator && slices.Contains(e.in, in) }
			if slices.ContainsFunc(exceptions, isOperator) {
				continue
			}
			wrappers := wrappersOf([]*graph.Op{op}, in)
			for _, p := range paramsOf(op) {
				reaches := func(f wrapper) bool {
					isOption := slices.ContainsFunc(f.options, func(attr graph.Attr) bool { return attr.Name == p.Name })
					return f.takes(p.Name) || f.flag == p.Name || isOption
				}
				if !slices.ContainsFunc(wrappers, reaches) {
					t.Errorf("no %s wrapper of %s takes %s", in, op.Name, p.Name)
				}
			}
		}
	}
}

func TestExceptionsNamePublicOps(t *testing.T) {
	for _, e := range exceptions {
		if op := graph.Lookup(e.op); op == nil || op.Internal {
			t.Errorf("an exception names %q, which is no public op", e.op)
		}
	}
}

// inventedOps combine inputs, attributes and results in ways that the op table need not have.
var inventedOps = []*graph.Op{
	{
		Name: "contract", Doc: "Contracts.", Inputs: []string{"x..."},
		Attrs: []graph.Attr{{Name: "equation", Kind: graph.KindString}, {Name: "dtype", Kind: graph.KindDType, Optional: true}},
	},
	{
		Name: "best_n", Doc: "Ranks.", Inputs: []string{"x"}, Results: []string{"values", "indices"},
		Attrs: []graph.Attr{
			{Name: "n", Kind: graph.KindInt},
			{Name: "axis", Kind: graph.KindInt, Default: -1},
			{Name: "largest_first", Kind: graph.KindBool, Default: true},
			{Name: "limit", Kind: graph.KindFloat, Optional: true},
			{Name: "weights", Kind: graph.KindFloats, Default: []float64{1, 0.5}},
		},
	},
}

func TestANewOpNeedsOnlyItsDefinition(t *testing.T) {
	files, err := generate(inventedOps)
	tooltest.Check(t, err)
	for path, parts := range map[string][]string{
		"abi/guest/ops.go": {
			"func Contract(equation string, tensors ...Tensor) Tensor",
			"func ContractWith(equation string, options ContractOptions, tensors ...Tensor) Tensor",
			"func (x Tensor) BestN(n, axis int) (values, indices Tensor)",
			"LargestFirst *bool",
		},
		"abi/sdk/rust/src/ops.rs": {
			"pub fn contract(equation: &str, tensors: impl Tensors) -> Self",
			"pub fn best_n_with(self, n: isize, axis: isize, options: BestNOptions<'_>) -> (Self, Self)",
			"pub limit: Option<f64>,",
			"weights: &[1.0, 0.5],",
		},
		"abi/sdk/c/ops.h": {
			"th_tensor th_contract(th_tensors tensors, const char *equation);",
			"th_best_n_results th_best_n(th_tensor x, int64_t n, int axis);",
			"th_value largest_first;",
		},
		"abi/sdk/zig/ops.zig": {
			"pub fn contract(tensors: []const Tensor, equation: []const u8) Tensor",
			"pub const BestNResults = struct { values: Tensor, indices: Tensor };",
			"largest_first: bool = true,",
		},
		"abi/sdk/python/trainhost/ops.py": {
			"def contract(*tensors: Operand, equation: str, dtype: str | None = None) -> Tensor:",
			"n: int,\n    *,\n    axis: int = -1,\n    largest_first: bool = True,\n    limit: float | None = None,",
			"weights: Sequence[float] = (1.0, 0.5)",
			"return first, op_result(first, 1)",
		},
		"abi/sdk/zig/methods.zig": {"pub const bestNWith = ops.bestNWith;"},
		"abi/sdk/assemblyscript/ops.ts": {
			"export function contract(tensors: Tensor[], equation: string): Tensor",
			"bestN(n: i32, axis: i32 = -1): Tensor[]",
			"largestFirst: bool = true;",
		},
	} {
		for _, part := range parts {
			if !strings.Contains(files[path], part) {
				t.Errorf("%s lacks %q:\n%s", path, part, files[path])
			}
		}
	}
}
