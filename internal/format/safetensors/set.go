package safetensors

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

// Set is a model's weights, in one file or in shards. It holds the files open and reads a tensor only when asked.
// It is safe for concurrent use, except for Close.
type Set struct {
	path    string
	shards  []*shard
	tensors map[string]located
}

// located is a tensor and the shard that holds it.
type located struct {
	entry
	shard *shard
}

// OpenSet opens a safetensors file, an index of shards (*.json), or a folder with WeightsFile or IndexFile.
// It checks every header.
func OpenSet(path string) (*Set, error) {
	layout, err := findLayout(path)
	if err != nil {
		return nil, err
	}
	s := &Set{path: layout.path, tensors: map[string]located{}}
	if err := s.open(layout); err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Set) open(layout layout) error {
	for _, path := range layout.shards {
		shard, entries, err := openShard(path)
		if err != nil {
			return err
		}
		s.shards = append(s.shards, shard)
		for _, e := range entries {
			if home, listed := layout.homes[e.name]; listed && home != path {
				continue
			}
			if other, taken := s.tensors[e.name]; taken {
				return fmt.Errorf("%s: tensor %.200q is in both %s and %s, and the index does not say which counts; save the model again",
					s.path, e.name, filepath.Base(other.shard.path), filepath.Base(path))
			}
			s.tensors[e.name] = located{e, shard}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(layout.homes)) {
		if !s.Has(name) {
			return fmt.Errorf("%s: the index puts tensor %.200q in %s, which lacks it; copy or download the model again",
				s.path, name, filepath.Base(layout.homes[name]))
		}
	}
	return nil
}

// Path returns the one file, or the index.
func (s *Set) Path() string { return s.path }

// Shards returns the paths of the files that hold tensors, in the order of their names.
func (s *Set) Shards() []string {
	paths := make([]string, len(s.shards))
	for i, shard := range s.shards {
		paths[i] = shard.path
	}
	return paths
}

// Names returns the names of all tensors, sorted.
func (s *Set) Names() []string { return slices.Sorted(maps.Keys(s.tensors)) }

// Has reports whether there is a tensor of that name, whatever its dtype.
func (s *Set) Has(name string) bool {
	_, found := s.tensors[name]
	return found
}

// Headers returns every tensor without its Data. One whose dtype is not supported has the zero DType.
func (s *Set) Headers() map[string]*tensor.Tensor {
	headers := make(map[string]*tensor.Tensor, len(s.tensors))
	for name, t := range s.tensors {
		headers[name] = &tensor.Tensor{DType: t.typ.DType, Shape: t.typ.Shape}
	}
	return headers
}

// Type returns a tensor's stored dtype and its shape. A dtype that is not supported, such as F8_E4M3, is an error.
func (s *Set) Type(name string) (tensor.Type, error) {
	t, err := s.find(name)
	return t.typ, err
}

// Read returns a copy of a tensor, in its stored dtype.
func (s *Set) Read(name string) (*tensor.Tensor, error) {
	t, err := s.find(name)
	if err != nil {
		return nil, err
	}
	return t.shard.read(t.entry)
}

// Map returns a tensor whose Data is the file's own pages. Writing to it, or reading it after Close, is a crash.
// It need not be aligned for its dtype where the processor does not mind. A tensor that cannot be mapped is read instead.
func (s *Set) Map(name string) (*tensor.Tensor, error) {
	t, err := s.find(name)
	if err != nil {
		return nil, err
	}
	return t.shard.view(t.entry)
}

// Equal reports whether two tensors have the same type and bytes. It holds neither in memory.
func (s *Set) Equal(ctx context.Context, first, second string) (bool, error) {
	a, errA := s.find(first)
	b, errB := s.find(second)
	if err := cmp.Or(errA, errB); err != nil || a.typ.DType != b.typ.DType || !a.typ.Shape.Equal(b.typ.Shape) {
		return false, err
	}
	const pieceBytes = 256 << 10
	pieceA, pieceB := make([]byte, pieceBytes), make([]byte, pieceBytes)
	for at := int64(0); at < a.end-a.begin; at += pieceBytes {
		size := min(pieceBytes, a.end-a.begin-at)
		_, errA = a.shard.file.ReadAt(pieceA[:size], a.begin+at)
		_, errB = b.shard.file.ReadAt(pieceB[:size], b.begin+at)
		if err := cmp.Or(ctx.Err(), a.shard.name(errA), b.shard.name(errB)); err != nil || !bytes.Equal(pieceA[:size], pieceB[:size]) {
			return false, err
		}
	}
	return true, nil
}

// CheckMapped fails if a file that Map has given pages of has been written or cut short since it was opened.
func (s *Set) CheckMapped() error {
	for _, shard := range s.shards {
		if err := shard.checkMapped(); err != nil {
			return err
		}
	}
	return nil
}

func (s *Set) find(name string) (located, error) {
	t, found := s.tensors[name]
	if !found {
		return located{}, fmt.Errorf("%s has no tensor %.200q", s.path, name)
	}
	return t, t.shard.name(t.checkDType())
}

// Metadata returns the __metadata__ of the first shard, or nil if it has none.
func (s *Set) Metadata() (map[string]string, error) { return ReadMetadata(s.shards[0].path) }

// KnowDigest tells the set the SHA-256 of one of its Shards, in hexadecimal, so that Digest need not read that file.
func (s *Set) KnowDigest(path, digest string) {
	for _, shard := range s.shards {
		if shard.path == path {
			shard.knowDigest(digest)
		}
	}
}

// Digest identifies the weights wherever they lie. It is the SHA-256 of the file in hexadecimal or,
// with several shards, the SHA-256 of their digests, each on a line.
func (s *Set) Digest(ctx context.Context) (string, error) {
	combined := sha256.New()
	for _, shard := range s.shards {
		digest, err := shard.sum(ctx)
		if err != nil || len(s.shards) == 1 {
			return digest, err
		}
		fmt.Fprintln(combined, digest)
	}
	return hex.EncodeToString(combined.Sum(nil)), nil
}

// Close releases the files and the mappings. A second call does nothing.
func (s *Set) Close() error {
	var err error
	for _, shard := range s.shards {
		err = errors.Join(err, shard.close())
	}
	return err
}
