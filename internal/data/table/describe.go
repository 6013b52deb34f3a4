package table

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/trainhost/trainhost/internal/data/vocabulary"
	"github.com/trainhost/trainhost/internal/suggest"
)

// A text column with more categories than mostCategories is left out, unless the job names it.
// So is one with more than fewCategories whose values hardly repeat.
const (
	mostCategories = 1000
	fewCategories  = 10
)

// describe finds a column's kind, and the decimal mark of numbers.
func (t *Table) describe(i int, isText bool, evidence marks) Column {
	c := t.columns[i]
	described := Column{Name: c.name, Position: i + 1, Kind: Text}
	if isText || (c.words > 0 && !c.isNumeric()) || t.hasLongCodes(c) {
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
	const exactUpTo, mostRows = 1 << 53, 10 * mostCategories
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
	spellings, err := t.spellings(c.Position-1, false, math.MaxInt)
	if err != nil {
		return err
	}
	t.categoryBytes += namesBytes(spellings)
	c.MatchCase, err = vocabulary.MatchCase(spellings, t.options.MatchCase)
	return err
}

// fitInput finds the categories of a text, and says why a column is left out, if it is. One that the user wants stays.
// In one that is literal, words such as NA are categories too.
func (t *Table) fitInput(c *Column, wanted, literal bool) (whyLeftOut string, err error) {
	i := c.Position - 1
	if !wanted && t.isIndex(i) {
		return "it only numbers the rows", nil
	}
	if c.Kind != Text {
		c.Float64 = t.columns[i].needsFloat64()
		return "", nil
	}
	most := 10 * mostCategories // spellings, of which several may be one category
	if wanted {
		most = math.MaxInt
	}
	spellings, err := t.spellings(i, literal, most)
	// In doubt the spellings stay apart, since a model can learn that they mean the same.
	c.MatchCase, _ = vocabulary.MatchCase(spellings, t.options.MatchCase)
	if err != nil {
		return "", fmt.Errorf("column %.60q: %w", c.Name, err)
	}
	c.Categories = vocabulary.Fit(spellings, c.MatchCase)
	n := len(c.Categories)
	switch {
	case wanted:
	case n > fewCategories && areQuantities(c.Categories):
		return "", fmt.Errorf("column %.60q has numbers with units, such as %.40q; remove the units, "+
			"or list it in data.text_columns or data.drop_columns", c.Name, c.Categories[0])
	case n > mostCategories || len(spellings) == most || (n > fewCategories && 2*n > t.Rows()):
		return fmt.Sprintf("its many different texts, such as %.40q, look like ids, dates or notes; "+
			"list it in data.text_columns to use them as categories", c.Categories[0]), nil
	}
	t.categoryBytes += namesBytes(spellings)
	return "", nil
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
	count := 0
	for _, text := range texts {
		if quantity.MatchString(text) {
			count++
		}
	}
	return 2*count > len(texts)
}

// find returns the columns that an option names, or counts from 1.
func (t *Table) find(option string, wanted []string) (found []int, err error) {
	for _, name := range wanted {
		i, ok := t.findOne(name)
		switch {
		case ok:
			found = append(found, i)
		case t.header:
			return nil, fmt.Errorf("data.%s: the table has no column %.60q%s", option, name, suggest.Hint(name, t.names()))
		default:
			return nil, fmt.Errorf("data.%s: %w", option, t.noHeaderError(name))
		}
	}
	return found, nil
}

// findOne returns the column that has a name, or else the one that it counts to.
func (t *Table) findOne(name string) (int, bool) {
	if i, ok := t.findNamed(name); ok {
		return i, true
	}
	position, err := strconv.Atoi(name)
	return position - 1, err == nil && position >= 1 && position <= len(t.columns)
}

func (t *Table) findNamed(name string) (int, bool) {
	if t.nameIndex == nil {
		t.nameIndex = new(vocabulary.NewIndex(t.names(), false))
	}
	return t.nameIndex.Find(name)
}

func (t *Table) noHeaderError(name string) error {
	return fmt.Errorf("the table has no header, so count its columns from 1 to %d in place of %.60q, or set data.header: true",
		len(t.columns), name)
}

var indexName = regexp.MustCompile(`^(?i:#|nr?o?\.?|index|row|id|.*[ _.]id)$|[a-z]I[dD]$`)

// isIndex reports whether a column is the unnamed first one that pandas and R write, or an id that counts up.
func (t *Table) isIndex(i int) bool {
	c := t.columns[i]
	if !c.named {
		return t.header && i == 0 && t.namesRows(c)
	}
	if !indexName.MatchString(c.name) || c.numbers < max(t.Rows(), 3) {
		return false
	}
	first := parseNumber(t.cell(0, c.field)).withPoint
	for row := range t.Rows() {
		if parseNumber(t.cell(row, c.field)).withPoint != first+float64(row) {
			return false
		}
	}
	return true
}

// namesRows reports whether a column has whole numbers, or texts of which most occur once.
func (t *Table) namesRows(c column) bool {
	if c.isNumeric() {
		return c.needs == 0 && !c.ambiguous
	}
	rows, seen := min(t.Rows(), sampleRecords), map[string]bool{}
	for row := range rows {
		seen[t.cell(row, c.field)] = true
	}
	return 2*len(seen) > rows
}

// spellings returns a column's different cells, or the first most. It leaves out words such as NA,
// which then count as missing, unless the user said that the column is text.
func (t *Table) spellings(i int, literal bool, most int) (spellings []string, err error) {
	seen := map[string]bool{}
	var bytes int64
	for row := 0; row < t.Rows() && len(spellings) < most; row++ {
		cell := t.cell(row, t.columns[i].field)
		if seen[cell] || cell == "" || (!literal && isAmong(missingWords, cell)) {
			continue
		}
		bytes += vocabulary.Bytes(cell)
		if err := t.admit(bytes); err != nil {
			return nil, err
		}
		seen[cell] = true
		spellings = append(spellings, strings.Clone(cell))
	}
	return spellings, nil
}

func namesBytes(names []string) (bytes int64) {
	for _, name := range names {
		bytes += vocabulary.Bytes(name)
	}
	return bytes
}
