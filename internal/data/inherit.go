package data

import (
	"cmp"
	"fmt"

	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/job"
)

// Inheritance holds the encoding of a model that a run starts from, as far as its weights are reused.
// What gave those weights their meaning is kept, and not fitted anew. The zero value keeps nothing.
type Inheritance struct {
	// model is the whole encoding, and the other two are it or nil.
	model, inputs, labels *Encoding
	// Earlier is set if the model is known to have been trained on this run's own source.
	Earlier *EarlierRun
	// Outputs is the width of the last layer that is loaded, if that is known. Classes that are numbers have no list to tell it.
	Outputs int
}

// EarlierRun holds settings of the run that trained a model, which an encoding of version 1 lacks.
type EarlierRun struct {
	ValidationSplit float64
	Seed            int64
}

// Inherit keeps what an encoding says of the inputs, of the labels, or of both.
func Inherit(e *Encoding, inputs, labels bool) (kept Inheritance) {
	kept.model = e
	if e.Text && (inputs || labels) { // both are the same characters
		inputs, labels = true, true
	}
	if inputs {
		kept.inputs = e
	}
	if labels {
		kept.labels = e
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
func (kept Inheritance) checkUnseen(r request) error {
	switch old := kept.heldOut(); {
	case kept.model == nil:
	case old.Share == 0 && kept.Earlier != nil:
		return r.config.Train.Pos.Errorf("the model of train.init was trained on all of %v, so rows that are held out of it would "+
			"test nothing; set data.validation_split to 0, and give other rows as data.test", r.config.Train)
	case old.Share == 0 || old.Seed != nil || (kept.model.HeldOut != nil && kept.model.HeldOut.Seed != nil):
		r.inform("%v: if the model of train.init was trained on another version of this source, it may have seen the rows "+
			"that are held out; give it others as data.test then", r.config.Train)
	}
	return nil
}

// KeepsInputs reports whether the inputs keep their meaning, which decides how their files are read.
func (kept Inheritance) KeepsInputs() bool { return kept.inputs != nil }

// KeepsLabels reports whether the labels keep their meaning.
func (kept Inheritance) KeepsLabels() bool { return kept.labels != nil }

// explain adds the way out to the error of rows that may not fit what is kept.
func (kept Inheritance) explain(err error) error {
	var end string
	switch {
	case err == nil || (kept.inputs == nil && kept.labels == nil):
		return err
	case kept.labels == nil:
		end = "its first layer's variables"
	case kept.inputs == nil:
		end = "its last layer's variables"
	default:
		end = "the variables of its first layer (for other inputs) or of its last (for other labels)"
	}
	return fmt.Errorf("%w\nThe model of train.init keeps the encoding that it was trained with; to fit a new one, list %s "+
		`under train.init.skip, as in ["LAYER/*"]`, err, end)
}

// complete fills in the settings that the job leaves open.
func (kept Inheritance) complete(config job.Data) job.Data {
	if e := kept.inputs; e != nil {
		if config.Resize == nil {
			config.Resize = e.Resize
		}
		if e.Text {
			config.Window = cmp.Or(config.Window, e.X.Shape[0])
		}
	}
	return config
}

// under returns what is kept under a job. One that states another scale describes a source in another range.
func (kept Inheritance) under(config job.Data) Inheritance {
	if e := kept.inputs; e != nil && config.Scale != 1 && config.Scale != e.Scale {
		rescaled := *e
		rescaled.Scale, rescaled.ByteUnit, rescaled.Reading.Range = config.Scale, 0, nil
		kept.inputs = &rescaled
	}
	return kept
}

// fitSchema decides what each of a table's columns is.
func (kept Inheritance) fitSchema(t *table.Table, options job.Table, inform table.Inform) (*table.Schema, error) {
	var inputs, labels *table.Schema
	if kept.inputs != nil {
		inputs = kept.inputs.Table
	}
	if kept.labels != nil {
		labels = kept.labels.Table
	}
	return table.FitLike(t, options, inputs, labels, inform)
}

// keepsColumns reports whether a table's input columns and their categories are those of the model.
func (kept Inheritance) keepsColumns() bool { return kept.inputs != nil && kept.inputs.Table != nil }

// checkCategories refuses a training row with a category that the model has no weights for.
func checkCategories(schema *table.Schema, train *Split) error {
	for i, c := range schema.Inputs {
		if c.Kind != table.Text {
			continue
		}
		for row := range train.sourceRows {
			if int(train.x.stored.At(row*len(schema.Inputs)+i)) >= len(c.Categories) {
				return fmt.Errorf("row %d of the data has a category in column %.60q that is none of the model's (%s)",
					row+1, c.Name, preview(c.Categories))
			}
		}
	}
	return nil
}
