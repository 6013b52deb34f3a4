package data

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Column is an encoding's entry for one column: what a row of it is in a batch, and how a source's values become that.
type Column struct {
	Name string `json:"name"`
	Row
	// These are its uses, as in Need. An input that is a target or a weight too is prepared as an input.
	Input  bool `json:"input,omitempty"`
	Target bool `json:"target,omitempty"`
	Weight bool `json:"weight,omitempty"`
	// Fields are the columns of the training table that it is made of, if there was one.
	Fields []table.Column `json:"fields,omitempty"`
	// Text says that the values are the numbers of characters, which Classes lists.
	Text bool `json:"text,omitempty"`
	// Tokens says that the values are a tokenizer's ids. A batch has them with a mask, in rows of at most the Shape's length.
	Tokens bool `json:"tokens,omitempty"`

	// Image says that data.resize and data.augment are about this column.
	Image bool `json:"image,omitempty"`
	// Resize is the height and width that images are brought to, or nil.
	Resize []int `json:"resize,omitempty"`
	// OnWhite says that image files get 8 bits a channel, and white for all that is transparent.
	OnWhite bool `json:"on_white,omitempty"`
	// ByteUnit is the byte that stands for 1 if the training rows were bytes: 255 for images, else 1.
	ByteUnit int `json:"byte_unit,omitempty"`
	// Range is that of the training rows, if they could be images.
	Range *Range `json:"range,omitempty"`
	// Scale multiplies an input, and Standardize, if set, comes after that. Labels have a Scale only to reach [0, 1], and else 0.
	Scale       float64          `json:"scale,omitempty"`
	Standardize *Standardization `json:"standardize,omitempty"`

	// Labels is set for a target.
	Labels LabelKind `json:"labels,omitempty"`
	// Classes names the classes in the order of the model's outputs. It is nil if their numbers are their names.
	Classes []string `json:"classes,omitempty"`
	// ClassCounts is how many of the training source's labels each named class has.
	ClassCounts []int `json:"class_counts,omitempty"`
	// MatchCase keeps classes apart whose names differ only in letter case.
	MatchCase bool `json:"match_case,omitempty"`
	// LabelScale is set if a target reaches the loss in another unit than its source has.
	LabelScale *LabelScale `json:"label_scale,omitempty"`
	// Headers names the values of a target that came from a table, or is nil. It follows from Fields.
	Headers []string `json:"-"`
}

// Row is the type of one row of a batch.
type Row struct {
	// DType is "float32" or "int32".
	DType string `json:"dtype"`
	Shape []int  `json:"shape"`
}

func rowOf(t tensor.Type) Row {
	return Row{DType: t.DType.String(), Shape: append([]int{}, t.Shape...)}
}

// Type returns the row's type.
func (r Row) Type() tensor.Type {
	dtype, _ := tensor.ParseDType(r.DType)
	return tensor.Type{DType: dtype, Shape: r.Shape}
}

func (r Row) check() error {
	t := r.Type()
	if t.DType != tensor.Float32 && t.DType != tensor.Int32 {
		return fmt.Errorf("a row cannot have the dtype %.40q", r.DType)
	}
	if err := t.Shape.Check(); err != nil || t.Shape.Size() > 0 {
		return err
	}
	return errors.New("a row is empty")
}

// LabelKind says what labels stand for, and so how a model's output is read.
type LabelKind string

// The kinds of labels. All but the first are floats of the output's shape.
const (
	// ClassNumbers are integers. The largest output along the last axis is the predicted class.
	ClassNumbers LabelKind = "class_numbers"
	// OneHot labels have a single 1 along the last axis. The largest output is the predicted class.
	OneHot LabelKind = "one_hot"
	// Binary labels are each 0 or 1, and each output decides one of them.
	Binary LabelKind = "binary"
	// Probabilities lie between 0 and 1.
	Probabilities LabelKind = "probabilities"
	// Values are the targets of a regression.
	Values LabelKind = "values"
)

// ClassName returns the name of a class, or for text its character. A Binary label's classes are 0 and 1.
// The name is the user's text: it may hold anything.
func (c *Column) ClassName(class int) string {
	switch {
	case c.Classes == nil:
		return strconv.Itoa(class)
	case class < 0 || class >= len(c.Classes): // a model may have more outputs than the data has classes
		return fmt.Sprintf("(unused output %d)", class)
	}
	return c.Classes[class]
}

func (c *Column) isInteger() bool { return c.Type().DType == tensor.Int32 }

// isFromFiles reports whether the column is the images that a table's column names.
func (c *Column) isFromFiles() bool { return len(c.Fields) > 0 && c.Fields[0].Kind == table.Image }

// isLabels reports whether the values are read as labels, which may be the names of classes.
func (c *Column) isLabels() bool { return c.Target && !c.Input && !c.isFromFiles() }

func (c *Column) listHeaders() {
	if !c.Target || c.isFromFiles() {
		return
	}
	isPlain := c.spans() == nil
	for _, field := range c.Fields {
		if isPlain {
			c.Headers = append(c.Headers, field.Name)
		} else {
			c.Headers = append(c.Headers, field.ValueNames()...)
		}
	}
}

// shown returns the column's name for a message.
func (c *Column) shown() string {
	if c.Name == job.DefaultInput || c.Name == job.DefaultTarget {
		return c.Name
	}
	return fmt.Sprintf("%.60q", c.Name)
}

// user is what takes the column, for a message.
func (c *Column) user() string {
	if c.Input {
		return "the model"
	}
	return "the loss"
}

func namesOf(columns []*Column) (names []string) {
	for _, c := range columns {
		names = append(names, c.Name)
	}
	return names
}

// check refuses a stored entry that fitting could not have made, as far as anything relies on that.
func (c *Column) check() error {
	if err := c.Row.check(); err != nil {
		return err
	}
	size := c.Type().Shape.Size()
	switch {
	case !c.Input && !c.Target && !c.Weight:
		return errors.New("it has no use")
	case c.Input && len(c.Shape) == 0:
		return errors.New("an input has no axis")
	case c.Target && !slices.Contains([]LabelKind{ClassNumbers, OneHot, Binary, Probabilities, Values}, c.Labels):
		return fmt.Errorf("labels cannot be %.40q", c.Labels)
	case c.Labels == OneHot && len(c.Shape) == 0:
		return errors.New("one-hot labels have no axis")
	case c.Image && len(c.Shape) < 2:
		return errors.New("an image has no height and width")
	case c.Resize != nil && (len(c.Resize) != 2 || len(c.Shape) < 2 || !slices.Equal(c.Resize, c.Shape[:2])):
		return errors.New("resize is not its height and width")
	case c.Text && (len(c.Shape) != 1 || !c.isInteger()):
		return errors.New("it is not windows of characters")
	case c.ClassCounts != nil && len(c.ClassCounts) != len(c.Classes):
		return errors.New("it does not have a count for each class")
	case c.LabelScale != nil && (!c.Target || c.Weight || c.isInteger() || !c.LabelScale.fits(size)):
		return errors.New("the labels' scale does not fit it")
	case c.LabelScale != nil && c.LabelScale.Ignored != nil && (c.Resize != nil || c.Input):
		return errors.New("it cannot have an ignored label")
	case len(c.Fields) > 1 && slices.ContainsFunc(c.Fields, func(f table.Column) bool { return f.Kind == table.Image }):
		return errors.New("it mixes images with other columns")
	case len(c.Fields) > 1 && !c.Input && slices.ContainsFunc(c.Fields, func(f table.Column) bool { return f.Kind == table.Text }):
		return errors.New("it mixes text with other labels")
	case (!c.Input || c.isInteger()) && slices.ContainsFunc(c.Fields, func(f table.Column) bool { return f.IsDate() || f.Flagged }):
		return errors.New("only an input of floats can have dates or flags")
	case c.spans() != nil && table.SpannedWidth(c.spans()) != size:
		return errors.New("its shape is not that of the table's columns")
	case c.Standardize != nil && !c.Input:
		return errors.New("it is standardized, and is no input")
	case c.Standardize != nil:
		return c.Standardize.check(c.Type())
	}
	return nil
}
