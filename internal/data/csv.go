package data

import (
	"context"
	"errors"
	"fmt"

	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/tensor"
)

// about returns an inform function whose notices start with the source's name.
func (o Options) about(name string) func(format string, args ...any) {
	return func(format string, args ...any) { o.inform("%s: %s", name, fmt.Sprintf(format, args...)) }
}

func openTable(_ context.Context, path string, r request) (contents, error) {
	text, err := r.readText(path)
	if err == nil {
		err = files.Diagnose(text[:min(len(text), 64)])
	}
	if err != nil {
		return contents{}, fmt.Errorf("%s: %w", path, err)
	}
	return parseTable(path, text, r)
}

func parseTable(path string, text []byte, r request) (contents, error) {
	options := table.Options{
		Table: r.config.Table, Usual: r.usual, MatchCase: r.config.MatchCase, KeepsBlankRows: r.predicts,
		Version1: r.readsAsVersion1(path), Admit: r.admitUnpacked, Inform: r.about(path),
	}
	// A run reads its training table as it did at first, when there was no schema to go by.
	if r.trained != nil && (!r.own || path != r.config.Train.Path) {
		options.Known = r.trained.Table
	}
	t, err := table.Parse(text, options)
	if err != nil {
		return contents{}, fmt.Errorf("%s: %w", path, err)
	}
	whole := &arrays{table: t}
	return contents{train: whole, test: whole}, nil
}

// encodeTable keeps a category as its number. It becomes one-hot in a batch, unless the model takes integers.
func (e *Encoding) encodeTable(name string, t *table.Table, use Use, r request) (a *arrays, err error) {
	schema := e.Table
	if schema == nil {
		if schema, err = e.schemaOfArrays(t, use, r); err != nil {
			return nil, err
		}
	}
	a = &arrays{blank: t.Blank()}
	dtype := tensor.Float64 // holds every int32
	if !r.Format.IntegerInputs {
		if !schema.Float64 {
			dtype = tensor.Float32
		}
		for _, c := range schema.Inputs {
			if c.Kind == table.Text {
				a.spans = schema.Spans()
				break
			}
		}
	}
	if a.x, err = schema.ReadInputs(t, dtype, r.about(name)); err == nil && use == WithLabels {
		a.y, a.classes, err = schema.ReadLabels(t)
	}
	if err == nil && e.Table == nil && !r.readsAsVersion1(name) {
		err = a.matchRange(e.Reading.Range, e.ByteUnit, r)
	}
	return a, err
}

// schemaOfArrays lets a model that was trained on arrays take a table of numbers, column by column.
func (e *Encoding) schemaOfArrays(t *table.Table, use Use, r request) (*table.Schema, error) {
	if use == WithoutLabels && t.Columns() == tensor.Shape(e.X.Shape).Size() {
		return table.Numbers(t), nil
	}
	schema, err := table.Fit(t, r.config.Table, func(string, ...any) {})
	if err != nil {
		return nil, err
	}
	schema.Float64 = true // the training rows are not there to tell what float32 would blur
	for _, c := range schema.Inputs {
		if c.Kind == table.Text {
			return nil, errors.New("the model was not trained on a table, so it takes no columns of text")
		}
	}
	return schema, nil
}
