package safetensors

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"io"
	"maps"
	"slices"

	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Write replaces the file at path atomically. The same tensors always give the same bytes.
func Write(path string, tensors map[string]*tensor.Tensor) error {
	return files.Replace(path, func(w io.Writer) error { return EncodeWithMetadata(w, tensors, nil) })
}

// EncodeWithMetadata is Encode with text for the header's __metadata__.
func EncodeWithMetadata(w io.Writer, tensors map[string]*tensor.Tensor, metadata map[string]string) error {
	return encode(w, tensors, metadata, nil)
}

func encode(w io.Writer, tensors map[string]*tensor.Tensor, metadata map[string]string, sources map[string]func(io.Writer) error) error {
	// A padded header and the widest elements first keep every tensor aligned for readers that map the file.
	names := slices.SortedFunc(maps.Keys(tensors), func(a, b string) int {
		return cmp.Or(tensors[b].DType.Size()-tensors[a].DType.Size(), cmp.Compare(a, b))
	})
	if err := writeHeader(w, names, func(name string) tensor.Type { return tensors[name].Type() }, metadata); err != nil {
		return err
	}
	for _, name := range names {
		var err error
		if write := sources[name]; write != nil {
			err = write(w)
		} else {
			_, err = w.Write(tensors[name].Data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// WriteHeaders starts a file whose tensors' bytes the caller writes next, in the order of names.
func WriteHeaders(w io.Writer, names []string, types map[string]tensor.Type, metadata map[string]string) error {
	return writeHeader(w, names, func(name string) tensor.Type { return types[name] }, metadata)
}

func writeHeader(w io.Writer, names []string, typeOf func(name string) tensor.Type, metadata map[string]string) error {
	records := make(map[string]any, len(names))
	if len(metadata) > 0 {
		records[metadataKey] = metadata
	}
	var offset int64
	for _, name := range names {
		t := typeOf(name)
		end := offset + int64(t.Bytes())
		records[name] = record{DType: dtypeNames[t.DType], Shape: append([]int{}, t.Shape...), Offsets: []int64{offset, end}}
		offset = end
	}
	header, err := json.Marshal(records)
	if err != nil {
		return err
	}
	for len(header)%lengthBytes != 0 {
		header = append(header, ' ')
	}
	_, err = w.Write(append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...))
	return err
}
