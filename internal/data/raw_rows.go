package data

import (
	"context"
	"errors"

	"github.com/trainhost/trainhost/internal/data/source"
	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/job"
)

// TableColumns returns the training table's columns that some inputs are made of, each once. It is nil if there was no table.
func (e *Encoding) TableColumns(inputs []*Column) []table.Column {
	if e.Table == nil {
		return nil
	}
	return schemaOf(*e.Table, inputs, e.fields()).Inputs
}

// OpenRows is OpenInputs for rows in memory, each of which has the raw values of TableColumns by name.
func (e *Encoding) OpenRows(
	ctx context.Context, rows []map[string]any, inputs []*Column, config job.Data, options Options,
) (*Split, error) {
	columns := e.TableColumns(inputs)
	if columns == nil {
		return nil, errors.New("the model reads no table's columns, so it takes no raw values; use Predict or PredictColumns")
	}
	r := e.request(config, options).forNewRows()
	r.predicts = true
	r.columns = inputs
	from := job.Source{Name: "the rows"}
	part, err := source.FromRows(from.Name, rows, columns, r.forReader(from))
	if err != nil {
		return nil, err
	}
	return e.apply(ctx, from, part, r)
}
