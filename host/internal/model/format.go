package model

import (
	"slices"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/plugin"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/job"
)

// DataFormat returns what a bound job's components say of the data that they take.
func DataFormat(j *job.Job, plugins *plugin.Registry) data.Format {
	return data.Format{
		IntegerInputs: takesIntegers(j, plugins), IntegerLabels: takesIntegerLabels(j, plugins), UnitLabels: takesUnitLabels(j, plugins),
	}
}

// takesIntegers reports whether the model's input reaches a layer that needs
// integers, through layers that take any dtype.
func takesIntegers(j *job.Job, plugins *plugin.Registry) bool {
	untouched := []string{job.InputName}
	for _, layer := range j.Model {
		component, _ := plugins.Find(layer.Type)
		for i, ref := range layer.Inputs {
			if len(component.Inputs) == 0 || !slices.Contains(untouched, ref.Layer) {
				continue
			}
			switch component.Inputs[min(i, len(component.Inputs)-1)].DType {
			case "int":
				return true
			case "any":
				untouched = append(untouched, layer.Name)
			}
		}
	}
	return false
}

// takesIntegerLabels reports whether the job's loss needs class numbers.
func takesIntegerLabels(j *job.Job, plugins *plugin.Registry) bool {
	loss, found := plugins.Find(j.Loss.Type)
	return found && len(loss.Inputs) == 2 && loss.Inputs[1].DType == "int"
}

// takesUnitLabels reports whether the job's loss says that its labels are floats from 0 to 1.
func takesUnitLabels(j *job.Job, plugins *plugin.Registry) bool {
	loss, found := plugins.Find(j.Loss.Type)
	return found && len(loss.Inputs) == 2 && isUnit(loss.Inputs[1])
}

func isUnit(in abi.Input) bool {
	return in.DType != "int" && in.Min != nil && in.Max != nil && *in.Min >= 0 && *in.Max <= 1
}
