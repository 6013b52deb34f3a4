package data

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/data/source"
	"github.com/trainhost/trainhost/internal/job"
)

// Need is a column that a job reads, and how. One column can have several uses, as an autoencoder's x has.
type Need struct {
	Name string
	// Input says that a layer reads it, Target that a loss or a metric does, and Weight that it is a sample_weight.
	Input, Target, Weight bool
	// IsStated says that a loss spells its name out, and does not only get it by default.
	IsStated bool
	// Integer says that it is wanted as int32, and not as float32.
	Integer bool
	// Unit says that a loss takes it as floats from 0 to 1.
	Unit bool
	// KeepLabels says that the job refers to its labels by value, so those that are numbers must not be numbered anew.
	KeepLabels bool
	// ClassesOf, unless it is empty, is an earlier target whose output this one is compared with too. Both must number their classes alike.
	ClassesOf string
	// IgnoredLabel is the ignore_label of its losses, or empty.
	IgnoredLabel string
	// Pos is where the job first names it.
	Pos job.Position
}

// usualNeeds are those of a job that has yet to be chosen.
var usualNeeds = []Need{{Name: job.DefaultInput, Input: true}, {Name: job.DefaultTarget, Target: true}}

// need returns the job's need of that name, or the zero value.
func (o Options) need(name string) Need {
	at := slices.IndexFunc(o.Needs, func(n Need) bool { return n.Name == name })
	if at < 0 {
		return Need{}
	}
	return o.Needs[at]
}

// request is all that decides how a source is read and prepared.
type request struct {
	Options
	config job.Data
	// trained is the encoding that the rows must fit, and columns are those of its entries that are wanted.
	// Both are nil while a new one is fitted.
	trained *Encoding
	columns []*Column
	// training says that the source is read to train on it, and own that it is the data of the run that trained belongs to.
	training, own bool
	// newRows says that the source was given to a finished run, and usual is then how that run's tables are written.
	newRows bool
	usual   job.Table
	// predicts says that each row of the source gets a row of output.
	predicts bool
	// heldBytes is the memory that the run's other sources have taken of MostBytes.
	heldBytes int64
}

// fittingRequest is for the source that a new encoding is fitted to.
func fittingRequest(config job.Data, options Options) request {
	if len(options.Needs) == 0 {
		options.Needs = usualNeeds
	}
	options.Inherited = options.Inherited.under(config)
	return request{Options: options, config: config}
}

func (e *Encoding) request(config job.Data, options Options) request {
	return request{Options: options, config: config, trained: e, columns: e.Columns}
}

// forNewRows returns the request for a source that is not the job's. What the job says of its own files may not
// hold for this one, so it only settles doubts. The stated dialect is binding.
func (r request) forNewRows() request {
	r.newRows = true
	r.usual = r.config.Table
	r.config.Encoding = cmp.Or(r.Dialect.Encoding, r.config.Encoding)
	r.config.Table.Separator = r.Dialect.Separator
	r.config.Table.Decimal = r.Dialect.Decimal
	r.config.Table.Header = r.Dialect.Header
	r.config.Table.DateOrder = r.Dialect.DateOrder
	r.config.Table.Sheet = r.Dialect.Sheet
	return r
}

// errorf places an error where the job names the column that it is about, or else where it names the source.
func (r request) errorf(from job.Source, format string, args ...any) error {
	err := fmt.Errorf(format, args...)
	if placed, ok := errors.AsType[*job.Error](err); ok {
		return placed
	}
	if about, ok := errors.AsType[*job.ColumnError](err); ok {
		need := r.need(about.Column)
		isDefault := !need.IsStated && (need.Name == job.DefaultInput || need.Name == job.DefaultTarget)
		if need.Pos.Origin != "" && !isDefault {
			return need.Pos.Errorf("%w", err)
		}
	}
	return from.Pos.Errorf("%w", err)
}

func (r request) open(ctx context.Context, from job.Source) (source.Contents, error) {
	return source.Open(ctx, from, r.forReader(from))
}

// about returns what gives notices about a source.
func (r request) about(from job.Source) func(format string, args ...any) {
	return r.forReader(from).About(from.String())
}

// window returns the length of a text's rows, if the job or the model that it starts from has one.
func (r request) window() int { return cmp.Or(r.config.Window, r.Inherited.window()) }

// forReader returns what the reader of a source is told.
func (r request) forReader(from job.Source) source.Request {
	reading := source.Request{
		Config: r.config, Training: r.training, NewRows: r.newRows, Split: r.Split, Usual: r.usual, Predicts: r.predicts,
		Version1: r.readsAsVersion1(from), MostBytes: r.MostBytes, Root: r.Root, Supplied: r.Supplied, Inform: r.inform,
		Ranks: r.Ranks,
	}
	reading.Config.Window = r.window()
	model := r.trained
	if model != nil {
		for _, c := range r.columns {
			reading.Columns = append(reading.Columns, c.wanted())
		}
	} else {
		for _, need := range r.Needs {
			reading.Columns = append(reading.Columns, r.wanted(need))
		}
		if r.Inherited.KeepsInputs() {
			model = r.Inherited.model
		}
	}
	if model != nil {
		reading.Trained = &source.Trained{Text: model.isText(), Table: model.schema(), IsSame: r.own && from.Path == r.config.Train.Path}
		if labels := cmp.Or(model.Column(job.DefaultTarget), model.Column(job.DefaultInput)); labels != nil {
			reading.Trained.Classes = labels.Classes
		}
	}
	return reading.Besides(r.heldBytes)
}

// wanted describes to a reader a column that has been fitted.
func (c *Column) wanted() source.Wanted {
	return source.Wanted{Name: c.Name, Input: c.Input, Integer: c.isInteger(), Shape: c.Shape, Resize: c.Resize, OnWhite: c.OnWhite}
}

// wanted describes to a reader a column that has yet to be fitted.
func (r request) wanted(need Need) source.Wanted {
	w := source.Wanted{Name: need.Name, Input: need.Input}
	if old := r.Inherited.input(need.Name); old != nil {
		w = old.wanted()
	}
	w.Integer = need.Integer
	w.Resize = firstSet(r.config.Column(need.Name).Resize, r.config.Resize, w.Resize)
	return w
}

// firstSet returns the first size that is not nil.
func firstSet(sizes ...[]int) []int {
	for _, size := range sizes {
		if size != nil {
			return size
		}
	}
	return nil
}
