package data

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/tensor"
)

// EncodingKey is the key of a model's encoding in the metadata of its safetensors file.
const EncodingKey = "trainhost.encoding"

// encodingVersion rises when an older reader would prepare rows wrongly.
const encodingVersion = 2

// Encoding is all that turns a source's rows into a model's input and labels. It is fitted once and stored with the model.
type Encoding struct {
	Version int `json:"version"`
	// FirstVersion is set if the run began with an earlier version, whose batches it keeps. See BeganWithVersion1.
	FirstVersion int       `json:"first_version,omitempty"`
	Columns      []*Column `json:"-"`
	X            Row       `json:"x"`
	Y            Row       `json:"y"`
	// Resize is the height and width that images are brought to, or nil.
	Resize []int `json:"resize,omitempty"`
	// ByteUnit is the byte that stands for 1 if the training rows were bytes: 255 for images, else 1.
	ByteUnit int `json:"byte_unit,omitempty"`
	// Scale multiplies x, and Standardize, if set, comes after that.
	Scale       float64          `json:"scale"`
	Standardize *Standardization `json:"standardize,omitempty"`
	Labels      LabelKind        `json:"labels"`
	// LabelScale is set if the model is trained on standardized labels.
	LabelScale *LabelScale `json:"label_scale,omitempty"`
	// Classes names the classes in the order of the model's outputs. It is nil if their numbers are their names.
	Classes []string `json:"classes,omitempty"`
	// ClassCounts is how many of the training source's labels each named class has.
	ClassCounts []int `json:"class_counts,omitempty"`
	// Text says that x and y are the numbers of characters, which Classes lists.
	Text bool `json:"text,omitempty"`
	// Table is set if the training source was one.
	Table *table.Schema `json:"table,omitempty"`
	// HeldOut is nil if the run holds out no rows, or began with version 1.
	HeldOut *HeldOut `json:"held_out,omitempty"`
	// Reading says how the training source's files were read.
	Reading Reading `json:"reading,omitzero"`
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
func (e *Encoding) ClassName(class int) string {
	switch {
	case e.Classes == nil:
		return strconv.Itoa(class)
	case class < 0 || class >= len(e.Classes): // a model may have more outputs than the data has classes
		return fmt.Sprintf("(unused output %d)", class)
	}
	return e.Classes[class]
}

// BeganWithVersion1 reports whether the run's checkpoints count batches as version 1 made them. There the seed chose
// the held-out rows, an epoch's last batch could be of any size, and the end of a text that fills no window went unused.
func (e *Encoding) BeganWithVersion1() bool { return e.FirstVersion == 1 }

func (e *Encoding) format() Format {
	return Format{IntegerInputs: e.X.Type().DType == tensor.Int32, IntegerLabels: e.Y.Type().DType == tensor.Int32}
}

// JSON returns the encoding as ParseEncoding reads it. The same encoding always gives the same bytes.
func (e *Encoding) JSON() ([]byte, error) {
	text, err := json.MarshalIndent(e, "", " ")
	return append(text, '\n'), err
}

// ParseEncoding reads and checks a stored encoding.
func ParseEncoding(text []byte) (*Encoding, error) {
	var e Encoding
	err := json.Unmarshal(text, &e) // fills in the version even if a later one changed another field's type
	if e.Version > encodingVersion {
		return nil, fmt.Errorf("the data encoding has version %d, and this trainhost reads up to %d; upgrade it", e.Version, encodingVersion)
	}
	if err == nil {
		err = e.check()
	}
	if err != nil {
		return nil, fmt.Errorf("the data encoding is damaged: %w", err)
	}
	if e.Version == 1 {
		e.migrateReading()
		e.Version, e.FirstVersion = encodingVersion, 1
	}
	e.listColumns()
	return &e, nil
}

func (e *Encoding) check() error {
	switch err := cmp.Or(e.X.check(), e.Y.check()); {
	case e.Version < 1:
		return errors.New("it has no version")
	case err != nil:
		return err
	case len(e.X.Shape) == 0:
		return errors.New("x has no axis")
	case e.Resize != nil && (len(e.Resize) != 2 || len(e.X.Shape) < 2 || !tensor.Shape(e.Resize).Equal(e.X.Shape[:2])):
		return errors.New("resize is not the height and width of x")
	case e.Text && (len(e.X.Shape) != 1 || e.X.Type().DType != tensor.Int32 || !e.X.Type().Equal(e.Y.Type())):
		return errors.New("x and y are not windows of characters")
	case e.Table != nil && e.Table.Check() != nil:
		return e.Table.Check()
	case e.HeldOut != nil && !e.HeldOut.isValid():
		return errors.New("the rule for held-out rows is not valid")
	case e.LabelScale != nil && !e.LabelScale.fits(e.Y.Shape):
		return errors.New("the labels' scale does not fit y")
	case e.Standardize != nil:
		return e.Standardize.check(e.X.Type())
	}
	return nil
}
