package parquet

import (
	"bufio"
	"errors"
	"io"
	"io/fs"

	"github.com/parquet-go/parquet-go/encoding/thrift"
)

const (
	// mostDepth is far more than the format's structures nest.
	mostDepth = 32
	// bytesPerStruct is enough for any struct of a footer's lists, and for the Column that it may become.
	bytesPerStruct = 192
)

// thriftReader has another name since it is embedded, and has a method called Reader.
type thriftReader = thrift.Reader

// decoder reads Thrift structures from a section of a file. The library's decoder allocates any list or string that the
// input claims, and recurses as deep as the input nests. So it reads through this type, which checks each claim first.
type decoder struct {
	thriftReader
	section *io.SectionReader
	input   *bufio.Reader

	admit     Admit
	allocated int64
	refusal   error
	// open has for each level of nesting how many structs have yet to end on it: one for a field, and any number for a list.
	open []int32
}

func newDecoder(section *io.SectionReader, admit Admit) *decoder {
	input := bufio.NewReader(section)
	return &decoder{thriftReader: new(thrift.CompactProtocol).NewReader(input), section: section, input: input, admit: admit}
}

// decode reads one struct, which an error calls what.
func (d *decoder) decode(value any, what string) error {
	err := thrift.NewDecoder(d).Decode(value)
	_, isFileError := errors.AsType[*fs.PathError](err)
	switch {
	case d.refusal != nil:
		return d.refusal
	case err != nil && !isFileError:
		return damaged("%s cannot be decoded", what)
	}
	return err
}

// left returns how many of the section's bytes have not been read.
func (d *decoder) left() int64 {
	at, _ := d.section.Seek(0, io.SeekCurrent)
	return d.section.Size() - at + int64(d.input.Buffered())
}

var errMalformed = errors.New("malformed")

// reserve checks a claim of that many items, each of which has at least a byte in the file.
func (d *decoder) reserve(items, bytesEach int64) error {
	if items > d.left() {
		return errMalformed
	}
	d.allocated += items * bytesEach
	d.refusal = d.admit(d.allocated)
	return d.refusal
}

func (d *decoder) enter(structs int32) error {
	if len(d.open) == mostDepth {
		return errMalformed
	}
	d.open = append(d.open, structs)
	return nil
}

func (d *decoder) ReadField() (thrift.Field, error) {
	field, err := d.thriftReader.ReadField()
	switch {
	case err != nil:
		return field, err
	case field.Type == thrift.STRUCT:
		return field, d.enter(1)
	case field.Type == thrift.MAP || field.Type == thrift.SET:
		return field, errMalformed
	case field.Type == thrift.STOP && len(d.open) > 0:
		last := len(d.open) - 1
		d.open[last]--
		if d.open[last] == 0 {
			d.open = d.open[:last]
		}
	}
	return field, nil
}

// ReadList counts only lists of structs, since the others are skipped.
func (d *decoder) ReadList() (thrift.List, error) {
	list, err := d.thriftReader.ReadList()
	switch {
	case err != nil || list.Size == 0:
		return list, err
	case list.Type == thrift.LIST || list.Type == thrift.MAP || list.Type == thrift.SET:
		return list, errMalformed
	case list.Type != thrift.STRUCT:
		return list, nil
	}
	if err := d.reserve(int64(list.Size), bytesPerStruct); err != nil {
		return list, err
	}
	return list, d.enter(list.Size)
}

func (d *decoder) ReadString() (string, error) {
	length, err := d.ReadLength()
	if err == nil {
		err = d.reserve(int64(length), 2) // the bytes, and their copy
	}
	if err != nil {
		return "", err
	}
	text := make([]byte, length)
	_, err = io.ReadFull(d.input, text)
	return string(text), err
}

// ReadBytes skips them: only statistics and keys are bytes.
func (d *decoder) ReadBytes() ([]byte, error) {
	length, err := d.ReadLength()
	if err == nil {
		_, err = d.input.Discard(length)
	}
	return nil, err
}
