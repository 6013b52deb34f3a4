package job

import (
	"reflect"

	"github.com/trainhost/trainhost/abi"
)

// Settings returns the values of a job file, with the overrides applied, as maps, lists, strings, bools, int64s and float64s.
// It checks only the syntax and the limits, so it needs no plugin and takes the keys of any release.
func Settings(path string, text []byte, overrides ...Override) (map[string]any, error) {
	root, err := parseYAML(path, true, text)
	if err != nil {
		return nil, err
	}
	if _, isMap := root.value.([]entry); !isMap {
		return nil, root.pos.Errorf("a job is a map, but this is %v", root)
	}
	root, _, err = applyOverrides(root, overrides)
	if err != nil {
		return nil, err
	}
	return root.decoded().(map[string]any), nil
}

// Customized lists the options of a bound job's optimizer and method that are not at their defaults, as --set spells them.
// A run's own job file cannot tell, since it has every default filled in.
func (j *Job) Customized(catalog Catalog) []string {
	optimizer := catalog[j.Optimizer.Type]
	paths := customized("optimizer", j.Optimizer.Options, optimizer.Options)
	if rate := j.Optimizer.LearningRate; rate.Type != "" || rate.Constant != optimizer.LearningRate {
		paths = append(paths, "optimizer.learning_rate")
	}
	if j.Method != nil {
		paths = append(paths, customized("method", j.Method.Options, catalog[j.Method.Type].Options)...)
	}
	return paths
}

func customized(owner string, values Options, options []abi.Option) (paths []string) {
	for _, option := range options {
		usual, _ := schema{options: []abi.Option{option}}.bind(nil, Position{}) // a required option has no default
		if !reflect.DeepEqual(values[option.Name], usual[option.Name]) {
			paths = append(paths, owner+"."+option.Name)
		}
	}
	return paths
}

// Mode returns "min" or "max" for a bound metric whose component says which way is better, and else nothing.
func (m Metric) Mode() string {
	if m.IsBuiltin {
		return usualModes[m.Type]
	}
	return m.usualMode
}

// ModeOfScore is Metric.Mode for a score that the host reports itself, such as "loss" or "cost_mae".
func ModeOfScore(name string) string { return usualMode(name, nil) }
