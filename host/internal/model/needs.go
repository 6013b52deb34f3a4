package model

import (
	"cmp"
	"slices"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/plugin"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/job"
)

// Needs returns the columns that a bound job reads, and what its components say of them: inputs first, in the order of their use.
func Needs(j *job.Job, plugins *plugin.Registry) ([]data.Need, error) {
	n := needs{byName: map[string]*data.Need{}, trainedOn: map[job.Ref]string{}}
	n.addInputs(j.Model, plugins)
	for _, loss := range j.Losses {
		if err := n.addLoss(loss, plugins); err != nil {
			return nil, err
		}
	}
	for _, metric := range j.Metrics {
		n.addMetric(metric, plugins)
	}
	n.addMethod(j.Method, plugins)
	listed := make([]data.Need, len(n.ordered))
	for i, need := range n.ordered {
		listed[i] = *need
	}
	return listed, nil
}

type needs struct {
	ordered []*data.Need
	byName  map[string]*data.Need
	// trainedOn holds the first target of each output.
	trainedOn map[job.Ref]string
}

func (n *needs) add(name string, pos job.Position) *data.Need {
	if n.byName[name] == nil {
		n.byName[name] = &data.Need{Name: name, Pos: pos}
		n.ordered = append(n.ordered, n.byName[name])
	}
	return n.byName[name]
}

// addTarget also reports whether nothing has read the column so far.
func (n *needs) addTarget(name string, output job.Ref, pos job.Position) (need *data.Need, isNew bool) {
	isNew = n.byName[name] == nil
	need = n.add(name, pos)
	if isNew {
		need.ClassesOf = n.trainedOn[output]
	}
	return need, isNew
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
		if err := n.addLossTarget(loss, component.Inputs[1]); err != nil {
			return err
		}
	}
	if loss.SampleWeight != "" {
		n.add(loss.SampleWeight, loss.HostPos).Weight = true
	}
	return nil
}

func (n *needs) addLossTarget(loss job.Loss, declared abi.Input) error {
	need, _ := n.addTarget(loss.Target, loss.Output, loss.HostPos)
	if need.Target && need.IgnoredLabel != loss.Weighting.Ignored {
		return loss.HostPos.Errorf("%s: an earlier loss has the target %.80q too, but not the same ignore_label; give them the same one",
			loss.Owner(), loss.Target)
	}
	integer, unit := declared.DType == "int", isUnit(declared)
	// Labels that were numbered anew for a classifier would be wrong for a regression on them.
	hasTwoForms := need.Target && (need.Integer != integer || need.Unit != unit)
	need.KeepLabels = need.KeepLabels || hasTwoForms || loss.Weighting.NamesLabels()
	need.Target = true
	need.IsStated = need.IsStated || loss.StatesTarget()
	need.Integer = need.Integer || integer
	need.Unit = need.Unit || unit
	need.IgnoredLabel = loss.Weighting.Ignored
	n.trainedOn[loss.Output] = cmp.Or(n.trainedOn[loss.Output], loss.Target)
	return nil
}

// addMetric lets a metric decide the form of a column only if nothing else reads it.
func (n *needs) addMetric(metric job.Metric, plugins *plugin.Registry) {
	if metric.Target == "" {
		return
	}
	need, isNew := n.addTarget(metric.Target, metric.Output, metric.HostPos)
	need.Target = true
	component, _ := plugins.Find(metric.Type)
	trained := n.byName[n.trainedOn[metric.Output]]
	switch {
	case !isNew:
	case metric.IsBuiltin:
		need.Integer = true
	case component.Tally && component.Inputs[1].DType == "any" && trained != nil && trained.Integer:
		need.Integer = true // as the output's loss takes them
	default:
		need.Integer = component.Inputs[1].DType == "int"
		need.Unit = isUnit(component.Inputs[1])
	}
}

// addMethod asks for the columns that a method lists and nothing else reads, as targets.
func (n *needs) addMethod(method *job.Method, plugins *plugin.Registry) {
	if method == nil {
		return
	}
	component, _ := plugins.Find(method.Type)
	for _, input := range component.Inputs {
		if n.byName[input.Name] != nil {
			continue
		}
		need := n.add(input.Name, method.Pos)
		need.Target = true
		need.Integer = input.DType == "int"
		need.Unit = isUnit(input)
	}
}

// isUnit reports whether a component says that an input holds floats from 0 to 1.
func isUnit(in abi.Input) bool {
	return in.DType != "int" && in.Min != nil && in.Max != nil && *in.Min >= 0 && *in.Max <= 1
}
