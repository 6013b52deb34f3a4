// Package gguf writes GGUF version 3, the model file of llama.cpp: metadata, a table of tensors, and then their bytes.
package gguf

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

const (
	version = 3
	// alignment is what readers assume if the metadata has no general.alignment.
	alignment = 32
	// These two are llama.cpp's limits.
	maxNameLength = 63
	maxRank       = 4
)

// The format's numbers for the types of metadata.
const (
	typeUint32  uint32 = 4
	typeInt32   uint32 = 5
	typeFloat32 uint32 = 6
	typeBool    uint32 = 7
	typeString  uint32 = 8
	typeArray   uint32 = 9
	typeUint64  uint32 = 10
)

var tensorTypes = map[tensor.DType]uint32{tensor.Float32: 0, tensor.Float16: 1, tensor.BFloat16: 30}

// An Entry is an item of metadata. Its Value is a string, bool, uint32, int32, uint64 or float32, or a slice of string, int32 or float32.
type Entry struct {
	Key   string
	Value any
}

// A Tensor describes one whose bytes are asked for when their turn comes, so that only one need be in memory.
type Tensor struct {
	Name string
	// DType is Float32, Float16 or BFloat16.
	DType tensor.DType
	// Shape has the outermost axis first, as everywhere else here. The file has the reverse.
	Shape tensor.Shape
	// Read returns a tensor of that type and shape.
	Read func() (*tensor.Tensor, error)
}

func (t Tensor) size() int { return t.Shape.Size() * t.DType.Size() }

// Write writes a whole file. It writes nothing if the metadata or the descriptions are at fault.
func Write(w io.Writer, metadata []Entry, tensors []Tensor) error {
	head, err := encodeHead(metadata, tensors)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(w)
	if err := writePadded(out, head); err != nil {
		return err
	}
	for _, t := range tensors {
		value, err := t.Read()
		if err != nil {
			return fmt.Errorf("tensor %q: %w", t.Name, err)
		}
		if value.DType != t.DType || !value.Shape.Equal(t.Shape) {
			return fmt.Errorf("tensor %q is %v%v, but was described as %v%v", t.Name, value.DType, value.Shape, t.DType, t.Shape)
		}
		if err := writePadded(out, value.Data); err != nil {
			return err
		}
	}
	return out.Flush()
}

func padding(size int) int { return (alignment - size%alignment) % alignment }

func writePadded(w io.Writer, data []byte) error {
	if _, err := w.Write(data); err != nil {
		return err
	}
	_, err := w.Write(make([]byte, padding(len(data))))
	return err
}

func encodeHead(metadata []Entry, tensors []Tensor) ([]byte, error) {
	head := header("GGUF")
	head.put(uint32(version), uint64(len(tensors)), uint64(len(metadata)))
	keys := map[string]bool{}
	for _, entry := range metadata {
		if keys[entry.Key] {
			return nil, fmt.Errorf("the metadata has %q twice", entry.Key)
		}
		if entry.Key == "" || entry.Key == "general.alignment" {
			return nil, fmt.Errorf("the metadata cannot have the key %q", entry.Key)
		}
		keys[entry.Key] = true
		if err := head.putEntry(entry); err != nil {
			return nil, err
		}
	}
	names := map[string]bool{}
	offset := 0
	for _, t := range tensors {
		if names[t.Name] {
			return nil, fmt.Errorf("two tensors are named %q", t.Name)
		}
		names[t.Name] = true
		if err := head.putTensor(t, offset); err != nil {
			return nil, err
		}
		offset += t.size() + padding(t.size())
	}
	return head, nil
}

type header []byte

// put appends strings, and numbers of a fixed size or slices of them.
func (h *header) put(values ...any) {
	for _, value := range values {
		if text, ok := value.(string); ok {
			*h = binary.LittleEndian.AppendUint64(*h, uint64(len(text)))
			*h = append(*h, text...)
			continue
		}
		// Append fails only for other types.
		*h, _ = binary.Append(*h, binary.LittleEndian, value)
	}
}

func (h *header) putEntry(entry Entry) error {
	h.put(entry.Key)
	switch value := entry.Value.(type) {
	case string:
		h.put(typeString, value)
	case bool:
		h.put(typeBool, value)
	case uint32:
		h.put(typeUint32, value)
	case int32:
		h.put(typeInt32, value)
	case uint64:
		h.put(typeUint64, value)
	case float32:
		h.put(typeFloat32, value)
	case []int32:
		h.put(typeArray, typeInt32, uint64(len(value)), value)
	case []float32:
		h.put(typeArray, typeFloat32, uint64(len(value)), value)
	case []string:
		h.put(typeArray, typeString, uint64(len(value)))
		for _, text := range value {
			h.put(text)
		}
	default:
		return fmt.Errorf("the metadata %q is a %T, which GGUF has no type for", entry.Key, value)
	}
	return nil
}

func (h *header) putTensor(t Tensor, offset int) error {
	kind, ok := tensorTypes[t.DType]
	switch {
	case !ok:
		return fmt.Errorf("tensor %q is %v; convert it to float32, float16 or bfloat16", t.Name, t.DType)
	case len(t.Name) > maxNameLength:
		return fmt.Errorf("tensor %q has a name of more than GGUF's %d bytes", t.Name, maxNameLength)
	case len(t.Shape) > maxRank:
		return fmt.Errorf("tensor %q has more than GGUF's %d axes", t.Name, maxRank)
	}
	if err := t.Shape.Check(); err != nil {
		return fmt.Errorf("tensor %q: %w", t.Name, err)
	}
	h.put(t.Name, uint32(len(t.Shape)))
	for _, length := range slices.Backward(t.Shape) {
		h.put(uint64(length))
	}
	h.put(kind, uint64(offset))
	return nil
}
