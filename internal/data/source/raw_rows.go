package source

import "github.com/trainhost/trainhost/internal/data/table"

// FromRows returns rows of raw values as a table that has those columns of the trained model's. name is for messages.
func FromRows(name string, rows []map[string]any, columns []table.Column, r Request) (*Part, error) {
	t, err := r.Trained.Table.FromRows(rows, columns, r.tableOptions(name))
	return &Part{Table: t}, err
}
