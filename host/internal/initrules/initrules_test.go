package initrules

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

func parse(rules string, overrides ...job.Override) (*job.Job, error) {
	text := "{model: [relu], loss: mse, optimizer: sgd, data: {train: shapes}, train: {init: {path: a, " + rules + "}}}"
	return job.Parse("job.yaml", []byte(text), overrides...)
}

func counting(shape ...int) *tensor.Tensor {
	t := tensor.New(tensor.Float16, shape)
	for i := range t.Shape.Size() {
		t.Set(i, float64(i))
	}
	return t
}

func adapt(rules string) (Weights, error) {
	j, err := parse(rules)
	if err != nil {
		return Weights{}, err
	}
	return Adapt(map[string]*tensor.Tensor{
		"a.conv.weight": counting(2, 2, 1, 2), "fc.weight": counting(2, 2), "fc.bias": counting(2), "table": counting(2, 2), "old": counting(),
	}, j.Train.InitRules)
}

const everyRule = `skip: [old, typo], transpose: [pytorch, {variables: [fc/bias], permutation: [0]}], rename: [` +
	`{from: "*.weight", to: "*/kernel"}, {regex: '^(?P<layer>fc)\.(b)', to: '${layer}/\2'}, {regex: '(a)\.', to: $1_}]`

func TestRules(t *testing.T) {
	w, err := adapt(everyRule)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, name := range slices.Sorted(maps.Keys(w.Tensors)) {
		got = append(got, fmt.Sprint(name, w.Tensors[name].Shape, w.Tensors[name].Float64s()))
	}
	want := []string{"a_conv/kernel[1, 2, 2, 2] [0 4 2 6 1 5 3 7]", "fc/bias[2] [0 1]", "fc/kernel[2, 2] [0 2 1 3]", "table[2, 2] [0 1 2 3]"}
	if !slices.Equal(got, want) || !slices.Equal(w.Idle, []string{`job.yaml:1: the skip rule "typo" matches no tensor`}) {
		t.Errorf("got %q and the idle rules %q", got, w.Idle)
	}
}

func TestMistakesNameTheRuleAndTheTensor(t *testing.T) {
	for rules, want := range map[string]string{
		`rename: {from: "fc.*", to: fc}`:                      `tensors "fc.bias" and "fc.weight" both get the name "fc"`,
		`rename: {from: fc, to: "*"}`:                         `"*" has more stars than "fc"`,
		`rename: {regex: "(", to: x}`:                         "missing closing )",
		`rename: {regex: "(a)", to: $2}`:                      `"(a)" has no group 2`,
		`rename: {to: x}`:                                     "needs either from",
		`transpose: {permutation: [1, 1]}`:                    "each axis from 0 to 1 once",
		`transpose: torch`:                                    "pytorch",
		`transpose: {variables: "fc.*", permutation: [1, 0]}`: `the transpose rule "fc.*" has 2 axes, but tensor "fc.bias" has the shape [2]`,
	} {
		if _, err := adapt(rules); err == nil || !strings.HasPrefix(err.Error(), "job.yaml:1: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", rules, err, want)
		}
	}
}

func TestRulesSurviveAnotherFileAndTheRunsOwnJob(t *testing.T) {
	j, err := parse(everyRule, job.Flag("--init", "train.init.path", "b"))
	if err == nil {
		j, err = job.Parse("job.yaml", j.YAML("."))
	}
	if err != nil {
		t.Fatal(err)
	}
	got, _ := Adapt(map[string]*tensor.Tensor{"a.conv.weight": counting(2, 2, 1, 2), "old": counting()}, j.Train.InitRules)
	want, _ := adapt(everyRule)
	if j.Train.Init != "b" || len(got.Tensors) != 1 || !reflect.DeepEqual(got.Tensors["a_conv/kernel"], want.Tensors["a_conv/kernel"]) {
		t.Errorf("the job became\n%s", j.YAML("."))
	}
}

func FuzzRenameRules(f *testing.F) {
	f.Add("*.weight", "*/kernel$")
	f.Add(`(?P<n>a)\.(c)`, `${n}$2_\1$$`)
	f.Fuzz(func(t *testing.T, pattern, to string) {
		for _, key := range []string{"from", "regex"} {
			if w, err := adapt(fmt.Sprintf("rename: {%s: %q, to: %q}", key, pattern, to)); err == nil && len(w.Tensors) != 5 {
				t.Errorf("%d of 5 tensors are left", len(w.Tensors))
			}
		}
	})
}
