package data

import (
	"fmt"
	"maps"
	"slices"

	"github.com/trainhost/trainhost/internal/job"
)

// Inheritance holds the encoding of a model that a run starts from, as far as its weights are reused.
// What gave those weights their meaning is kept, and not fitted anew. The zero value keeps nothing.
type Inheritance struct {
	model *Encoding
	// inputs and targets hold the model's entries that are kept, by name.
	inputs, targets map[string]*Column
	// widths is Ends.Targets.
	widths map[string]int
	// Earlier is set if the model is known to have been trained on this run's own source.
	Earlier *EarlierRun
}

// EarlierRun holds settings of the run that trained a model, which an encoding of version 1 lacks.
type EarlierRun struct {
	ValidationSplit float64
	Seed            int64
}

// Ends lists the columns that meet loaded weights before they are mixed with anything new.
type Ends struct {
	Inputs []string
	// Targets has for each the width of the loaded layer that predicts it, or 0. Classes that are numbers have no list to tell it.
	Targets map[string]int
}

// InheritAll keeps every entry of an encoding.
func InheritAll(e *Encoding) Inheritance {
	ends := Ends{Inputs: namesOf(e.Columns), Targets: map[string]int{}}
	for _, c := range e.Columns {
		ends.Targets[c.Name] = 0
	}
	return InheritEnds(e, ends)
}

// InheritEnds keeps what an encoding says of those columns. Those that it lacks get a new fit.
func InheritEnds(e *Encoding, ends Ends) Inheritance {
	kept := Inheritance{model: e, inputs: map[string]*Column{}, targets: map[string]*Column{}, widths: ends.Targets}
	keepsAlphabet := e.isText() && len(ends.Inputs)+len(ends.Targets) > 0 // both ends have the same characters
	for _, c := range e.Columns {
		_, isPredicted := ends.Targets[c.Name]
		isPredicted = isPredicted && c.Target
		switch {
		case c.Input && (slices.Contains(ends.Inputs, c.Name) || isPredicted || keepsAlphabet):
			kept.inputs[c.Name] = c
		case !c.Input && (isPredicted || keepsAlphabet):
			kept.targets[c.Name] = c
		}
	}
	return kept
}

// input returns the kept entry of an input, or nil.
func (kept Inheritance) input(name string) *Column { return kept.inputs[name] }

// target returns the kept entry of a target that was no input, or nil.
func (kept Inheritance) target(name string) *Column { return kept.targets[name] }

// entryFor returns the kept entry that had the same use as a new one, or nil.
func (kept Inheritance) entryFor(c *Column) *Column {
	if c.Input {
		return kept.input(c.Name)
	}
	return kept.target(c.Name)
}

// keepsFields reports whether an input's columns of a table, and their categories, are those of the model.
func (kept Inheritance) keepsFields(name string) bool {
	return kept.input(name) != nil && kept.input(name).Fields != nil
}

// KeepsInputs reports whether any input keeps its meaning, which decides how files are read.
func (kept Inheritance) KeepsInputs() bool { return len(kept.inputs) > 0 }

// window returns the length of the model's rows of text, or 0.
func (kept Inheritance) window() int {
	if !kept.KeepsInputs() || !kept.model.isText() {
		return 0
	}
	return kept.model.Columns[0].Shape[0]
}

// under returns what is kept under a job. One that states another scale describes a source in another range.
func (kept Inheritance) under(config job.Data) Inheritance {
	kept.inputs = maps.Clone(kept.inputs)
	for name, old := range kept.inputs {
		scale := statedScale(config, name)
		isStated := scale != 1 || config.Column(name).Scale != 0
		if isStated && scale != old.Scale {
			rescaled := *old
			rescaled.Scale = scale
			rescaled.ByteUnit, rescaled.Range = 0, nil
			kept.inputs[name] = &rescaled
		}
	}
	return kept
}

// heldOut returns the rule by which the model's rows were held out, as far as that is known.
func (kept Inheritance) heldOut() HeldOut {
	switch {
	case kept.model == nil:
	case kept.model.HeldOut != nil:
		h := *kept.model.HeldOut
		if kept.Earlier == nil { // a seed spares only the rows of the same source
			h.Seed = nil
		}
		return h
	case kept.Earlier != nil && kept.model.BeganWithVersion1():
		return HeldOut{Share: kept.Earlier.ValidationSplit, Seed: &kept.Earlier.Seed}
	}
	return HeldOut{}
}

// checkUnseen takes a set whose test split is held out of its training source.
func (kept Inheritance) checkUnseen(e *Encoding, r request) error {
	old := kept.heldOut()
	switch {
	case kept.model == nil:
	case old.Share == 0 && kept.Earlier != nil:
		return r.config.Train.Pos.Errorf("the model of train.init was trained on all of %v, so rows that are held out of it would "+
			"test nothing; set data.validation_split to 0, and give other rows as data.test", r.config.Train)
	case old.Share == 0 || old.Seed != nil || (kept.model.HeldOut != nil && kept.model.HeldOut.Seed != nil):
		r.inform("%v: if the model of train.init was trained on another version of this source, it may have seen the rows "+
			"that are held out; give it others as data.test then", r.config.Train)
	case !slices.Equal(old.Columns, e.HeldOut.Columns):
		r.inform("%v: the model of train.init held out rows by columns that this job does not read, so it may have seen the rows "+
			"that are held out now; give it others as data.test", r.config.Train)
	}
	return nil
}

// explain adds the way out to the error of rows that may not fit what is kept.
func (kept Inheritance) explain(err error) error {
	var end string
	switch {
	case err == nil || (len(kept.inputs) == 0 && len(kept.targets) == 0):
		return err
	case len(kept.targets) == 0:
		end = "its first layer's variables"
	case len(kept.inputs) == 0:
		end = "its last layer's variables"
	default:
		end = "the variables of its first layer (for other inputs) or of its last (for other labels)"
	}
	return fmt.Errorf("%w\nThe model of train.init keeps the encoding that it was trained with; to fit a new one, list %s "+
		`under train.init.skip, as in ["LAYER/*"]`, err, end)
}
