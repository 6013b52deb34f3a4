package table

// A text with up to mostOneHot categories that repeat becomes one-hot within x. With more it needs an embedding, which a job
// gives it by name. One whose values hardly repeat holds ids or notes, from which a model could only learn its rows by heart.

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/trainhost/trainhost/internal/data/vocabulary"
	"github.com/trainhost/trainhost/internal/job"
)

const (
	// Up to fewCategories are never ids.
	fewCategories = 10
	mostOneHot    = 1000
	// A column of more than mostUnpooled is pooled if it goes to an embedding. It then keeps up to mostEmbedded,
	// each with at least fewestInPool training rows.
	mostUnpooled = 100
	mostEmbedded = 1 << 17
	fewestInPool = 2
)

// Categorical is a column of text that a job may read into an embedding.
type Categorical struct {
	// Name is how a job names it after "input:".
	Name string
	// Slots is enough rows for the embedding, with those of gaps and of rare or new categories.
	Slots int
	// IsLeftOut says that it has too many categories for x, so that only an embedding can use it.
	IsLeftOut bool
}

// census has a column's different texts, without the gaps, and the number of rows with each.
type census struct {
	spellings []string
	counts    []int
}

func (t *Table) takeCensus(c Column) (found census, err error) {
	d, err := t.dictionary(t.columns[c.Position-1].field)
	if err != nil {
		return census{}, fmt.Errorf("column %.60q: %w", c.Name, err)
	}
	gapWords := c.GapWords()
	for i, spelling := range d.spellings {
		if d.counts[i] > 0 && !isAmong(gapWords, spelling) {
			found.spellings = append(found.spellings, spelling)
			found.counts = append(found.counts, d.counts[i])
		}
	}
	return found, nil
}

// looksLikeIDs reports whether most rows have a text of their own, and few have one that is common.
func (c census) looksLikeIDs() bool {
	const common = 5
	rows, commonRows := 0, 0
	for _, count := range c.counts {
		rows += count
		if count >= common {
			commonRows += count
		}
	}
	return len(c.counts) > fewCategories && 2*len(c.counts) > rows && 5*commonRows < rows
}

func (c census) isPooled() bool { return len(c.spellings) > mostUnpooled && !c.looksLikeIDs() }

// repeated returns the spellings that may get a slot of their own in a pooled column.
func (c census) repeated() (spellings []string) {
	for i, spelling := range c.spellings {
		if c.counts[i] >= fewestInPool {
			spellings = append(spellings, spelling)
		}
	}
	return spellings
}

// offer describes a column for whoever chooses a model.
func (t *Table) offer(c Column, found census, isLeftOut bool) Categorical {
	const gapAndUnknown = 2
	offered := Categorical{Name: t.jobName(c.Position - 1), Slots: len(found.spellings) + gapAndUnknown, IsLeftOut: isLeftOut}
	if found.isPooled() {
		offered.Slots = min(len(found.repeated()), mostEmbedded) + gapAndUnknown
	}
	return offered
}

var plainName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_ .-]*$`)

// jobName returns a column's name if a job can use it as it is, and else its position.
func (t *Table) jobName(i int) string {
	const longestName = 60
	name := t.columns[i].name
	found, ok := t.findOne(name)
	isPlain := len(name) <= longestName && plainName.MatchString(name)
	if ok && found == i && isPlain && name != job.DefaultInput && name != job.DefaultTarget {
		return name
	}
	return strconv.Itoa(i + 1)
}

// setCategories merges the spellings of each category. In doubt they stay apart, since a model can learn that they mean the same.
func (t *Table) setCategories(c *Column, spellings []string) error {
	t.categoryBytes += namesBytes(spellings)
	if err := t.admit(0); err != nil {
		return fmt.Errorf("column %.60q: %w", c.Name, err)
	}
	c.MatchCase, _ = vocabulary.MatchCase(spellings, t.options.MatchCase)
	c.Categories = vocabulary.Fit(spellings, c.MatchCase)
	for i, category := range c.Categories {
		c.Categories[i] = strings.Clone(category) // the table's memory must not live as long as they do
	}
	return nil
}

func namesBytes(names []string) (bytes int64) {
	for _, name := range names {
		bytes += vocabulary.Bytes(name)
	}
	return bytes
}
