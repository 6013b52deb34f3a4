// Package safetensors reads and writes the safetensors format: the header's length,
// a JSON header, and the tensors' little-endian bytes with no gap between them.
package safetensors

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/tensor"
)

// MaxHeaderBytes is the format's own limit on a header, with its metadata.
const MaxHeaderBytes = 100_000_000

const (
	lengthBytes = 8
	metadataKey = "__metadata__"
)

var dtypeNames = []string{
	tensor.Float32: "F32", tensor.Float16: "F16", tensor.BFloat16: "BF16", tensor.Float64: "F64", tensor.Bool: "BOOL",
	tensor.Int8: "I8", tensor.Int16: "I16", tensor.Int32: "I32", tensor.Int64: "I64",
	tensor.Uint8: "U8", tensor.Uint16: "U16", tensor.Uint32: "U32", tensor.Uint64: "U64",
}

// record is a tensor's part of the header. Its offsets count from the header's end.
type record struct {
	DType   string  `json:"dtype"`
	Shape   []int   `json:"shape"`
	Offsets []int64 `json:"data_offsets"`
}

// entry is a checked record.
type entry struct {
	name       string
	typ        tensor.Type
	begin, end int64
	// unsupported is the file's name for a dtype that package tensor lacks. Then typ has only a shape.
	unsupported string
}

// checkDType is the error of using a tensor whose dtype is not supported.
func (e entry) checkDType() error {
	if e.unsupported == "" {
		return nil
	}
	return fmt.Errorf("tensor %.200q: the dtype %.40q is not supported; save it as F32, F16 or BF16", e.name, e.unsupported)
}

// read needs offsets that count from the file's start.
func (e entry) read(r io.ReaderAt) (*tensor.Tensor, error) {
	if err := e.checkDType(); err != nil {
		return nil, err
	}
	t := tensor.New(e.typ.DType, e.typ.Shape)
	if _, err := io.ReadFull(io.NewSectionReader(r, e.begin, e.end-e.begin), t.Data); err != nil {
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, errChanged
		}
		return nil, err
	}
	tidy(t.DType, t.Data)
	return t, nil
}

// Read returns the tensors of a file by name. It checks the whole header before it allocates any of them.
func Read(path string) (map[string]*tensor.Tensor, error) {
	tensors, _, err := ReadChosen(path, func(string, tensor.Type) bool { return true })
	return tensors, err
}

// ReadChosen is Read for the tensors that load accepts. The others have no Data, and are in left too.
// A tensor of an unsupported dtype is offered with the zero DType, and is an error only if it is accepted.
func ReadChosen(path string, load func(name string, t tensor.Type) bool) (tensors map[string]*tensor.Tensor, left map[string]*Rows, err error) {
	left = map[string]*Rows{}
	if tensors, err = readFile(path, load, left); err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, files.Cause(err))
	}
	return tensors, left, nil
}

// HeaderMemory estimates what reading a file's header takes. It is 0 for a file that reading would refuse.
func HeaderMemory(path string) int64 {
	const perByte = 12 // the header, its decoder's copy, and an entry and a tensor for each of its shortest records
	if _, err := files.StatRegular(path); err != nil {
		return 0
	}
	head, _ := files.ReadBounded(path, lengthBytes)
	if len(head) < lengthBytes || binary.LittleEndian.Uint64(head) > MaxHeaderBytes {
		return 0
	}
	return perByte * int64(binary.LittleEndian.Uint64(head))
}

func readFile(path string, load func(string, tensor.Type) bool, left map[string]*Rows) (map[string]*tensor.Tensor, error) {
	info, err := files.StatRegular(path)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return decode(file, info.Size(), func(e entry) bool {
		wanted := load(e.name, e.typ)
		if !wanted {
			left[e.name] = &Rows{path: path, seen: info, typ: e.typ, begin: e.begin}
		}
		return wanted
	})
}

// decode asks load, if it is set, about each entry, with offsets that count from the file's start.
func decode(r io.ReaderAt, size int64, load func(entry) bool) (map[string]*tensor.Tensor, error) {
	entries, err := readEntries(r, size)
	if err != nil {
		return nil, err
	}
	tensors := make(map[string]*tensor.Tensor, len(entries))
	for _, e := range entries {
		if load != nil && !load(e) {
			tensors[e.name] = &tensor.Tensor{DType: e.typ.DType, Shape: e.typ.Shape}
			continue
		}
		tensors[e.name], err = e.read(r)
		if err != nil {
			return nil, err
		}
	}
	return tensors, nil
}

// readEntries checks the whole header, and returns its entries with offsets that count from the file's start.
func readEntries(r io.ReaderAt, size int64) ([]entry, error) {
	header, err := readHeader(r, size)
	if err != nil {
		return nil, err
	}
	start := int64(lengthBytes + len(header))
	entries, err := parseHeader(header)
	if err != nil {
		return nil, err
	}
	if err := checkLayout(entries, size-start); err != nil {
		return nil, err
	}
	for i := range entries {
		entries[i].begin += start
		entries[i].end += start
	}
	return entries, nil
}

func readHeader(r io.ReaderAt, size int64) ([]byte, error) {
	head := make([]byte, min(size, 64))
	if _, err := io.ReadFull(io.NewSectionReader(r, 0, size), head); err != nil {
		return nil, err
	}
	if len(head) <= lengthBytes || binary.LittleEndian.Uint64(head) > MaxHeaderBytes {
		return nil, cmp.Or(files.Diagnose(head), errors.New("this is not a safetensors file"))
	}
	length := int64(binary.LittleEndian.Uint64(head))
	if length > size-lengthBytes {
		return nil, fmt.Errorf("the file is cut short: it has %d bytes, and its header alone needs %d", size, lengthBytes+length)
	}
	header := make([]byte, length)
	_, err := io.ReadFull(io.NewSectionReader(r, lengthBytes, length), header)
	return header, err
}

// parseHeader goes key by key, since decoding into a map would hide a repeated name.
func parseHeader(header []byte) ([]entry, error) {
	decoder := json.NewDecoder(bytes.NewReader(header))
	if open, _ := decoder.Token(); open != json.Delim('{') || !json.Valid(header) {
		return nil, errors.New("this is not a safetensors file: its header is not a JSON object")
	}
	var entries []entry
	seen := map[string]bool{}
	for decoder.More() {
		key, err := decoder.Token()
		var value json.RawMessage
		if err := cmp.Or(err, decoder.Decode(&value)); err != nil {
			return nil, err
		}
		name, _ := key.(string)
		if seen[name] {
			return nil, fmt.Errorf("tensor %q appears twice", name)
		}
		if seen[name] = true; name == metadataKey {
			continue
		}
		e, err := parseRecord(value)
		if err != nil {
			return nil, fmt.Errorf("tensor %q: %w", name, err)
		}
		e.name = name
		entries = append(entries, e)
	}
	return entries, nil
}

func parseRecord(value []byte) (entry, error) {
	var r record
	if err := json.Unmarshal(value, &r); err != nil || r.DType == "" || r.Shape == nil || len(r.Offsets) != 2 {
		return entry{}, errors.New("it needs a dtype, a shape and two data_offsets, with whole numbers that fit in 64 bits")
	}
	e := entry{typ: tensor.Type{Shape: r.Shape}, begin: r.Offsets[0], end: r.Offsets[1]}
	if err := e.typ.Shape.Check(); err != nil {
		return entry{}, err
	}
	if e.begin < 0 || e.end < e.begin {
		return entry{}, fmt.Errorf("its offsets %d and %d are not a range of bytes", e.begin, e.end)
	}
	dtype := slices.Index(dtypeNames, r.DType)
	if dtype < 0 {
		e.unsupported = r.DType
		return e, nil
	}
	e.typ.DType = tensor.DType(dtype)
	if e.end-e.begin != int64(e.typ.Bytes()) {
		return entry{}, fmt.Errorf("%v needs %d bytes, but its offsets are %d and %d", e.typ, e.typ.Bytes(), e.begin, e.end)
	}
	return e, nil
}

// checkLayout requires the tensors to tile the data exactly, so that together they cannot outgrow the file.
func checkLayout(entries []entry, size int64) error {
	slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Or(cmp.Compare(a.begin, b.begin), cmp.Compare(a.end, b.end)) })
	var end int64
	for _, e := range entries {
		if e.begin != end {
			return fmt.Errorf("tensor %q starts at offset %d, but the data before it ends at %d", e.name, e.begin, end)
		}
		if end = e.end; end > size {
			return fmt.Errorf("the file is cut short: tensor %q lacks %d bytes; copy or download it again", e.name, end-size)
		}
	}
	if end != size {
		return fmt.Errorf("%d bytes follow the last tensor", size-end)
	}
	return nil
}
