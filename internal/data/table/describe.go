package table

import (
	"fmt"
	"math"
	"regexp"
	"strings"

	"github.com/trainhost/trainhost/internal/data/vocabulary"
)

// describe finds a column's kind, and the decimal mark of numbers.
func (t *Table) describe(i int, isText bool, evidence marks) Column {
	c := t.columns[i]
	described := Column{Name: c.name, Position: i + 1, Kind: Text, Literal: isText}
	if isText || (c.words > 0 && !c.isNumeric()) || t.hasLongCodes(c) || t.mixesWordsOnPurpose(c) {
		return described
	}
	described.Kind = Number
	if t.options.Decimal != "" || c.needs != 0 || c.ambiguous {
		mark, _ := t.decimalMark(c, evidence, usualMark{}) // reading the column reports it
		described.Decimal = decimalNames[mark]
	} else {
		described.Decimal = decimalNames[evidence]
	}
	return described
}

// hasLongCodes reports whether a column has whole numbers with so many digits that even float64 merges them.
// They are then names. Among many different numbers, such as times in nanoseconds, a few that merge do not count.
func (t *Table) hasLongCodes(c column) bool {
	const exactUpTo, mostRows = 1 << 53, 10_000
	if c.magnitude() < exactUpTo || c.needs != 0 {
		return false
	}
	spellings, values := map[string]bool{}, map[float64]bool{}
	for row := range min(t.Rows(), mostRows) {
		cell := t.cell(row, c.field)
		if value := parseNumber(cell).likelyValue(); !math.IsNaN(value) && !strings.ContainsAny(cell, "eE") {
			spellings[cell] = true
			values[value] = true
		}
	}
	return 10*len(values) < 9*len(spellings)
}

func (t *Table) fitLabel(c *Column) error {
	if c.Kind != Text {
		return nil
	}
	found, err := t.takeCensus(*c)
	if err != nil {
		return err
	}
	t.categoryBytes += namesBytes(found.spellings)
	err = t.admit(0)
	if err == nil {
		c.MatchCase, err = vocabulary.MatchCase(found.spellings, t.options.MatchCase)
	}
	if err != nil {
		return fmt.Errorf("column %.60q: %w", c.Name, err)
	}
	return nil
}

// fitNumbers completes an input that is numbers, and makes one of a text that holds dates. A model of integers takes none.
func (t *Table) fitNumbers(c *Column, w Want) error {
	own := t.columns[c.Position-1]
	if c.Kind == Number {
		c.Float64 = own.needsFloat64()
		return nil
	}
	if c.Literal || w.Integer {
		return nil
	}
	c.Kind = t.dateKind(own.field)
	if c.Kind == Text {
		return nil
	}
	read, err := t.readDates(own, c.Kind, "")
	if err == nil {
		c.DateOrder, c.Layouts = read.order, read.layouts
	}
	return err
}

// fitNamedInput completes a column that a job reads by name, and that stays whatever it holds.
func (t *Table) fitNamedInput(c *Column, w Want) error {
	if err := t.fitNumbers(c, w); err != nil || c.Kind != Text {
		return err
	}
	found, err := t.takeCensus(*c)
	if err != nil {
		return err
	}
	c.Pooled = w.Integer && !w.Target && found.isPooled()
	if c.Pooled {
		return t.setCategories(c, found.repeated())
	}
	return t.setCategories(c, found.spellings)
}

// fitFeature completes a column of x, or says why it is left out. One that is listed as text stays.
func (f *fitter) fitFeature(c *Column, w Want) (whyLeftOut string, err error) {
	t, own := f.t, f.t.columns[c.Position-1]
	if err := t.checkReadable(own.field); err != nil {
		return "", err
	}
	switch {
	case c.Literal:
	case own.numbers+own.words == 0:
		return "it has no values", nil
	case t.namesRows(c.Position - 1):
		return "it only numbers the rows", nil
	}
	if err := t.fitNumbers(c, w); err != nil || c.Kind != Text {
		return "", err
	}
	return f.fitTextFeature(c, w)
}

func (f *fitter) fitTextFeature(c *Column, w Want) (whyLeftOut string, err error) {
	t, i := f.t, c.Position-1
	whyIDs := func(example string) string {
		return fmt.Sprintf("its many different texts, such as %.40q, look like ids or notes; "+
			"list it in data.text_columns to use them as categories", example)
	}
	if !c.Literal && t.startsWithIDs(*c) && !t.namesImages(i, f.IsImage) {
		return whyIDs(t.cell(0, t.columns[i].field)), nil
	}
	found, err := t.takeCensus(*c)
	if err != nil {
		return "", err
	}
	count := len(found.spellings)
	// Spellings that differ only in spaces or case must not pass for many categories.
	if count > fewCategories && count <= 10*mostOneHot {
		matchCase, _ := vocabulary.MatchCase(found.spellings, t.options.MatchCase)
		count = len(vocabulary.Fit(found.spellings, matchCase))
	}
	isMany := !c.Literal && (count > mostOneHot || (count > fewCategories && 2*count > t.Rows()))
	switch {
	case !c.Literal && count > fewCategories && areQuantities(found.spellings) && !isScale(found.spellings, t.Rows()):
		return "", fmt.Errorf("column %.60q has numbers with units, such as %.40q; remove the units, "+
			"or list it in data.text_columns or data.drop_columns", c.Name, found.spellings[0])
	case isMany && t.namesImages(i, f.IsImage):
		return fmt.Sprintf(`it holds the paths of images; a layer reads those with inputs: ["input:%.60s"]`, c.Name), nil
	case isMany && found.looksLikeIDs():
		return whyIDs(found.spellings[0]), nil
	}
	offered := t.offer(*c, found, isMany)
	if f.Offer != nil && !w.Integer {
		f.Offer(offered)
		f.hasOffered = true
	}
	if isMany {
		return fmt.Sprintf(`it has too many categories to be one-hot; a layer such as `+
			`{type: embedding, input_dim: %d, output_dim: 8, inputs: ["input:%s"]} reads it`, offered.Slots, offered.Name), nil
	}
	return "", t.setCategories(c, found.spellings)
}

// namesImages reports whether most of a column's first cells are the paths of images.
func (t *Table) namesImages(i int, isImage func(cell string) bool) bool {
	rows, paths := min(t.Rows(), sampleRecords), 0
	for row := range rows {
		if isImage(t.cell(row, t.columns[i].field)) {
			paths++
		}
	}
	return 2*paths >= rows
}

var quantity = regexp.MustCompile(`^[-+]?\d[\d.,]* ?[\pL°][\pL/²³]*$`)

func areQuantities(texts []string) bool {
	texts = texts[:min(len(texts), 10*mostOneHot)]
	count := 0
	for _, text := range texts {
		if quantity.MatchString(text) {
			count++
		}
	}
	return 2*count > len(texts)
}
