package data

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

// installRoots are where system packages put data sets, one directory each.
var installRoots = []string{"/usr/share/datasets", "/usr/local/share/datasets"}

func openInstalled(name string) (contents, error) {
	for _, root := range installRoots {
		dir := filepath.Join(root, name)
		if _, err := os.Stat(dir); err == nil {
			return openIDX(dir)
		}
	}
	advice := "give the path of a directory that holds its four IDX files, such as ./" + name
	if name == "fashion-mnist" {
		advice = "run `apt install dataset-fashion-mnist` on Debian or Ubuntu, or " + advice
	}
	return contents{}, fmt.Errorf("%s is not installed in %s; %s", name, strings.Join(installRoots, " or "), advice)
}

// idxName matches train-images-idx3-ubyte, t10k-labels.idx1-ubyte.gz, emnist-digits-test-images-idx3-ubyte and the like.
var idxName = regexp.MustCompile(`^(?:[^.].*[-_])?(train|t10k|test)[-_.](images|labels)[-_.]idx\d?(?:[-_.][a-z]+)??(\.gz)?$`)

var idxRoles = [...]string{"train-images", "train-labels", "t10k-images", "t10k-labels"}

func openIDX(dir string) (contents, error) {
	paths, err := findIDX(dir)
	if err != nil {
		return contents{}, err
	}
	var tensors [len(idxRoles)]*tensor.Tensor
	var errs [len(idxRoles)]error
	var reading sync.WaitGroup
	for role, path := range paths {
		if path != "" {
			reading.Go(func() { tensors[role], errs[role] = readIDX(path) })
		}
	}
	reading.Wait()
	if err := cmp.Or(errs[:]...); err != nil {
		return contents{}, err
	}
	return contents{train: images(tensors[0], tensors[1]), test: images(tensors[2], tensors[3])}, nil
}

func images(x, y *tensor.Tensor) *arrays {
	if x == nil {
		return nil
	}
	if len(x.Shape) == 3 {
		x.Shape = append(x.Shape, 1)
	}
	return &arrays{x: x, y: y, pixels: x.DType == tensor.Uint8}
}

// findIDX returns the file of each of idxRoles. Images and labels come in pairs.
func findIDX(dir string) (paths [len(idxRoles)]string, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return paths, fmt.Errorf("%s: %w", dir, files.Cause(err))
	}
	for _, entry := range entries {
		parts := idxName.FindStringSubmatch(strings.ToLower(entry.Name()))
		if parts == nil || entry.IsDir() {
			continue
		}
		role := slices.Index(idxRoles[:], strings.Replace(parts[1], "test", "t10k", 1)+"-"+parts[2])
		// The names are sorted, so an unpacked file comes before its archive.
		if path := filepath.Join(dir, entry.Name()); paths[role] == "" {
			paths[role] = path
		} else if !strings.EqualFold(path, paths[role]+".gz") {
			return paths, fmt.Errorf("both %s and %s could be the %s file; keep one data set in a directory", paths[role], path, idxRoles[role])
		}
	}
	for role, path := range paths {
		if partner := paths[role^1]; path == "" && partner != "" {
			return paths, fmt.Errorf("%s has no %s file to go with %s", dir, idxRoles[role], filepath.Base(partner))
		}
	}
	if cmp.Or(paths[:]...) == "" {
		return paths, fmt.Errorf("%s holds no IDX files, such as train-images-idx3-ubyte and train-labels-idx1-ubyte, gzipped or not", dir)
	}
	return paths, nil
}

func readIDX(path string) (*tensor.Tensor, error) {
	var result *tensor.Tensor
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		var info os.FileInfo
		if info, err = file.Stat(); err == nil {
			result, err = decodeIDX(file, info.Size())
		}
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the file is cut short; copy or download it again")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, files.Cause(err))
	}
	return result, nil
}

var idxTypes = map[byte]tensor.DType{
	0x08: tensor.Uint8, 0x09: tensor.Int8, 0x0b: tensor.Int16, 0x0c: tensor.Int32, 0x0d: tensor.Float32, 0x0e: tensor.Float64,
}

// mostInflation is the most bytes that one byte of gzip can stand for.
const mostInflation = 1032

// decodeIDX reads two zero bytes, a type, a rank, and then big-endian dimensions and elements.
// It goes by the content to tell gzip, since browsers unpack files and keep the name.
func decodeIDX(source io.Reader, size int64) (*tensor.Tensor, error) {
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
	result := tensor.New(typ.DType, typ.Shape)
	if _, err := io.ReadFull(r, result.Data); err != nil {
		return nil, err
	}
	if _, err := r.ReadByte(); !errors.Is(err, io.EOF) { // reaching the end also checks gzip's checksum
		return nil, cmp.Or(err, fmt.Errorf("the file is longer than the %v that its header declares", typ))
	}
	if width := typ.DType.Size(); width > 1 {
		for element := range slices.Chunk(result.Data, width) {
			slices.Reverse(element)
		}
	}
	return result, nil
}
