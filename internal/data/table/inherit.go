package table

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/trainhost/trainhost/internal/data/vocabulary"
	"github.com/trainhost/trainhost/internal/job"
)

// FitLike is Fit for a model that has been trained before. It takes over the input columns
// of inputs and the label columns of labels, wherever t has them. Either may be nil.
func FitLike(t *Table, options job.Table, inputs, labels *Schema, inform Inform) (*Schema, error) {
	if labels != nil {
		if err := t.chooseLabels(&options, labels); err != nil {
			return nil, err
		}
	}
	var kept []Column
	if inputs != nil {
		var err error
		if kept, err = inputs.relocate(t, inputs.Inputs); err != nil {
			return nil, err
		}
		if err := t.chooseInputs(&options, kept, inform); err != nil {
			return nil, err
		}
	}
	s, err := Fit(t, options, inform)
	if err != nil {
		return nil, err
	}
	if inputs != nil {
		for i, c := range kept { // the decimal mark is this table's
			if at := slices.IndexFunc(s.Inputs, func(fitted Column) bool { return fitted.Position == c.Position }); at >= 0 {
				kept[i].Decimal = cmp.Or(s.Inputs[at].Decimal, c.Decimal)
			}
		}
		s.Header, s.Inputs, s.Float64 = inputs.Header, kept, s.Float64 || inputs.Float64
	}
	if labels != nil {
		s.Labels[0].MatchCase = s.Labels[0].MatchCase || labels.Labels[0].MatchCase
	}
	return s, nil
}

// relocate returns columns of the schema with their positions in t.
func (s *Schema) relocate(t *Table, columns []Column) ([]Column, error) {
	index := vocabulary.NewIndex(t.names(), false)
	moved := slices.Clone(columns)
	for i, c := range columns {
		at, err := s.locate(t, index, c)
		if err != nil {
			return nil, err
		}
		moved[i].Position = at + 1
	}
	return moved, nil
}

// chooseLabels names the old label columns, in their order, unless the job names others.
func (t *Table) chooseLabels(options *job.Table, old *Schema) error {
	named, err := t.find("label", options.Label)
	if err != nil {
		return err
	}
	columns, err := old.relocate(t, old.Labels)
	isNew := func(i int) bool { return !hasPosition(columns, i) }
	if slices.ContainsFunc(named, isNew) || (len(named) > 0 && len(named) != len(columns)) {
		return nil
	}
	options.Label = nil
	for _, c := range columns {
		options.Label = append(options.Label, t.reference(c.Position-1))
		if c.Kind == Text {
			options.TextColumns = append(slices.Clone(options.TextColumns), t.reference(c.Position-1))
		}
	}
	return err
}

// chooseInputs has Fit leave out all but the labels and those columns, and find no fault with them.
func (t *Table) chooseInputs(options *job.Table, inputs []Column, inform Inform) error {
	labels, errLabel := t.find("label", options.Label)
	dropped, errDrop := t.find("drop_columns", options.DropColumns)
	if err := cmp.Or(errLabel, errDrop); err != nil {
		return err
	}
	options.TextColumns, options.DropColumns = slices.Clone(options.TextColumns), nil
	unavailable := slices.Clone(dropped)
	for _, c := range inputs {
		i := c.Position - 1
		if slices.Contains(labels, i) || slices.Contains(dropped, i) {
			return fmt.Errorf("the model takes column %.60q as an input, so data.label and data.drop_columns cannot name it", c.Name)
		}
		unavailable = append(unavailable, i)
		if c.Kind == Text {
			options.TextColumns = append(options.TextColumns, t.reference(i))
		}
	}
	if len(labels) == 0 {
		labels = t.defaultLabel(unavailable, inform)
		for _, i := range labels {
			options.Label = append(options.Label, t.reference(i))
		}
	}
	for i, c := range t.columns {
		if hasPosition(inputs, i) || slices.Contains(labels, i) {
			continue
		}
		options.DropColumns = append(options.DropColumns, t.reference(i))
		if !slices.Contains(dropped, i) {
			inform("column %.60q is left out, since the model was trained without it", c.name)
		}
	}
	return nil
}

// reference returns how an option names a column.
func (t *Table) reference(i int) string {
	if t.columns[i].named {
		return t.columns[i].name
	}
	return strconv.Itoa(i + 1)
}

func hasPosition(columns []Column, i int) bool {
	return slices.ContainsFunc(columns, func(c Column) bool { return c.Position == i+1 })
}
