package sdktest

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/format/gguf"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func ggufLayout(t *testing.T, module *modeltest.Module, options map[string]any) (trace.GGUFLayout, error) {
	a := modeltest.NewArchitecture(t, modeltest.ArchitectureConfig{
		ModelType: "exported", Task: abi.TaskCausalLM, Options: options, Modules: []*modeltest.Module{module},
	})
	if !slices.Equal(a.Component.Hooks, []string{abi.HookGGUF}) {
		t.Errorf("it declares the hooks %q", a.Component.Hooks)
	}
	return a.GGUFLayout()
}

func TestAnArchitectureDescribesItsGGUFFile(t *testing.T) {
	inEverySDK(t, func(t *testing.T, module *modeltest.Module) {
		layout, err := ggufLayout(t, module, map[string]any{"width": 3})
		tooltest.Check(t, err)
		metadata := []gguf.Entry{
			{Key: "general.architecture", Value: "toy"}, {Key: "toy.width", Value: uint32(3)}, {Key: "toy.epsilon", Value: float32(0.5)},
			{Key: "toy.parallel", Value: true},
		}
		if !reflect.DeepEqual(layout.Metadata, metadata) {
			t.Errorf("the metadata is %#v", layout.Metadata)
		}
		var got []string
		for _, x := range layout.Tensors {
			got = append(got, fmt.Sprint(x.Name, " ", []int(x.Shape), x.Variable != nil, x.Transpose, x.Rows, x.Values))
		}
		want := []string{"constant [2] false false [] [1 2.5]", "plain [4 3] true false [] []", "arranged [2 4] true true [2 0] []"}
		if !slices.Equal(got, want) {
			t.Errorf("the tensors are %q, want %q", got, want)
		}
	})
}

func TestAFaultyGGUFLayoutIsRefused(t *testing.T) {
	module := modeltest.Build(t, "testdata/go")
	for mistake, want := range map[string]string{
		"no architecture": "must set general.architecture",
		"no variable":     "leaves out the variable table.weight",
		"key twice":       `sets "toy.width" twice`,
		"host's key":      `cannot set the key "tokenizer.chat_template"`,
		"negative":        "-1 is no uint32",
		"list":            "must hold one value, not 2",
		"name twice":      `two tensors are named "plain"`,
		"misspelt":        `did you mean "table.weight"`,
		"row outside":     "some of the 4 that table.weight has",
		"huge":            "more than 8 times",
		"both":            "cannot also be made from a variable",
	} {
		if _, err := ggufLayout(t, module, map[string]any{"width": 3, "mistake": mistake}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", mistake, err, want)
		}
	}
}
