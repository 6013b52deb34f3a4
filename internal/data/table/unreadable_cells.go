package table

import "fmt"

// MarkColumnsWith calls MarkUnreadable for each column in which some row has that cell, which the error calls what.
func (t *Table) MarkColumnsWith(cell, what, wayOut string) {
	for i, c := range t.columns {
		for row := range t.Rows() {
			if t.cell(row, c.field) == cell {
				t.MarkUnreadable(i, fmt.Errorf("has %s on %s; %s", what, t.place(row), wayOut))
				break
			}
		}
	}
}
