package table

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// evidence returns the decimal marks that some number in the table must have.
func (t *Table) evidence() (evidence marks) {
	for _, c := range t.columns {
		if c.isNumeric() {
			evidence |= c.needs
		}
	}
	return evidence
}

// usualMark is the decimal mark that a column had in the training table, or 0.
type usualMark struct {
	mark marks
	// holds says that nothing shows the new table to be written in another way.
	holds bool
}

// sharesDialect reports whether a table has the training table's separator, and no decimal mark that that lacked.
func (s *Schema) sharesDialect(t *Table, evidence marks) bool {
	usual := markOf(t.options.Usual.Decimal)
	for _, c := range slices.Concat(s.Inputs, s.Labels) {
		usual |= markOf(c.Decimal)
	}
	separator := cmp.Or(s.Separator, t.options.Usual.Separator)
	return evidence&^usual == 0 && (separator == t.separator || (separator == "" && t.separator != ","))
}

// KeepPoint says that a field, counted from 0, has a fraction that its file stores as a number and not as text.
// No option and no other cell can then turn its 1.234 into 1234.
func (t *Table) KeepPoint(field int) {
	if field < len(t.fields) {
		t.fields[field].keepsPoint = true
	}
}

// decimalMark goes by the stored numbers, the option, the column's own cells, the training table, the evidence of the other
// columns and the separator, in that order.
func (t *Table) decimalMark(c column, evidence marks, usual usualMark) (marks, error) {
	switch {
	case t.fields[c.field].keepsPoint:
		return point, nil
	case t.options.Decimal != "":
		return markOf(t.options.Decimal), nil
	case c.needsComma > c.needsPoint:
		return comma, nil
	case c.needs != 0 || !c.ambiguous:
		return point, nil
	case usual.holds && usual.mark != 0:
		return usual.mark, nil
	case evidence == point || evidence == comma:
		return evidence, nil
	}
	// A point is likely to group thousands only where semicolons separate the fields, or where it did so in training.
	mayGroup := t.separator == ";" || (usual.mark == comma && t.separator != ",")
	for row := range t.Rows() {
		n := t.fields[c.field].number(row)
		if n.isAmbiguous() && (math.Abs(n.withComma) < math.Abs(n.withPoint) || mayGroup) {
			err := fmt.Errorf(`%.40q could be %v or %v; set data.decimal to "." or ","`, t.cell(row, c.field), n.withPoint, n.withComma)
			return 0, t.errorAt(row, c, err)
		}
	}
	return point, nil
}
