package safetensors

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime"
	"sync"

	"github.com/edsrzf/mmap-go"

	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/tensor"
)

// shard is one open file of a Set.
type shard struct {
	path string
	file *os.File
	seen fs.FileInfo

	mu sync.Mutex
	// mapped is the whole file, once a tensor of it has been mapped.
	mapped mmap.MMap
	digest string
}

func openShard(path string) (*shard, []entry, error) {
	s := &shard{path: path}
	if _, err := files.StatRegular(path); err != nil {
		return nil, nil, s.name(err)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, nil, s.name(err)
	}
	s.file = file
	entries, err := s.readEntries()
	if err != nil {
		_ = file.Close()
		return nil, nil, s.name(err)
	}
	return s, entries, nil
}

func (s *shard) readEntries() (entries []entry, err error) {
	s.seen, err = s.file.Stat()
	if err != nil {
		return nil, err
	}
	entries, err = readEntries(s.file, s.seen.Size())
	if err != nil {
		if foreign := diagnoseFormat(s.path); foreign != nil {
			return nil, foreign
		}
	}
	return entries, err
}

func (s *shard) name(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", s.path, files.Cause(err))
}

// checkUnchanged notices a file that was written in place. One that was replaced under its name is still open, and whole.
func (s *shard) checkUnchanged() error {
	info, err := s.file.Stat()
	if err == nil && (info.Size() != s.seen.Size() || !info.ModTime().Equal(s.seen.ModTime())) {
		err = errChanged
	}
	return s.name(err)
}

func (s *shard) read(e entry) (*tensor.Tensor, error) {
	t, err := e.read(s.file)
	if err != nil {
		return nil, s.name(err)
	}
	return t, s.checkUnchanged()
}

// readsUnaligned holds for processors that load a number from any address. Many published files have a header of an odd length.
const readsUnaligned = runtime.GOARCH == "amd64" || runtime.GOARCH == "arm64"

func (s *shard) view(e entry) (*tensor.Tensor, error) {
	// A mapping starts on a page, so the offset decides the alignment. Booleans are tidied, which writes to them.
	isAligned := e.begin%int64(e.typ.DType.Size()) == 0
	if (!isAligned && !readsUnaligned) || e.typ.DType == tensor.Bool || e.begin == e.end {
		return s.read(e)
	}
	if err := s.checkUnchanged(); err != nil {
		return nil, err
	}
	mapped, err := s.mapping()
	if err != nil { // some file systems cannot map
		return s.read(e)
	}
	return &tensor.Tensor{DType: e.typ.DType, Shape: e.typ.Shape, Data: mapped[e.begin:e.end:e.end]}, nil
}

func (s *shard) mapping() (_ []byte, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.mapped == nil {
		s.mapped, err = mmap.MapRegion(s.file, int(s.seen.Size()), mmap.RDONLY, 0, 0)
	}
	return s.mapped, err
}

func (s *shard) checkMapped() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.mapped == nil {
		return nil
	}
	return s.checkUnchanged()
}

func (s *shard) knowDigest(digest string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.digest = digest
}

// sum reads the file and not the mapping, whose pages would all count as the process's own from then on.
func (s *shard) sum(ctx context.Context) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.digest != "" {
		return s.digest, nil
	}
	hash := sha256.New()
	if err := files.Copy(ctx, hash, io.NewSectionReader(s.file, 0, s.seen.Size())); err != nil {
		return "", s.name(err)
	}
	if err := s.checkUnchanged(); err != nil {
		return "", err
	}
	s.digest = hex.EncodeToString(hash.Sum(nil))
	return s.digest, nil
}

func (s *shard) close() error {
	var unmapped error
	if s.mapped != nil {
		unmapped = s.mapped.Unmap()
		s.mapped = nil
	}
	if err := s.file.Close(); !errors.Is(err, os.ErrClosed) {
		return errors.Join(unmapped, err)
	}
	return nil
}
