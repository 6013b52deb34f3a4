package host_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host"
)

// The module has the component probe, which each job names in one place.
func TestAFlagMaySwitchOffAModulesComponent(t *testing.T) {
	const plain = "model: [{type: dense, units: 3}]\nloss: softmax_cross_entropy\noptimizer: sgd\nmetrics: []\n" +
		"data: {train: \"random:4:3\"}\ntrain: {steps: 1}\n"
	for _, c := range []struct{ kind, stock, own, set string }{
		{"optimizer", "sgd", "probe", "optimizer=adam"},
		{"loss", "softmax_cross_entropy", "{type: probe}", "loss.type=softmax_cross_entropy"},
		{"metric", "[]", "[probe]", "metrics=null"},
		{"layer", "[{", "[{type: probe, name: p}, {", "model.p=relu"},
	} {
		t.Run(c.kind, func(t *testing.T) {
			module := guest{description: `{"components": [{"name": "probe", "kind": "` + c.kind + `"}]}`}.write(t)
			train := func(text string, options host.Options, overrides ...host.Override) error {
				job, err := host.ParseJob("job.yaml", []byte(text), append(overrides, host.AddPlugin(module))...)
				must(t, err)
				_, err = host.Train(t.Context(), job, options)
				return err
			}
			dir, text := t.TempDir(), strings.Replace(plain, c.stock, c.own, 1)
			must(t, train(text, host.Options{Dir: dir}, host.Set(c.set)))
			if c.kind != "optimizer" {
				return
			}
			must(t, train(text, host.Options{Dir: dir, Resume: true}, host.Set(c.set), host.Set("train.steps=2")))
			recorded := loadJob(t, filepath.Join(dir, "job.yaml"), host.Set("train.steps=3"))
			for _, options := range []host.Options{{Dir: dir, Resume: true}, {Dir: t.TempDir()}} {
				_, err := host.Train(t.Context(), recorded, options)
				must(t, err)
			}
			model, err := host.Open(t.Context(), dir, host.OpenOptions{})
			must(t, err)
			defer model.Close()
			_, err = model.Evaluate(t.Context(), "random:4:3")
			must(t, err)

			err = train(plain, host.Options{Dir: t.TempDir()}, host.Set(c.set))
			if err == nil || !strings.Contains(err.Error(), "uses no component") {
				t.Errorf("a module that the job never used gave %v", err)
			}
		})
	}
}

func TestSwitchingOffALayerExcusesTheModulesThatItCalls(t *testing.T) {
	caller := guest{body: `(drop (call $count (local.get $call) $"helper"))`}.write(t)
	for name, excused := range map[string]bool{"helper": true, "stranger": false} {
		other := guest{description: `{"components": [{"name": "` + name + `", "kind": "layer"}]}`}.write(t)
		const text = "model: [probe, {type: dense, units: 3}]\nloss: softmax_cross_entropy\noptimizer: sgd\ndata: {train: \"random:4:3\"}\n"
		job, err := host.ParseJob("job.yaml", []byte(text), host.AddPlugin(caller), host.AddPlugin(other), host.Set("model.0=relu"))
		must(t, err)
		if _, err := host.Train(t.Context(), job, host.Options{Dir: t.TempDir()}); (err == nil) != excused {
			t.Errorf("%s: the error is %v", name, err)
		}
	}
}
