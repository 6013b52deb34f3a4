package source

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"

	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/tensor"
)

// idxName matches train-images-idx3-ubyte, t10k-labels.idx1-ubyte.gz, emnist-digits-test-images-idx3-ubyte (1).gz,
// train_labels.idx and the like. Its groups are the data set, the split and the content.
var idxName = regexp.MustCompile(`^([^.].*[-_])?(train|t10k|test)(?:ing)?[-_. ]?(image|label)s?` +
	`(?:[-_.](?:idx\d?|u?byte|short|int|float|double|gz)| ?\(\d+\))+$`)

var idxRoles = [...]string{"train-images", "train-labels", "t10k-images", "t10k-labels"}

type idxPaths [len(idxRoles)]string

func openIDX(paths idxPaths, r Request) (Contents, error) {
	admit := r.tally()
	allocate := func(t tensor.Type) (*Array, error) {
		if err := admit(r.Ranks.ShareOf(t)); err != nil {
			return nil, err
		}
		return r.newArray(t), nil
	}
	var arrays [len(idxRoles)]*Array
	var errs [len(idxRoles)]error
	var reading sync.WaitGroup
	for role, path := range paths {
		if path != "" {
			reading.Go(func() { arrays[role], errs[role] = readIDX(path, allocate) })
		}
	}
	reading.Wait()
	if err := cmp.Or(errs[:]...); err != nil {
		return Contents{}, err
	}
	return Contents{Train: images(arrays[0], arrays[1]), Test: images(arrays[2], arrays[3])}, nil
}

func images(x, y *Array) *Part {
	if x == nil {
		return nil
	}
	if len(x.Values.Shape) == 3 {
		x.Values.Shape = append(x.Values.Shape, 1)
	}
	x.Pixels = x.Values.DType == tensor.Uint8
	return labelledImages(x, y)
}

// findIDX returns the file of each of idxRoles, if dir has any. Images and labels come in pairs, unless no labels are wanted.
func findIDX(dir string, labelled bool) (paths idxPaths, err error) {
	entries, _ := os.ReadDir(dir) // the search for images reports the error
	var first []string
	for _, entry := range entries {
		path, parts := filepath.Join(dir, entry.Name()), idxName.FindStringSubmatch(strings.ToLower(entry.Name()))
		if parts == nil || (parts[3] == "label" && !labelled) {
			continue
		}
		if entry.IsDir() { // some unpackers put each file in a folder of its own
			inner, _ := os.ReadDir(path)
			if len(inner) != 1 || inner[0].IsDir() {
				continue
			}
			path = filepath.Join(path, inner[0].Name())
		}
		if first == nil {
			first = parts
		} else if parts[1] != first[1] {
			return paths, fmt.Errorf("%s has both %s and %s; keep one data set in a directory", dir, first[0], parts[0])
		}
		// Names that differ only in their spelling are copies. An unpacked one is quicker to read.
		role := slices.Index(idxRoles[:], strings.Replace(parts[2], "test", "t10k", 1)+"-"+parts[3]+"s")
		if paths[role] == "" || isPacked(paths[role]) && !isPacked(path) {
			paths[role] = path
		}
	}
	for role, path := range paths {
		partner := paths[role^1]
		if labelled && path == "" && partner != "" {
			return paths, fmt.Errorf("%s has no %s file to go with %s", dir, idxRoles[role], filepath.Base(partner))
		}
	}
	return paths, nil
}

func isPacked(path string) bool { return strings.EqualFold(filepath.Ext(path), ".gz") }

func readIDX(path string, allocate func(tensor.Type) (*Array, error)) (*Array, error) {
	return readSized(path, func(file *os.File, size int64) (*Array, error) {
		result, err := decodeIDX(file, size, allocate)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = files.ErrCutShort
		}
		return result, err
	})
}

var idxTypes = map[byte]tensor.DType{
	0x08: tensor.Uint8, 0x09: tensor.Int8, 0x0b: tensor.Int16, 0x0c: tensor.Int32, 0x0d: tensor.Float32, 0x0e: tensor.Float64,
}

// mostInflation is the most bytes that one byte of gzip can stand for.
const mostInflation = 1032

// decodeIDX reads two zero bytes, a type, a rank, and then big-endian dimensions and elements.
// It goes by the content to tell gzip, since browsers unpack files and keep the name.
func decodeIDX(source io.Reader, size int64, allocate func(tensor.Type) (*Array, error)) (*Array, error) {
	r := bufio.NewReaderSize(source, 1<<16)
	if magic, _ := r.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		unpacked, err := gzip.NewReader(r)
		if err != nil {
			return nil, err
		}
		r, size = bufio.NewReader(unpacked), size*mostInflation
	}
	head, err := r.Peek(64)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if len(head) < 4 || head[0] != 0 || head[1] != 0 || idxTypes[head[2]] == 0 {
		return nil, cmp.Or(files.Diagnose(head), errors.New("this is not an IDX file"))
	}
	typ := tensor.Type{DType: idxTypes[head[2]]}
	words := make([]uint32, 1+int(head[3]))
	if err := binary.Read(r, binary.BigEndian, words); err != nil {
		return nil, err
	}
	for _, dim := range words[1:] {
		typ.Shape = append(typ.Shape, int(dim))
	}
	if err := typ.Shape.Check(); err != nil {
		return nil, err
	}
	if int64(typ.Bytes()) > size {
		return nil, io.ErrUnexpectedEOF
	}
	result, err := allocate(typ)
	if err != nil {
		return nil, err
	}
	err = result.fill(func(data []byte, _ int) error {
		_, err := io.ReadFull(r, data)
		return err
	})
	if err != nil {
		return nil, err
	}
	if _, err := r.ReadByte(); !errors.Is(err, io.EOF) { // reaching the end also checks gzip's checksum
		return nil, cmp.Or(err, fmt.Errorf("the file is longer than the %v that its header declares", typ))
	}
	if width := typ.DType.Size(); width > 1 {
		for element := range slices.Chunk(result.held(), width) {
			slices.Reverse(element)
		}
	}
	return result, nil
}
