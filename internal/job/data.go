package job

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/trainhost/trainhost/abi"
)

// Data says where rows come from, how they are prepared and how they are batched.
type Data struct {
	Train, Test            Source
	Shuffle, DropRemainder bool
	Scale                  float64
	// ValidationSplit is the share of the training source that is held out for evaluations.
	ValidationSplit float64
	// Standardize is nil for none.
	Standardize *Standardize
	// StandardizeLabels trains a regression on labels of mean 0 and deviation 1.
	StandardizeLabels bool
	// Encoding names the character encoding of text files that have no byte-order mark. Empty is UTF-8.
	Encoding string
	// MatchCase says whether names that differ only in letter case are kept apart. Nil goes by the data.
	MatchCase *bool
	// Resize is a height and a width, or nil.
	Resize []int
	// Channels is 1 or 3 to make image files grey or colour, or 0 to go by the files.
	Channels int
	Augment  Augment
	// Window is the characters in a row of text, and Stride the distance between two training rows. 0 is the default.
	Window, Stride int
	Table          Table
	// TextRows is for a pretrained model, as is the first of Table.Label.
	TextRows TextRows
	// Columns holds the settings that are stated for one column, in the job's order.
	Columns []ColumnSettings
}

// ColumnSettings says how one column is prepared. What is not stated follows from the keys of Data.
type ColumnSettings struct {
	Name string
	Pos  Position
	// Scale is 0 unless it is stated.
	Scale float64
	// Standardize counts if StatesStandardize is set, and is then nil for none.
	Standardize       *Standardize
	StatesStandardize bool
	Resize            []int
}

// Column returns what is stated for a column, which may be nothing.
func (d Data) Column(name string) ColumnSettings {
	for _, c := range d.Columns {
		if c.Name == name {
			return c
		}
	}
	return ColumnSettings{Name: name}
}

// ColumnError is an error about a column that a job reads. Whoever knows where the job names it gives it that position.
type ColumnError struct {
	Column string
	Err    error
}

func (e *ColumnError) Error() string { return e.Err.Error() }

func (e *ColumnError) Unwrap() error { return e.Err }

// Source is a data set that has a Name, such as "shapes", or one at a Path. The zero Source is none.
type Source struct {
	Name, Path string
	Pos        Position
}

func (s Source) String() string { return s.Name + s.Path }

// IsSame reports whether both are the same file or folder, or the same published data set.
func (s Source) IsSame(other Source) bool {
	if s.Name != "" {
		return s.Name == other.Name && slices.Contains(SourceNames, s.Name)
	}
	own, errOwn := os.Stat(s.Path)
	others, errOthers := os.Stat(other.Path)
	return errOwn == nil && errOthers == nil && os.SameFile(own, others)
}

// Standardize turns an input x into (x - Mean) / Std. Both are nil if they are to be fitted.
// Otherwise each has one value, or one for each index of Axis, which counts the batch axis.
type Standardize struct {
	Mean, Std []float64
	Axis      int
	// Robust fits a median and a spread that outliers cannot move.
	Robust bool
}

// Augment lists the random changes to training images.
type Augment struct {
	// Flip is "horizontal", "vertical", "both" or empty.
	Flip string
	// CropPadding is how many pixels are added on each side before an image of the same size is cut out.
	CropPadding int
}

// The values of data.missing, which says what becomes of a table's gaps.
const (
	FillMissing   = "fill"
	DropMissing   = "drop"
	RefuseMissing = "error"
)

// Table says how to read a table. What is left zero is worked out from the file.
type Table struct {
	Separator, Decimal string
	Header             *bool
	// DateOrder is "dmy", "mdy" or "ymd".
	DateOrder string
	// Sheet is the name of a workbook's sheet, or its position from 1.
	Sheet string
	// Missing is empty for FillMissing.
	Missing string
	// These name columns, or count them from 1.
	Label, DropColumns, TextColumns []string
}

var (
	resizeOption = abi.Option{Name: "resize", Type: abi.TypeInts, Min: new(1.0), Max: new(16384.0)}

	dataSchema = schema{owner: "data", others: []string{"standardize", "columns"}, options: []abi.Option{
		{Name: "train", Type: abi.TypeString},
		{Name: "test", Type: abi.TypeString},
		{Name: "shuffle", Type: abi.TypeBool, Default: true},
		{Name: "drop_remainder", Type: abi.TypeBool, Default: false},
		{Name: "scale", Type: abi.TypeFloat, Default: 1},
		{Name: "validation_split", Type: abi.TypeFloat, Min: new(0.0), Below: new(1.0)},
		{Name: "standardize_labels", Type: abi.TypeBool, Default: false},
		{Name: "encoding", Type: abi.TypeString},
		{Name: "match_case", Type: abi.TypeBool},
		resizeOption,
		{Name: "channels", Type: abi.TypeInt},
		{Name: "augment", Type: abi.TypeRecord, Fields: []abi.Option{
			{Name: "flip", Type: abi.TypeString, Choices: []string{"horizontal", "vertical", "both"}},
			{Name: "crop_padding", Type: abi.TypeInt, Min: new(0.0), Max: new(16384.0)},
		}},
		{Name: "window", Type: abi.TypeInt, Min: new(1.0), Max: new(1048576.0)},
		{Name: "stride", Type: abi.TypeInt, Min: new(1.0), Max: new(1e9)},
		{Name: "label", Type: abi.TypeStrings},
		{Name: "separator", Type: abi.TypeString},
		{Name: "decimal", Type: abi.TypeString, Choices: []string{".", ","}},
		{Name: "header", Type: abi.TypeBool},
		{Name: "date_order", Type: abi.TypeString, Choices: []string{"dmy", "mdy", "ymd"}},
		{Name: "sheet", Type: abi.TypeString},
		{Name: "missing", Type: abi.TypeString, Choices: []string{FillMissing, DropMissing, RefuseMissing}},
		{Name: "drop_columns", Type: abi.TypeStrings},
		{Name: "text_columns", Type: abi.TypeStrings},
		{Name: "text", Type: abi.TypeString},
		{Name: "prompt", Type: abi.TypeStrings},
		{Name: "completion", Type: abi.TypeString},
		{Name: "messages", Type: abi.TypeString},
		{Name: "chat", Type: abi.TypeBool},
		{Name: "sample_by", Type: abi.TypeString, Choices: []string{ByDocument, ByParagraph, ByLine}},
		{Name: "max_length", Type: abi.TypeInt, Min: new(2.0), Max: new(float64(MostTokens))},
	}}
	standardizeSchema = schema{owner: "data: standardize", options: []abi.Option{
		{Name: "mean", Type: abi.TypeFloats, Min: new(-1e38), Max: new(1e38)},
		{Name: "std", Type: abi.TypeFloats, Min: new(1e-38), Max: new(1e38)},
		{Name: "axis", Type: abi.TypeInt, Default: -1, Min: new(-16.0), Max: new(16.0)},
		{Name: "robust", Type: abi.TypeBool, Default: false},
	}}
	separatorNames = map[string]string{"tab": "\t", `\t`: "\t", "space": " "}
)

func (r reader) data(n *node) error {
	options, err := dataSchema.bindMap(n, n.pos)
	if err != nil {
		return err
	}
	if valueOf[string](options, "train") == "" {
		return n.pos.Errorf("the job has no training data; add `data: {train: SOURCE}` or use --data")
	}
	augment := valueOf[Options](options, "augment")
	d := Data{
		Train: r.source(n.get("train")), Test: r.source(n.get("test")),
		Shuffle: valueOf[bool](options, "shuffle"), DropRemainder: valueOf[bool](options, "drop_remainder"),
		Scale: valueOf[float64](options, "scale"), ValidationSplit: valueOf[float64](options, "validation_split"),
		Augment: Augment{Flip: valueOf[string](augment, "flip"), CropPadding: int(valueOf[int64](augment, "crop_padding"))},
		Window:  int(valueOf[int64](options, "window")), Stride: int(valueOf[int64](options, "stride")),
		StandardizeLabels: valueOf[bool](options, "standardize_labels"), Encoding: valueOf[string](options, "encoding"),
	}
	if matchCase, given := options["match_case"].(bool); given {
		d.MatchCase = &matchCase
	}
	if d.Resize, err = readResize(n, options); err != nil {
		return err
	}
	if d.Columns, err = readColumns(n.get("columns")); err != nil {
		return err
	}
	if d.Channels = int(valueOf[int64](options, "channels")); options["channels"] != nil && d.Channels != 1 && d.Channels != 3 {
		return n.get("channels").pos.Errorf("data: channels is 1 for grey or 3 for colour")
	}
	if d.Standardize, err = readStandardize(n.get("standardize")); err != nil {
		return err
	}
	if d.TextRows, err = readTextRows(n, options); err != nil {
		return err
	}
	d.Table, err = readTable(n, options)
	r.job.Data = d
	return err
}

func readResize(n *node, options Options) ([]int, error) {
	size, given := options["resize"].([]int64)
	if !given {
		return nil, nil
	}
	if len(size) != 1 && len(size) != 2 {
		return nil, n.get("resize").pos.Errorf("data: resize is [HEIGHT, WIDTH], or one number for both")
	}
	return []int{int(size[0]), int(size[len(size)-1])}, nil
}

func readColumns(n *node) (columns []ColumnSettings, err error) {
	if n.isNull() {
		return nil, nil
	}
	entries, isMap := n.value.([]entry)
	if !isMap {
		return nil, n.pos.Errorf("data: columns must be a map such as {NAME: {scale: 0.5}}, not %v", n)
	}
	for _, e := range entries {
		if e.value.isNull() {
			continue
		}
		c, err := readColumn(e)
		if err != nil {
			return nil, err
		}
		columns = append(columns, c)
	}
	return columns, nil
}

func readColumn(e entry) (ColumnSettings, error) {
	c := ColumnSettings{Name: e.key, Pos: e.pos}
	owner := fmt.Sprintf("data: column %.80q", c.Name)
	keys := schema{owner: owner, others: []string{"standardize"}, options: []abi.Option{{Name: "scale", Type: abi.TypeFloat}, resizeOption}}
	options, err := keys.bindMap(e.value, e.pos)
	if err != nil {
		return c, err
	}
	c.Scale = valueOf[float64](options, "scale")
	if options["scale"] != nil && c.Scale == 0 {
		return c, e.pos.Errorf("%s: a scale of 0 would erase it; give another", owner)
	}
	if c.Resize, err = readResize(e.value, options); err != nil {
		return c, err
	}
	standardize := e.value.get("standardize")
	c.StatesStandardize = !standardize.isNull()
	c.Standardize, err = readStandardize(standardize)
	return c, err
}

func readStandardize(n *node) (*Standardize, error) {
	if n.isNull() || n.value == false {
		return nil, nil
	}
	if n.value == true || n.value == "robust" {
		return &Standardize{Axis: -1, Robust: n.value == "robust"}, nil
	}
	if _, isMap := n.value.([]entry); !isMap {
		return nil, n.pos.Errorf("data: standardize is true, false, robust or {mean: _, std: _}, not %v", n)
	}
	options, err := standardizeSchema.bindMap(n, n.pos)
	if err != nil {
		return nil, err
	}
	s := &Standardize{Mean: valueOf[[]float64](options, "mean"), Std: valueOf[[]float64](options, "std"), Axis: int(valueOf[int64](options, "axis"))}
	if (s.Mean != nil || s.Std != nil) && (len(s.Mean) == 0 || len(s.Std) == 0) {
		return nil, n.pos.Errorf("data: standardize needs both mean and std, or neither to fit them")
	}
	s.Robust = valueOf[bool](options, "robust")
	if s.Robust && s.Mean != nil {
		return nil, n.pos.Errorf("data: standardize has a mean and a std, so robust has nothing to fit; remove one or the other")
	}
	return s, nil
}

func readTable(n *node, options Options) (Table, error) {
	t := Table{
		Separator: valueOf[string](options, "separator"), Decimal: valueOf[string](options, "decimal"),
		Label: valueOf[[]string](options, "label"), DropColumns: valueOf[[]string](options, "drop_columns"),
		TextColumns: valueOf[[]string](options, "text_columns"),
		DateOrder:   valueOf[string](options, "date_order"), Missing: valueOf[string](options, "missing"),
		Sheet: valueOf[string](options, "sheet"),
	}
	if header, given := options["header"].(bool); given {
		t.Header = &header
	}
	if named, ok := separatorNames[t.Separator]; ok {
		t.Separator = named
	}
	if utf8.RuneCountInString(t.Separator) > 1 || strings.ContainsAny(t.Separator, "\"\r\n\x00\ufffd") {
		return t, n.get("separator").pos.Errorf("data: separator is one character other than a quote or a line break, or tab, or space")
	}
	return t, nil
}

// SourceNames lists the data sets that need no path. So does any name that starts with "random:".
var SourceNames = []string{"shapes", "fashion-mnist", "mnist"}

// SuppliedPrefix starts the name of a data set that an embedding program supplies.
const SuppliedPrefix = "supplied:"

// ParseSource returns the source that text names. A path stays as it is.
func ParseSource(text string, pos Position) Source {
	switch {
	case text == "":
		return Source{}
	case slices.Contains(SourceNames, text) || strings.HasPrefix(text, "random:") || strings.HasPrefix(text, SuppliedPrefix):
		return Source{Name: text, Pos: pos}
	default:
		return Source{Path: text, Pos: pos}
	}
}

func (r reader) source(n *node) Source {
	text, _ := n.asString()
	if text == "" {
		return Source{}
	}
	source := ParseSource(text, n.pos)
	source.Path = r.resolve(source.Path, n.pos)
	return source
}

func (d Data) fields(dir string) fields {
	source := func(s Source) string {
		path := portable(s.Path, dir)
		if path != "" && !filepath.IsAbs(path) {
			path = "./" + path // keeps a directory called mnist from being read as the name
		}
		return s.Name + path
	}
	f := fields{}.add("train", source(d.Train)).addIfSet("test", source(d.Test)).
		add("shuffle", d.Shuffle).add("drop_remainder", d.DropRemainder).add("scale", d.Scale).
		addIfSet("validation_split", d.ValidationSplit)
	if d.Standardize != nil {
		f = f.add("standardize", d.Standardize.value())
	}
	if len(d.Columns) > 0 {
		var columns fields
		for _, c := range d.Columns {
			columns = columns.add(c.Name, c.fields())
		}
		f = f.add("columns", columns)
	}
	f = f.addIfSet("standardize_labels", d.StandardizeLabels).addIfSet("encoding", d.Encoding)
	if d.MatchCase != nil {
		f = f.add("match_case", *d.MatchCase)
	}
	f = addList(f, "resize", d.Resize).addIfSet("channels", d.Channels)
	if d.Augment != (Augment{}) {
		f = f.add("augment", fields{}.addIfSet("flip", d.Augment.Flip).addIfSet("crop_padding", d.Augment.CropPadding))
	}
	f = d.TextRows.addTo(f)
	t := d.Table
	f = f.addIfSet("window", d.Window).addIfSet("stride", d.Stride).addIfSet("separator", t.Separator).addIfSet("decimal", t.Decimal)
	if t.Header != nil {
		f = f.add("header", *t.Header)
	}
	f = f.addIfSet("date_order", t.DateOrder).addIfSet("sheet", t.Sheet).addIfSet("missing", t.Missing)
	return addList(addList(addList(f, "label", t.Label), "drop_columns", t.DropColumns), "text_columns", t.TextColumns)
}

func (c ColumnSettings) fields() fields {
	f := fields{}.addIfSet("scale", c.Scale)
	if c.StatesStandardize {
		f = f.add("standardize", c.Standardize.value())
	}
	return addList(f, "resize", c.Resize)
}

// value returns the shortest way to write s, which may be nil.
func (s *Standardize) value() any {
	switch {
	case s == nil:
		return false
	case s.Robust && s.Axis == -1:
		return "robust"
	case s.Mean == nil && s.Axis == -1:
		return true
	}
	return addList(addList(fields{}, "mean", s.Mean), "std", s.Std).add("axis", s.Axis).addIfSet("robust", s.Robust)
}

func addList[T any](f fields, key string, items []T) fields {
	if len(items) == 0 {
		return f
	}
	return f.add(key, items)
}
