package data

import (
	"context"
	"errors"
	"slices"

	"github.com/trainhost/trainhost/internal/data/source"
	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// schema returns what finds the encoding's columns in a table, or nil if it was not fitted to one.
func (e *Encoding) schema() *table.Schema {
	if e.Table == nil {
		return nil
	}
	return schemaOf(*e.Table, e.Columns, e.fields())
}

// fields returns each entry's Fields by its name.
func (e *Encoding) fields() map[string][]table.Column {
	fields := map[string][]table.Column{}
	for _, c := range e.Columns {
		fields[c.Name] = c.Fields
	}
	return fields
}

func schemaOf(layout table.Layout, columns []*Column, fields map[string][]table.Column) *table.Schema {
	var inputs, others []table.Column
	for _, c := range columns {
		if c.Input {
			inputs = append(inputs, fields[c.Name]...)
		} else {
			others = append(others, fields[c.Name]...)
		}
	}
	return table.NewSchema(layout, inputs, others)
}

// fitTable decides which of a table's columns each entry is made of.
func (e *Encoding) fitTable(t *table.Table, wanted table.Request) error {
	layout, fields, err := table.Fit(t, wanted)
	if err != nil {
		return err
	}
	e.Table = &layout
	for _, c := range e.Columns {
		c.Fields = fields[c.Name]
	}
	return nil
}

func (r request) forTable(columns []*Column, inform table.Inform) table.Request {
	wanted := table.Request{Table: r.config.Table, IsImage: source.NamesImage, Inform: inform}
	for _, c := range columns {
		want := table.Want{
			Name: c.Name, Input: c.Input, Target: c.Target, Weight: c.Weight, Integer: c.isInteger(), IsStated: r.need(c.Name).IsStated,
		}
		if old := r.Inherited.entryFor(c); old != nil && old.Fields != nil {
			want.Kept = old.Fields
			wanted.Earlier = r.Inherited.model.schema()
		}
		wanted.Wants = append(wanted.Wants, want)
	}
	return wanted
}

// newRowSet returns a set that has no arrays yet, of the rows that can give those columns.
func (e *Encoding) newRowSet(from job.Source, part *source.Part, columns []*Column, r request) (*rowSet, error) {
	rows := &rowSet{from: from, arrays: map[string]*array{}, table: part.Table}
	if part.Table == nil {
		return rows, nil
	}
	part.Table.Rewind()
	if e.Table == nil {
		if err := rows.takeAsArrays(e.Columns, r); err != nil {
			return nil, err
		}
	} else {
		rows.schema, rows.fields = e.schema(), e.fields()
	}
	return rows, rows.selectRows(columns, r)
}

// selectRows leaves out the table's rows that lack a label, or what data.missing asks for.
func (rows *rowSet) selectRows(columns []*Column, r request) error {
	var labels, others []table.Column
	for _, c := range columns {
		// An autoencoder's x is filled, or one gap among many columns would cost the row.
		if c.Target && !r.predicts && (!c.Input || c.Name != job.DefaultInput) {
			labels = append(labels, rows.fields[c.Name]...)
		} else {
			others = append(others, rows.fields[c.Name]...)
		}
	}
	return rows.schema.Select(rows.table, labels, others, r.about(rows.from))
}

// fitValues completes the fields of inputs with what the training rows show. Nil stands for all rows.
func (rows *rowSet) fitValues(inputs []*Column, kept []int, r request) error {
	for _, c := range inputs {
		training := table.Training{Rows: kept, Integer: c.isInteger(), IsKept: r.Inherited.keepsFields(c.Name)}
		if err := rows.schema.FitValues(rows.table, c.Fields, training); err != nil {
			return err
		}
	}
	return nil
}

// takeAsArrays lets a model that was trained on arrays take a table of numbers, column by column.
func (rows *rowSet) takeAsArrays(all []*Column, r request) error {
	first := r.columns[0]
	if r.predicts && len(r.columns) == 1 && rows.table.Columns() == first.Type().Shape.Size() {
		rows.schema = table.Numbers(rows.table)
		rows.fields = map[string][]table.Column{first.Name: rows.schema.Inputs}
		return nil
	}
	// The label is looked for even where it is not wanted, so that x does not get it.
	columns := slices.DeleteFunc(slices.Clone(all), func(c *Column) bool {
		return !slices.Contains(r.columns, c) && c.Name != job.DefaultTarget
	})
	if first.Name != job.DefaultInput || len(r.columns) > 1 {
		columns = r.columns
	}
	r.Inherited = Inheritance{}
	layout, fields, err := table.Fit(rows.table, r.forTable(columns, func(string, ...any) {}))
	if err != nil {
		return err
	}
	for _, c := range columns {
		for i, field := range fields[c.Name] {
			if c.Input && (field.Kind == table.Text || field.IsDate()) {
				return errors.New("the model was not trained on a table, so it takes no columns of text")
			}
			fields[c.Name][i].Float64 = true // the training rows are not there to tell what float32 would blur
		}
	}
	rows.schema, rows.fields = schemaOf(layout, columns, fields), fields
	return nil
}

// readFromTable keeps a category as its number. It becomes one-hot in a batch, unless the model takes integers.
func (rows *rowSet) readFromTable(ctx context.Context, c *Column, r request) (err error) {
	fields, a := rows.fields[c.Name], &array{}
	var values table.Values
	switch {
	case fields[0].Kind == table.Image:
		a, err = rows.readImages(ctx, c, r)
	case c.Input:
		dtype := tensor.Float32
		if c.isInteger() || slices.ContainsFunc(fields, func(f table.Column) bool { return f.Float64 }) {
			dtype = tensor.Float64 // holds every int32
		}
		a.spans = c.spans()
		a.isTableInput = true
		values, err = rows.schema.ReadInputs(rows.table, c.Name, fields, dtype, r.about(rows.from))
	default:
		values, a.Texts, err = rows.schema.ReadLabels(rows.table, c.Name, fields)
	}
	if err != nil {
		return err
	}
	if values.Tensor != nil {
		a.Values, a.Divided = values.Tensor, values.Divided
	}
	a.fileRows = rows.table.FileRows()
	rows.arrays[c.Name] = a
	return nil
}

func (rows *rowSet) readImages(ctx context.Context, c *Column, r request) (*array, error) {
	cells, atRow, err := rows.schema.ReadPaths(rows.table, rows.fields[c.Name][0])
	if err != nil {
		return nil, err
	}
	held := rows.table.Bytes()
	for _, other := range rows.arrays {
		if other.Paths != nil {
			held += other.Bytes()
		}
	}
	wanted := c.wanted()
	if r.trained == nil {
		wanted = r.wanted(r.need(c.Name))
	}
	images, err := source.ReadImages(ctx, rows.from.Path, cells, atRow, wanted, r.forReader(rows.from).Besides(held))
	if err != nil {
		return nil, err
	}
	return &array{Array: *images}, nil
}
