package job

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/abi"
)

var catalog = func() Catalog {
	c := Catalog{}
	for _, component := range []abi.Component{
		{Name: "dense", Kind: abi.KindLayer, Variables: []string{"kernel", "bias"}, Options: []abi.Option{
			{Name: "units", Type: abi.TypeInt, Required: true, Min: new(1.0)},
			{Name: "use_bias", Type: abi.TypeBool, Default: true},
		}},
		{Name: "norm", Kind: abi.KindLayer, Outputs: []string{"y", "mean"}, Options: []abi.Option{
			{Name: "momentum", Type: abi.TypeFloat, Default: 0.99, Below: new(1.0)},
			{Name: "axis", Type: abi.TypeInts, Default: -1.0},
			{Name: "format", Type: abi.TypeString, Choices: []string{"NHWC", "NCHW"}},
			{Name: "clipping", Type: abi.TypeRecord, Fields: []abi.Option{{Name: "rmax", Type: abi.TypeFloat}}},
		}},
		{Name: "add", Kind: abi.KindLayer, Inputs: []abi.Input{{Name: "a"}, {Name: "b", Variadic: true}}},
		{Name: "mse", Kind: abi.KindLoss},
		{Name: "sgd", Kind: abi.KindOptimizer, LearningRate: 0.01, Options: []abi.Option{{Name: "momentum", Type: abi.TypeFloat, Default: 0}}},
	} {
		c[component.Name] = Definition{Component: component, Module: "m.wasm"}
	}
	return c
}()

const small = `model:
  - {type: dense, units: 4}
  - {type: norm, name: bn}
  - {type: dense, units: 2}
loss: mse
optimizer: sgd
data: {train: shapes}
`

const full = `plugins: [a.wasm]
x-wide: &wide {type: dense, units: 1e3, kernel_initializer: he_normal}
model:
  - <<: *wide
    bias_initializer: 0.5
    kernel_regularizer: {l2: 1e-7}
    kernel_collections: decayed
  - {type: norm, name: "1e3", axis: [1, 2], clipping: {rmax: 3}}
  - {type: add, inputs: ["1e3:mean", input, dense], trainable: false}
  - {type: dense, units: 010, host: {tie: {kernel: {variable: dense/kernel, transpose: true}}}}
loss: {type: mse, reduction: sum}
optimizer:
  type: sgd
  learning_rate: {type: piecewise_constant_decay, boundaries: [2], values: [1, 1e-3]}
  clipnorm: 2
  groups: [{variables: "*/bias", momentum: 0.5, learning_rate: 0.1}, {collections: [decayed], trainable: false}]
data: {train: ./mnist, test: "random:2:2", scale: 0.5}
train: {steps: 7, init: w.safetensors, checkpoint_every: 3}
strategy: {replicas: 3}
`

func bound(text string, overrides ...Override) (*Job, error) {
	j, err := Parse(filepath.Join("jobs", "job.yaml"), []byte(text), overrides...)
	if err != nil {
		return nil, err
	}
	return j, j.Bind(catalog)
}

func mustBind(t *testing.T, text string, overrides ...Override) *Job {
	t.Helper()
	j, err := bound(text, overrides...)
	if err != nil {
		t.Fatal(err)
	}
	return j
}

func equal(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func TestEveryKey(t *testing.T) {
	j := mustBind(t, full)
	equal(t, j.Plugins[0].Path, filepath.Join("jobs", "a.wasm"))
	equal(t, j.Model[0].Options, Options{"units": int64(1000), "use_bias": true})
	kernel := j.Model[0].Variables["kernel"]
	equal(t, []any{kernel.Initializer.Type, kernel.L2, kernel.Collections}, []any{"he_normal", 1e-7, []string{"decayed"}})
	equal(t, j.Model[1].Options, Options{"momentum": 0.99, "axis": []int64{1, 2}, "clipping": Options{"rmax": 3.0}})
	equal(t, j.Model[1].Inputs, []Ref{{Layer: "dense"}})
	equal(t, j.Model[2].Inputs, []Ref{{"1e3", "mean"}, {"input", ""}, {"dense", ""}})
	tied := j.Model[3]
	equal(t, []any{tied.Name, tied.Options["units"], tied.Variables["kernel"].TiedTo}, []any{"dense_1", int64(10), "dense/kernel"})
	equal(t, j.Optimizer.Groups[0].Options, Options{"momentum": 0.5})
	equal(t, []string{j.Data.Train.Path, j.Data.Test.Name}, []string{filepath.Join("jobs", "mnist"), "random:2:2"})
	equal(t, []any{j.Train.Epochs, j.Train.Steps, j.Strategy.Type}, []any{0, 7, "mirrored"})
}

func TestWrittenJobLoadsBack(t *testing.T) {
	written := string(mustBind(t, full).YAML("jobs"))
	equal(t, string(mustBind(t, written).YAML("jobs")), written)
	for _, part := range []string{"momentum: 0.99", "l2: 1.0e-07", "transpose: true", "clipnorm: 2", `"./mnist"`, "checkpoint_every: 3", "value: 0.5"} {
		if !strings.Contains(written, part) {
			t.Errorf("%q is missing from\n%s", part, written)
		}
	}
}

func TestSpellings(t *testing.T) {
	want := string(mustBind(t, small).YAML("."))
	for _, text := range []string{
		"\ufeff" + strings.ReplaceAll(small, "\n", "\r\n"),
		"%YAML 1.2\n---\n" + small + "...\n",
		"{\n\t\"model\":[{\"type\":\"dense\",\"units\":4},{\"type\":\"norm\",\"name\":\"bn\"},\n\t\t{\"type\":\"dense\",\"units\":2.0}],\n" +
			"\t\"loss\":\"mse\",\"optimizer\":{\"type\":\"sgd\",\"learning_rate\":1e-2},\"data\":{\"train\":\"shapes\",\"test\":null}\n}",
	} {
		equal(t, string(mustBind(t, text).YAML(".")), want)
	}
}

func TestColonsNeedNoQuotes(t *testing.T) {
	j := mustBind(t, small, Set("data={train: random:28x28x1:10, test: C:/data/test.npz}"),
		Set("model.dense_1={type: add, inputs: [bn:mean, bn:y]}"))
	equal(t, []string{j.Data.Train.Name, j.Data.Test.Path}, []string{"random:28x28x1:10", "C:/data/test.npz"})
	equal(t, j.Model[2].Inputs, []Ref{{"bn", "mean"}, {"bn", ""}})
	block := mustBind(t, strings.Replace(small, "{train: shapes}", "\n  train: shapes\ntrain:\n  seed:\n    3\nstrategy:\n  type:", 1))
	equal(t, []any{block.Data.Train.Name, block.Train.Seed}, []any{"shapes", int64(3)})
}

func TestOverrides(t *testing.T) {
	j := mustBind(t, "x-d: &d {type: dense, units: 4}\nmodel: [*d, *d]\nloss: mse\noptimizer: {type: sgd, momentum: 0.9}\n"+
		"train: {steps: 5}\nstrategy: {type: mirrored, replicas: 4}\n",
		Set("model.dense_1.units=9"), Set("loss.reduction=sum"), Set("optimizer={type: sgd}"), AddPlugin("b.wasm"),
		Flag("--epochs", "train.epochs", 2), Flag("--data", "data.train", "d.npz"),
		Flag("--strategy", "strategy.type", "default"), Flag("--device", "strategy.device", "pjrt:lib.so"))
	equal(t, []any{j.Model[0].Options["units"], j.Model[1].Options["units"]}, []any{int64(4), int64(9)})
	equal(t, []any{j.Losses[0].Reduction, j.Optimizer.Options["momentum"], j.Train.Epochs, j.Train.Steps}, []any{"sum", 0.0, 2, 0})
	equal(t, []any{j.Plugins[0].Path, j.Data.Train.Path, j.Strategy.Replicas}, []any{"b.wasm", "d.npz", 1})
	equal(t, strings.Contains(string(j.YAML(".")), "lib.so"), false)
}

func TestErrors(t *testing.T) {
	bomb := "x-0: &a0 [1, 1]\n"
	for i := 1; i < 40; i++ {
		bomb += fmt.Sprintf("x-%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
	}
	for _, c := range []struct{ old, new, set, want string }{
		{"name: bn", "name: bn, momentun: 1", "", `job.yaml:3: layer "bn": norm (m.wasm) has no option "momentun"; did you mean "momentum"?`},
		{"name: bn", "name: bn, momentum: 1", "", `job.yaml:3: layer "bn": norm (m.wasm): momentum must be below 1, not 1`},
		{"name: bn", "format: nhwc", "", `format cannot be "nhwc"; did you mean "NHWC"?`},
		{"name: bn", "clipping: {rmx: 1}", "", `clipping has no option "rmx"; did you mean "rmax"?`},
		{"name: bn", "name: a/b", "", `job.yaml:3: layer "a/b": a name has none of`},
		{"name: bn", "inputs: [dense_1]", "", `layer "dense_1" must come before`},
		{"name: bn", "inputs: [dens]", "", `no layer "dens"; did you mean "dense"?`},
		{"name: bn", "inputs: [dense, input]", "", "has 2 inputs and takes at most 1"},
		{"type: norm", "type: add", "", "needs 2 inputs and has 1"},
		{"type: norm", "type: nrom", "", `job.yaml:3: layer "bn": no loaded module has the layer "nrom"; did you mean "norm"?`},
		{"type: norm", "type: sgd", "", "is optimizer, not layer"},
		{"type: norm, ", "", "", "job.yaml:3: layer 2 needs a type"},
		{"units: 2", "units: 2.5", "", "job.yaml:4: " + `layer "dense_1": dense (m.wasm): units must be a whole number, not 2.5`},
		{", units: 2", "", "", `needs the option "units"`},
		{"units: 2", "units: 2, name: bn", "", "an earlier layer has this name"},
		{"units: 2", `units: 2, inputs: ["bn:maen"]`, "", `did you mean "mean"?`},
		{"units: 2", "units: 2, kernal_initializer: ones", "", `no variable "kernal"; did you mean "kernel"?`},
		{"units: 2", "units: 2, kernel_initialiser: ones", "", `did you mean "kernel_initializer"?`},
		{"units: 2", "units: 2, host: {tie: {kernel: dense/kern}}", "", `layer "dense" has no variable "kern"`},
		{"units: 2", "units: 2, units: 3", "", `job.yaml:4: the key "units" appears twice`},
		{"loss: mse", "los: mse", "", `job.yaml:5: a job has no key "los"; did you mean "loss"?`},
		{"loss: mse", "loss: [mse", "", "invalid YAML"},
		{"loss: mse", "loss: &a [*a]", "", `no anchor "&a"`},
		{"loss: mse", "loss: " + strings.Repeat("[", 1000), "", "nested more than 64 deep"},
		{"loss: mse", bomb, "", "once its aliases are expanded"},
		{"loss: mse", "---\nloss: mse", "", "a second YAML document"},
		{"loss: mse", "loss: mse\nstrategy: {device: \"pjrt:x.so\"}", "", "job.yaml:6: a job file cannot name a native library"},
		{"", "", "model.bm.momentum=1", `--set model.bm.momentum=1: the model has no layer "bm"; did you mean "bn"?`},
		{"", "", "train.epoch=1", `--set train.epoch=1: train has no option "epoch"; did you mean "epochs"?`},
		{"", "", "train.batch_size=0", "batch_size must be at least 1, not 0"},
		{"", "", "train", "write PATH=VALUE"},
		{"", "", "optimizer.learning_rate=.nan", "must be finite"},
		{"", "", "optimizer={type: sgd, clipnorm: 1, clipvalue: 1}", "only one of"},
		{"", "", "optimizer.learning_rate={type: piecewise_constant_decay, boundaries: [1], values: [1]}", "one more value"},
		{"", "", "strategy={type: default, replicas: 2}", "use the mirrored strategy"},
	} {
		var overrides []Override
		if c.set != "" {
			overrides = append(overrides, Set(c.set))
		}
		_, err := bound(strings.Replace(small, c.old, c.new, 1), overrides...)
		if _, typed := errors.AsType[*Error](err); !typed || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.40s%s: got %v, want %s", c.new, c.set, err, c.want)
		}
	}
}

func TestSchedules(t *testing.T) {
	const base = "initial_learning_rate: 1, decay_steps: 4, type: "
	for schedule, want := range map[string]map[int64]float64{
		base + "cosine_decay, alpha: 0.2":                              {0: 1, 2: 0.6, 9: 0.2},
		base + "cosine_decay, warmup_target: 3, warmup_steps: 2":       {1: 2, 2: 3, 4: 1.5},
		base + "exponential_decay, decay_rate: 0.25":                   {2: 0.5},
		base + "exponential_decay, decay_rate: 0.25, staircase: true":  {3: 1, 4: 0.25},
		base + "polynomial_decay, end_learning_rate: 0.5, power: 2":    {2: 0.625, 9: 0.5},
		base + "polynomial_decay, end_learning_rate: 0, cycle: true":   {0: 1, 4: 0, 6: 0.25},
		"type: piecewise_constant_decay, boundaries: 2, values: [3,1]": {2: 3, 3: 1},
	} {
		rate := mustBind(t, small, Set("optimizer.learning_rate={"+schedule+"}")).Optimizer.LearningRate
		for step, value := range want {
			if got := rate.At(step); math.Abs(got-value) > 1e-12 {
				t.Errorf("%s at %d: got %v, want %v", schedule, step, got, value)
			}
		}
	}
}

func TestGroupMatches(t *testing.T) {
	for glob, want := range map[string]bool{"bn*": true, "*/gamma": true, "bn1": true, "bn?/g*": true, "bn": false, "*/beta": false} {
		equal(t, Group{Variables: []string{glob}}.Matches("bn1/gamma", nil, 1), want)
	}
	equal(t, Group{Collections: []string{"a"}}.Matches("bn1/gamma", []string{"b", "a"}, 1), true)
}

func TestBindOptions(t *testing.T) {
	options, err := BindOptions(catalog["norm"].Component, map[string]any{"axis": []any{1.0, 2}, "clipping": Options{"rmax": 2}})
	equal(t, err, nil)
	equal(t, options, Options{"momentum": 0.99, "axis": []int64{1, 2}, "clipping": Options{"rmax": 2.0}})
	_, err = BindOptions(catalog["dense"].Component, nil)
	equal(t, fmt.Sprint(err), `dense needs the option "units"`)
}

func FuzzParse(f *testing.F) {
	f.Add(small, "train.seed=1")
	f.Add(full, "model.dense.units=3")
	f.Fuzz(func(t *testing.T, text, set string) {
		j, err := bound(text, Set(set))
		if _, typed := errors.AsType[*Error](err); err != nil && !typed {
			t.Fatalf("untyped error: %v", err)
		}
		if err == nil {
			mustBind(t, string(j.YAML("jobs")))
		}
	})
}
