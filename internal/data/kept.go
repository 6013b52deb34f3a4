package data

import (
	"errors"
	"slices"

	"github.com/trainhost/trainhost/internal/data/source"
	"github.com/trainhost/trainhost/internal/data/table"
)

// keptColumns returns those of a part that the names stand for, each once.
func keptColumns(part *source.Part, names []string) ([]table.Written, error) {
	if len(names) > 0 && part.Table == nil {
		return nil, errors.New("it is no table, so it has no columns to copy; leave the flag out")
	}
	var kept []table.Written
	for _, name := range names {
		column, err := part.Table.Written(name)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(kept, func(other table.Written) bool { return other.Name == column.Name }) {
			kept = append(kept, column)
		}
	}
	return kept, nil
}
