package data

import (
	"slices"
)

// isMasked reports whether the column can lack values in a batch. moves says that augmentation shifts it.
// Only labels can: an input's border is black, and that of a weight is 0.
func (c *splitColumn) isMasked(plan Plan, moves bool) bool {
	hasBorder := moves && plan.Augment.CropPadding > 0
	hasIgnored := c.labelScale != nil && c.labelScale.Ignored != nil
	return c.entry.Target && !c.entry.Input && (hasBorder || hasIgnored || c.overlap.labels > 0)
}

// overlap says how many labels at the start of a text's last window belong to the window before it.
type overlap struct {
	row, labels int
}

// hide clears those labels in the mask of a batch that has these rows.
func (o overlap) hide(mask []byte, rows []int) {
	if o.labels == 0 {
		return
	}
	at := slices.Index(rows, o.row)
	if at >= 0 {
		window := len(mask) / len(rows)
		clear(mask[at*window:][:o.labels])
	}
}

// fill doubles what it has written, which is as quick as copying.
func fill(values []byte, with byte) {
	if len(values) == 0 {
		return
	}
	values[0] = with
	for done := 1; done < len(values); done *= 2 {
		copy(values[done:], values[:done])
	}
}
