package source

import (
	"fmt"
	"maps"
	"slices"

	"github.com/trainhost/trainhost/internal/data/share"
	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/data/vocabulary"
	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/suggest"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Contents is what a source holds. One that is not divided into splits has the same part as Train and as Test.
type Contents struct {
	Train, Test *Part
	// Validation is set if the source has such a split. It stands in for a test split that the source lacks.
	Validation *Part
}

func undivided(p *Part) Contents { return Contents{Train: p, Test: p} }

// Part is one split as its source holds it: arrays, a table or a text. Only an encoding can turn the last two into numbers.
type Part struct {
	Arrays map[string]*Array
	Table  *table.Table
	Text   *Text

	// suffix ends the names that the file has for this split's arrays, and listed has all the names in the file.
	suffix string
	listed []string
}

// Array is a column as its source holds it. Nothing changes one that a reader has returned.
type Array struct {
	// Values has the rows on its first axis. It has no Data if they stay on disk, in File, or if ranks have Divided them.
	Values  *tensor.Tensor
	File    *safetensors.Rows
	Divided *share.Array
	// Pixels says that the values are bytes, of which 255 stands for 1.
	Pixels bool
	// Texts is set if the column holds strings, and the values are then indices into it.
	Texts []string
	// ClassNames is set if the values are class numbers whose names are known.
	ClassNames []string
	// Paths is set if each row is an image file.
	Paths []string
}

// newArray makes room for an array, or for this rank's share of it.
func (r Request) newArray(t tensor.Type) *Array {
	if r.Ranks.Divides(t) {
		return &Array{Values: withoutData(t), Divided: r.Ranks.NewArray(t)}
	}
	return &Array{Values: tensor.New(t.DType, t.Shape)}
}

func withoutData(t tensor.Type) *tensor.Tensor { return &tensor.Tensor{DType: t.DType, Shape: t.Shape} }

// held returns the bytes of the rows that this process has in memory.
func (a *Array) held() []byte {
	if a.Divided != nil {
		return a.Divided.Own()
	}
	return a.Values.Data
}

// fill has read give all rows of a new array in order, some at a time.
func (a *Array) fill(read func(data []byte, first int) error) error {
	if a.Divided == nil {
		return read(a.Values.Data, 0)
	}
	const blockBytes = 1 << 20
	rows := a.Values.Shape[0]
	rowBytes := a.Values.Type().Bytes() / rows
	blockRows := (blockBytes/rowBytes/8 + 1) * 8 // whole words, whatever a row is
	buffer := tensor.AlignedBytes(min(blockRows, rows) * rowBytes)
	for first := 0; first < rows; first += blockRows {
		block := buffer[:min(blockRows, rows-first)*rowBytes]
		if err := read(block, first); err != nil {
			return err
		}
		if _, err := a.Divided.Write(block); err != nil {
			return err
		}
	}
	return nil
}

// labelledImages is the part of a source that has just the two usual columns. The labels may be nil.
func labelledImages(images, labels *Array) *Part {
	p := &Part{Arrays: map[string]*Array{job.DefaultInput: images}}
	if labels != nil {
		p.Arrays[job.DefaultTarget] = labels
	}
	return p
}

// Array returns the array of that name, or an error that lists those that the source has.
func (p *Part) Array(name string) (*Array, error) {
	if p.Arrays[name] != nil {
		return p.Arrays[name], nil
	}
	listed := p.listed
	if listed == nil {
		listed = slices.Collect(maps.Keys(p.Arrays))
	}
	return nil, Lacks(name, p.suffix, listed)
}

// Lacks returns the error for a column that a source with the listed ones does not have. The source would call it name+suffix.
func Lacks(name, suffix string, listed []string) error {
	// The other splits' arrays are near any name with a suffix, and never what was meant.
	has := "; it has " + Preview(slices.Sorted(slices.Values(listed)))
	err := fmt.Errorf("it lacks %.80q%s", name+suffix, has)
	switch {
	case name == job.DefaultTarget:
		err = fmt.Errorf("it lacks %s, the labels, which only predict can do without%s", name+suffix, has)
	case name == job.DefaultInput && suffix == "":
		err = fmt.Errorf("it lacks x%s; name the arrays x and y, or x_train, y_train, x_test and y_test, "+
			"or give a job with input:NAME and target: NAME", has)
	case suffix == "":
		err = fmt.Errorf("it lacks %.80q%s", name, suggest.Choices(name, listed))
	}
	return &job.ColumnError{Column: name, Err: err}
}

// Sample returns the values, or the first few rows of those that are on disk.
func (a *Array) Sample() (*share.Elements, error) {
	if a.File == nil {
		return a.Elements(), nil
	}
	const sampleElements = 1 << 20
	shape := a.Values.Shape
	head := tensor.New(a.Values.DType, shape.With(0, min(sampleElements/shape[1:].Size()+1, shape[0])))
	reader, err := a.File.Open()
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	return share.ElementsOf(head, nil), reader.Read(head.Data, 0)
}

// Elements returns the values of an array that is not on disk.
func (a *Array) Elements() *share.Elements { return share.ElementsOf(a.Values, a.Divided) }

// bytesPerRow is what splits and streams keep for each row: its class, its place in a split and its place in an epoch.
// For a few rows that is not worth counting.
const (
	bytesPerRow = 40
	fewRows     = 1 << 14
)

// Bytes returns the memory that the source takes once its splits are made.
func (c Contents) Bytes() (total int64) {
	var counted []*Part
	for _, p := range []*Part{c.Train, c.Validation, c.Test} {
		if p != nil && !slices.Contains(counted, p) {
			counted = append(counted, p)
			total += p.bytes()
		}
	}
	return total
}

func (p *Part) bytes() int64 {
	if p.Table != nil {
		return p.Table.Bytes()
	}
	if p.Text != nil {
		return int64(len(p.Text.whole))
	}
	total, rows := int64(0), 0
	for _, a := range p.Arrays {
		total += a.Bytes()
		if len(a.Values.Shape) > 0 {
			rows = max(rows, a.Values.Shape[0])
		}
	}
	return total + bytesPerRow*int64(max(rows-fewRows, 0))
}

// Bytes returns the memory that the array takes.
func (a *Array) Bytes() int64 {
	const stringHeader = 16
	total := int64(len(a.held()))
	for _, text := range a.Texts {
		total += vocabulary.Bytes(text)
	}
	for _, path := range a.Paths {
		total += int64(stringHeader + len(path))
	}
	return total
}
