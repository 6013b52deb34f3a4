// Package npy reads NumPy's .npy and .npz files, and writes .npy. It checks an array's size
// against its file's before it allocates, and never unpickles.
package npy

import (
	"archive/zip"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Array is a NumPy array, row-major and little-endian whatever its file was.
type Array struct {
	*tensor.Tensor
	// Texts is set for an array of strings. The tensor then holds indices into it.
	Texts []string
	// Whole is set if the tensor has only the rows that Options.Keep chose. It is the type of all, and Checksum covers all.
	Whole    *tensor.Type
	Checksum uint32
}

// Options say how to read an array.
type Options struct {
	// Admit is told of each allocation before it, and of memory that has been freed.
	Admit func(bytes int64) error
	// Keep, if set, chooses every step-th row of an array of numbers, from the first on.
	Keep func(whole tensor.Type) (first, step int)
}

// Read reads a .npy file that has at most size bytes.
func Read(r io.Reader, size int64, options Options) (Array, error) {
	a, err := read(r, size, options)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = files.ErrCutShort
	}
	return a, err
}

func read(r io.Reader, size int64, options Options) (Array, error) {
	admit := options.Admit
	h, err := readHeader(r)
	if err != nil {
		return Array{}, err
	}
	itemBytes := h.dtype.Size() * max(h.textWidth, 1)
	if int64(h.shape.Size())*int64(itemBytes) > size {
		return Array{}, files.ErrCutShort
	}
	kept := newRowFilter(r, h, options)
	need, transposes := int64(kept.largestShape().Size())*int64(itemBytes), h.fortran && len(h.shape) > 1
	h.shape = kept.shape()
	if transposes {
		need *= 2
	}
	if h.textWidth > 0 {
		need += int64(h.shape.Size()) * int64(tensor.Int32.Size())
	}
	if err := admit(need); err != nil {
		return Array{}, err
	}
	content := tensor.AlignedBytes(h.shape.Size() * itemBytes)
	if err := kept.read(content); err != nil {
		return Array{}, err
	}
	if _, err := io.ReadFull(r, make([]byte, 1)); !errors.Is(err, io.EOF) { // reaching the end also checks a zip's checksum
		return Array{}, cmp.Or(err, errors.New("more follows the array; save one array in a .npy file, or several with numpy.savez"))
	}
	if h.bigEndian {
		for element := range slices.Chunk(content, h.dtype.Size()) {
			slices.Reverse(element)
		}
	}
	if transposes {
		content = toRowMajor(content, h.shape, itemBytes)
		_ = admit(-int64(len(content))) // the first copy is garbage
	}
	if h.textWidth > 0 {
		return numberTexts(content, h, admit)
	}
	if h.dtype == tensor.Bool {
		for i, b := range content {
			content[i] = min(b, 1)
		}
	}
	a := Array{Tensor: &tensor.Tensor{DType: h.dtype, Shape: h.shape, Data: content}}
	if kept.step > 1 {
		a.Whole, a.Checksum = &kept.whole, kept.checksum
	}
	return a, nil
}

// toRowMajor walks the source, in which the first axis runs fastest.
func toRowMajor(from []byte, shape tensor.Shape, itemBytes int) []byte {
	to, strides := tensor.AlignedBytes(len(from)), shape.Strides()
	index, at := make([]int, len(shape)), 0
	for item := range slices.Chunk(from, itemBytes) {
		copy(to[at*itemBytes:], item)
		for axis := range shape {
			index[axis]++
			if at += strides[axis]; index[axis] < shape[axis] {
				break
			}
			index[axis], at = 0, at-shape[axis]*strides[axis]
		}
	}
	return to
}

func numberTexts(content []byte, h header, admit func(bytes int64) error) (Array, error) {
	a := Array{Tensor: tensor.New(tensor.Int32, h.shape), Texts: []string{}}
	itemBytes, known := h.dtype.Size()*h.textWidth, map[string]int32{}
	numbers := tensor.View[int32](a.Data)
	for i := range numbers {
		item := content[i*itemBytes:][:itemBytes]
		number, seen := known[string(item)]
		if !seen {
			const overhead = 128 // of a map's entry and a string
			if err := admit(int64(2*itemBytes + overhead)); err != nil {
				return Array{}, err
			}
			text := string(item)
			if h.dtype == tensor.Uint32 {
				text = string(tensor.View[rune](item))
			}
			number, a.Texts = int32(len(a.Texts)), append(a.Texts, strings.ToValidUTF8(strings.TrimRight(text, "\x00"), "\ufffd"))
			known[string(item)] = number
		}
		numbers[i] = number
	}
	return a, nil
}

// mostInflation is the most bytes that one byte of deflate can stand for.
const mostInflation = 1032

// ReadArchive returns every array of a .npz file by name. Those that wanted refuses are left unread and zero.
func ReadArchive(r io.ReaderAt, size int64, wanted func(name string) bool, options Options) (map[string]Array, error) {
	head := make([]byte, min(size, 64))
	if _, err := io.ReadFull(io.NewSectionReader(r, 0, size), head); err != nil {
		return nil, err
	}
	archive, err := files.OpenZip(r, size)
	switch {
	case errors.Is(err, files.ErrManyMembers):
		return nil, errors.New("it has too many arrays; stack the rows into one, and save it with numpy.savez(FILE, x=x, y=y)")
	case bytes.HasPrefix(head, []byte(magic)):
		return nil, errors.New("this is a single array, as numpy.save writes; save x and y together with numpy.savez(FILE, x=x, y=y)")
	case err != nil && bytes.HasPrefix(head, []byte("PK")):
		return nil, files.ErrCutShort
	case err != nil:
		return nil, diagnose(head)
	}
	arrays := map[string]Array{}
	for _, member := range archive.File {
		name := strings.TrimSuffix(member.Name, ".npy")
		if _, twice := arrays[name]; twice {
			return nil, fmt.Errorf("array %.60q appears twice", name)
		}
		if arrays[name] = (Array{}); wanted(name) {
			if arrays[name], err = readMember(member, size, options); err != nil {
				return nil, fmt.Errorf("array %.60q: %w", name, err)
			}
		}
	}
	return arrays, nil
}

func readMember(member *zip.File, archiveSize int64, options Options) (Array, error) {
	size := min(member.CompressedSize64, uint64(archiveSize))
	if member.Method != zip.Store {
		size = min(member.UncompressedSize64, size*mostInflation)
	}
	r, err := member.Open()
	if err != nil {
		return Array{}, err
	}
	defer r.Close()
	return Read(r, int64(size), options)
}

// WriteHeader starts a .npy file. The elements follow as a tensor holds them, so they can be written batch by batch.
func WriteHeader(w io.Writer, typ tensor.Type) error {
	code, ok := dtypeCodes[typ.DType]
	if !ok {
		return fmt.Errorf("NumPy has no dtype %v", typ.DType)
	}
	order, dims := "<", strings.Trim(typ.Shape.String(), "[]")
	if typ.DType.Size() == 1 {
		order = "|"
	}
	if len(typ.Shape) == 1 {
		dims += ","
	}
	const alignment, startBytes = 64, len(magic) + 4
	text := fmt.Sprintf("{'descr': '%s%s', 'fortran_order': False, 'shape': (%s), }", order, code, dims)
	text += strings.Repeat(" ", alignment-1-(startBytes+len(text))%alignment) + "\n"
	_, err := w.Write(append(binary.LittleEndian.AppendUint16([]byte(magic+"\x01\x00"), uint16(len(text))), text...))
	return err
}

// Write writes a tensor as a .npy file.
func Write(w io.Writer, t *tensor.Tensor) error {
	if err := WriteHeader(w, t.Type()); err != nil {
		return err
	}
	_, err := w.Write(t.Data)
	return err
}
