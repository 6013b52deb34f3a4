package data

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/data/source"
	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/job"
)

// Inheritance holds the encoding of a model that a run starts from, as far as its weights are reused.
// What gave those weights their meaning is kept, and not fitted anew. The zero value keeps nothing.
type Inheritance struct {
	model *Encoding
	// inputs and targets hold the model's entries that are kept, by the names that the job has for them.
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
	kept := Inheritance{model: e, inputs: map[string]*Column{}, targets: map[string]*Column{}}
	for _, c := range e.Columns {
		if c.Input {
			kept.inputs[c.Name] = c
		} else if c.Target {
			kept.targets[c.Name] = c
		}
	}
	return kept
}

// InheritEnds keeps what an encoding says of those columns.
func InheritEnds(e *Encoding, ends Ends) (_ Inheritance, err error) {
	kept := Inheritance{model: e, widths: ends.Targets}
	if e.isText() && len(ends.Inputs)+len(ends.Targets) > 0 { // both ends have the same characters
		kept = InheritAll(e)
		kept.widths = ends.Targets
		return kept, nil
	}
	kept.inputs, err = matchEntries("input", ends.Inputs, e.inputs())
	if err != nil {
		return Inheritance{}, err
	}
	targets := slices.DeleteFunc(slices.Clone(e.Columns), func(c *Column) bool { return !c.Target })
	kept.targets, err = matchEntries("target", slices.Sorted(maps.Keys(ends.Targets)), targets)
	if err != nil {
		return Inheritance{}, err
	}
	for name, c := range kept.targets {
		if c.Input && kept.inputs[name] == nil { // the head has learned it as it was prepared
			kept.inputs[name] = c
		}
	}
	return kept, nil
}

// matchEntries finds the model's entry for each name: the one of that name, or of the table's column of that name, or the only one
// that is left. The weights have learned it whatever the job calls it now. A name is new only if no entry is left.
func matchEntries(use string, names []string, entries []*Column) (map[string]*Column, error) {
	matched := map[string]*Column{}
	names, entries = slices.Clone(names), slices.Clone(entries)
	match := func(fits func(name string, c *Column) bool) {
		names = slices.DeleteFunc(names, func(name string) bool {
			at := slices.IndexFunc(entries, func(c *Column) bool { return fits(name, c) })
			if at >= 0 {
				matched[name] = entries[at]
				entries = slices.Delete(entries, at, at+1)
			}
			return at >= 0
		})
	}
	match(func(name string, c *Column) bool { return c.Name == name })
	match(func(name string, c *Column) bool {
		return len(c.Fields) == 1 && strings.EqualFold(c.Fields[0].Name, name)
	})
	switch {
	case len(names) == 0 || len(entries) == 0:
	case len(names) == 1 && len(entries) == 1:
		matched[names[0]] = entries[0]
	default:
		return nil, fmt.Errorf("a loaded layer has the %s %.80q, and it is not clear which of the model's that is (%s); "+
			`give it the model's name, or list the layer under train.init.skip, as in ["LAYER/*"]`,
			use, names[0], source.Preview(namesOf(entries)))
	}
	return matched, nil
}

// newName returns what the job calls one of the model's columns.
func (kept Inheritance) newName(old string) string {
	for _, entries := range []map[string]*Column{kept.inputs, kept.targets} {
		for name, c := range entries {
			if c.Name == old {
				return name
			}
		}
	}
	return old
}

// input returns the kept entry of an input, or nil.
func (kept Inheritance) input(name string) *Column { return kept.inputs[name] }

// target returns the kept entry of a target, or nil.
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
		h.Columns = nil
		for _, name := range kept.model.HeldOut.Columns {
			h.Columns = append(h.Columns, kept.newName(name))
		}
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
	case kept.hashesAlike(e):
	case kept.Earlier != nil:
		return r.config.Train.Pos.Errorf("the model of train.init held out rows of %v by columns that this job does not read, so it has "+
			"seen most of those that would be held out now; set data.validation_split to 0, and give other rows as data.test", r.config.Train)
	default:
		r.inform("%v: the model of train.init held out rows by columns that this job does not read, so it may have seen the rows "+
			"that are held out now; give it others as data.test", r.config.Train)
	}
	return nil
}

// hashesAlike reports whether a new encoding holds out rows by the same columns as the model's did. Another label is another column.
func (kept Inheritance) hashesAlike(e *Encoding) bool {
	if !slices.Equal(kept.heldOut().Columns, e.HeldOut.Columns) {
		return false
	}
	sameName := func(a, b table.Column) bool { return strings.EqualFold(a.Name, b.Name) }
	for i, name := range kept.model.HeldOut.Columns {
		was, now := kept.model.Column(name), e.Column(e.HeldOut.Columns[i])
		if !was.Input && (!slices.Equal(was.Classes, now.Classes) || !slices.EqualFunc(was.Fields, now.Fields, sameName)) {
			return false
		}
	}
	return true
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
