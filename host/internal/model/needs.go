package model

import (
	"slices"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/plugin"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/job"
)

// Needs returns the columns that a bound job reads, and what its components say of them: inputs first, in the order of their use.
func Needs(j *job.Job, plugins *plugin.Registry) ([]data.Need, error) {
	n := needs{byName: map[string]*data.Need{}}
	n.addInputs(j.Model, plugins)
	for _, loss := range j.Losses {
		if err := n.addLoss(loss, plugins); err != nil {
			return nil, err
		}
	}
	for _, metric := range j.Metrics {
		n.addMetric(metric, plugins)
	}
	listed := make([]data.Need, len(n.ordered))
	for i, need := range n.ordered {
		listed[i] = *need
	}
	return listed, nil
}

type needs struct {
	ordered []*data.Need
	byName  map[string]*data.Need
}

func (n *needs) add(name string, pos job.Position) *data.Need {
	if n.byName[name] == nil {
		n.byName[name] = &data.Need{Name: name, Pos: pos}
		n.ordered = append(n.ordered, n.byName[name])
	}
	return n.byName[name]
}

// addInputs asks for integers where a column reaches a layer that needs them, through layers that take any dtype.
func (n *needs) addInputs(layers []job.Layer, plugins *plugin.Registry) {
	passedOn := map[string][]*data.Need{} // by layer: the columns whose dtype its outputs may have
	for _, layer := range layers {
		component, _ := plugins.Find(layer.Type)
		for i, ref := range layer.Inputs {
			sources := passedOn[ref.Layer]
			if name, ok := ref.Column(); ok {
				need := n.add(name, layer.Pos)
				need.Input = true
				sources = []*data.Need{need}
			}
			dtype := component.Inputs[min(i, len(component.Inputs)-1)].DType
			for _, need := range sources {
				need.Integer = need.Integer || dtype == "int"
				if dtype == "any" && !slices.Contains(passedOn[layer.Name], need) {
					passedOn[layer.Name] = append(passedOn[layer.Name], need)
				}
			}
		}
	}
}

func (n *needs) addLoss(loss job.Loss, plugins *plugin.Registry) error {
	if loss.Target != "" {
		component, _ := plugins.Find(loss.Type)
		need := n.add(loss.Target, loss.HostPos)
		if need.Target && need.IgnoredLabel != loss.Weighting.Ignored {
			return loss.HostPos.Errorf("%s: an earlier loss has the target %.80q too, but not the same ignore_label; give them the same one",
				loss.Owner(), loss.Target)
		}
		need.Target = true
		need.Integer = need.Integer || component.Inputs[1].DType == "int"
		need.Unit = need.Unit || isUnit(component.Inputs[1])
		need.KeepLabels = need.KeepLabels || loss.Weighting.NamesLabels()
		need.IgnoredLabel = loss.Weighting.Ignored
	}
	if loss.SampleWeight != "" {
		n.add(loss.SampleWeight, loss.HostPos).Weight = true
	}
	return nil
}

// addMetric lets a metric decide the form of a column only if nothing else reads it.
func (n *needs) addMetric(metric job.Metric, plugins *plugin.Registry) {
	if metric.Target == "" {
		return
	}
	isNew := n.byName[metric.Target] == nil
	need := n.add(metric.Target, metric.HostPos)
	need.Target = true
	switch {
	case !isNew:
	case metric.IsBuiltin:
		need.Integer = true
	default:
		component, _ := plugins.Find(metric.Type)
		need.Integer = component.Inputs[1].DType == "int"
		need.Unit = isUnit(component.Inputs[1])
	}
}

// isUnit reports whether a component says that an input holds floats from 0 to 1.
func isUnit(in abi.Input) bool {
	return in.DType != "int" && in.Min != nil && in.Max != nil && *in.Min >= 0 && *in.Max <= 1
}
