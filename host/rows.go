package host

import (
	"context"
	"slices"
)

// Row is one row of a table, by the names of its columns. A value is a number, a string, a bool, a [time.Time], or nil for a gap.
// NaN and the zero time are gaps too. A string means what it would in a CSV file, with the training table's decimal mark and
// order of day and month. Pointers and types such as [database/sql.NullString] are followed.
type Row = map[string]any

// Prediction is one output of a model for one row. It is empty for a row with a gap, if the job's data.missing is drop.
type Prediction struct {
	// Values are a classifier's probabilities, in the order of its classes, or a single one for the second of two.
	// For a regression they are in the labels' own unit.
	Values []float64
	// Class is the predicted class, if the output has one for each row.
	Class string
}

// TableColumns returns the columns of the training table that the outputs depend on, or nil if the model was not trained on a table.
// Those of a table without a header are called "1", "2" and so on.
func (m *Model) TableColumns() []string { return slices.Clone(m.tableColumns) }

// PredictRows encodes rows as those of the training table were encoded, and returns a prediction for each row and each of
// [Model.Outputs], by its name. Every row must have all of [Model.TableColumns], so that a misspelled name cannot pass
// for a gap. Other names are ignored. A value that cannot be read is a [*JobError] that names its row and column.
func (m *Model) PredictRows(ctx context.Context, rows []Row) (map[string][]Prediction, error) {
	predictions := map[string][]Prediction{}
	err := m.use(ctx, func() error {
		results, err := m.saved.PredictRows(ctx, rows)
		for name, each := range results {
			for _, p := range each {
				predictions[name] = append(predictions[name], Prediction(p))
			}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return predictions, nil
}
