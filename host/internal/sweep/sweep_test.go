package sweep

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/trainhost/trainhost/host/internal/sweepdir"
)

func TestSchedules(t *testing.T) {
	const small, large, plenty = 50 << 10, 500 << 20, 64 << 30
	for _, c := range []struct {
		name              string
		resources         resources
		parallel, threads int
	}{
		{"a run a core", resources{runs: 24, cores: 8, stepBytes: large}, 8, 1},
		{"fewer runs than cores", resources{runs: 2, cores: 8, stepBytes: large}, 2, 4},
		{"one run", resources{runs: 1, cores: 8, stepBytes: small}, 1, 8},
		{"no run", resources{runs: 0, cores: 8, stepBytes: small}, 1, 8},
		{"small runs gain nothing from threads", resources{runs: 3, cores: 2, stepBytes: small}, 2, 1},
		{"large runs leave no core idle", resources{runs: 3, cores: 2, stepBytes: large}, 1, 2},
		{"memory for two", resources{runs: 24, cores: 8, most: 2, stepBytes: large}, 2, 4},
		{"a limit below the allowance", resources{runs: 24, cores: 8, memory: 16 << 20, stepBytes: small}, 1, 8},
		{"given threads", resources{runs: 24, cores: 8, threads: 3}, 2, 3},
		{"resumed on a smaller machine", resources{runs: 24, cores: 2, threads: 8}, 1, 8},
		{"given runs at once", resources{runs: 24, cores: 8, parallel: 3}, 3, 2},
		{"more at once than fit", resources{runs: 24, cores: 8, parallel: 8, most: 4}, 4, 2},
	} {
		r := c.resources
		if r.most == 0 {
			r.most = math.MaxInt
		}
		if r.memory == 0 {
			r.memory = plenty
		}
		got := r.schedule()
		if got.parallel != c.parallel || got.threads != c.threads || got.memory <= 0 || got.memory*int64(got.parallel) > r.memory {
			t.Errorf("%s: got %+v, want %d at once with %d threads", c.name, got, c.parallel, c.threads)
		}
	}
}

func TestFolderNames(t *testing.T) {
	long := strings.Repeat("x", 23) + ".yz"
	for want, settings := range map[string][]string{
		"007_lion_learning_rate=1e-3_seed=-1":                {"optimizer.type=lion", "optimizer.learning_rate=1e-3", "train.seed=-1"},
		"007_a.units=8_b.units=16":                           {"model.a.units=8", "model.b.units=16"},
		"007_optimizer=sgd-momentum-0.9":                     {"optimizer={type: sgd, momentum: 0.9}"},
		"007_train=a.csv_test=b-c_plugins=":                  {"data.train=../../a.csv", `data.test="C:\\b c\\"`, "plugins=.."},
		"007_label=_type=":                                   {"data.label=价格", "loss.type=*"},
		"007_k=" + long[:23]:                                 {"k=" + long},
		"007_a=" + long[:23] + "_b=" + long[:23] + "_seed=0": {"a=" + long, "b=" + long, "c=" + long, "train.seed=0"},
	} {
		var axes []sweepdir.Axis
		var values []string
		for _, setting := range settings {
			path, value, _ := strings.Cut(setting, "=")
			axes = append(axes, sweepdir.Axis{Path: path})
			values = append(values, value)
		}
		if got := folderName(7, axes, values); got != want {
			t.Errorf("%q: got %s, want %s", settings, got, want)
		}
	}
}

func TestEachKindOfMessageComesOnce(t *testing.T) {
	core, logs := observer.New(zap.InfoLevel)
	n := newNotices(zap.New(core))
	for _, message := range []string{"layer1 is idle", "layer2 is idle", "layer1 is idle"} {
		n.ofRehearsals().Warn(message)
	}
	for i, name := range []string{"001_a", "002_b", "003_c"} {
		log := n.ofRun(&combination{Result: Result{Dir: "sweep/" + name}})
		log.Warn("layer2 is idle")
		log.Warn(fmt.Sprintf("the statistics lag by %g", 0.5*float64(i+1)))
		log.Info("resuming sweep/" + name)
		log.With(zap.String("plugin", "p")).Info("value 1")
		log.Info("value 2")
	}
	n.summarize()
	var got []string
	for _, entry := range logs.All() {
		got = append(got, entry.Message)
	}
	want := []string{
		"layer1 is idle", "layer2 is idle", "001_a: the statistics lag by 0.5", "resuming sweep/001_a", "001_a: value 1", "001_a: value 2",
		`2 other runs had the warning "the statistics lag by 0.5..." too`,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
