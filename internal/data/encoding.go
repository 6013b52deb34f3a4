package data

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/data/table"
)

// EncodingKey is the key of a model's encoding in the metadata of its safetensors file.
const EncodingKey = "trainhost.encoding"

// encodingVersion rises when an older reader would prepare rows wrongly.
const encodingVersion = 2

// tokensVersion is that of an encoding with Text. Others keep theirs, so that older readers still take them.
const tokensVersion = 3

// Encoding is all that turns a source's rows into a model's columns. It is fitted once and stored with the model.
type Encoding struct {
	Version int `json:"version"`
	// FirstVersion is set if the run began with an earlier version, whose batches it keeps. See BeganWithVersion1.
	FirstVersion int `json:"first_version,omitempty"`
	// Columns are in the order in which batches have them. At least one is an input.
	Columns []*Column `json:"columns"`
	// Table is set if the training source was one.
	Table *table.Layout `json:"table,omitempty"`
	// Text is set if the rows are the tokens of a pretrained model.
	Text *TextEncoding `json:"text,omitempty"`
	// HeldOut is nil if the run holds out no rows, or began with version 1.
	HeldOut *HeldOut `json:"held_out,omitempty"`
}

// Column returns the entry of that name, or nil.
func (e *Encoding) Column(name string) *Column {
	for _, c := range e.Columns {
		if c.Name == name {
			return c
		}
	}
	return nil
}

// UnmetNeed returns a column that a job reads as an input, a target or a weight, and that the encoding does not have as one.
func (e *Encoding) UnmetNeed(needs []Need) (_ Need, found bool) {
	for _, need := range needs {
		c := e.Column(need.Name)
		if c == nil || (need.Input && !c.Input) || (need.Target && !c.Target) || (need.Weight && !c.Weight) {
			return need, true
		}
	}
	return Need{}, false
}

func (e *Encoding) inputs() []*Column {
	return slices.DeleteFunc(slices.Clone(e.Columns), func(c *Column) bool { return !c.Input })
}

func (e *Encoding) isText() bool { return e.Columns[0].Text }

// JSON returns the encoding as ParseEncoding reads it. The same encoding always gives the same bytes.
func (e *Encoding) JSON() ([]byte, error) {
	text, err := json.MarshalIndent(e, "", " ")
	return append(text, '\n'), err
}

// ParseEncoding reads and checks a stored encoding of any version up to the current one.
func ParseEncoding(text []byte) (*Encoding, error) {
	var head struct {
		Version int `json:"version"`
	}
	err := json.Unmarshal(text, &head)
	e := &Encoding{}
	switch {
	case err != nil:
	case head.Version > tokensVersion:
		return nil, fmt.Errorf("the data encoding has version %d, and this trainhost reads up to %d; upgrade it",
			head.Version, tokensVersion)
	case head.Version >= encodingVersion:
		err = json.Unmarshal(text, e)
	case head.Version == 1:
		e, err = migrateVersion1(text)
	default:
		err = errors.New("it has no version")
	}
	if err == nil {
		err = e.check()
	}
	if err != nil {
		return nil, fmt.Errorf("the data encoding is damaged: %w", err)
	}
	for _, c := range e.Columns {
		c.listHeaders()
	}
	return e, nil
}

func (e *Encoding) check() error {
	if slices.Contains(e.Columns, nil) || len(e.inputs()) == 0 {
		return errors.New("it lists no inputs, or an empty entry")
	}
	seen := map[string]bool{}
	for _, c := range e.Columns {
		err := e.checkColumn(c)
		if c.Name == "" || seen[c.Name] {
			err = errors.New("its name is empty or taken")
		}
		if err != nil {
			return fmt.Errorf("column %s: %w", c.shown(), err)
		}
		seen[c.Name] = true
	}
	if e.HeldOut != nil && !e.HeldOut.isValid(seen) {
		return errors.New("the rule for held-out rows is not valid")
	}
	return e.checkText()
}

func (e *Encoding) checkColumn(c *Column) error {
	first := e.Columns[0]
	switch {
	case (e.Table != nil) != (len(c.Fields) > 0) || c.Text != first.Text || (c.Text && e.Table != nil):
		return errors.New("it is of another kind of source than the rest")
	case c.Text && !slices.Equal(c.Shape, first.Shape):
		return errors.New("its window is not that of the other")
	case e.Table != nil:
		own := table.Schema{Layout: *e.Table, Inputs: c.Fields}
		if err := own.Check(); err != nil {
			return err
		}
	}
	return c.check()
}
