package sweepdir

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/trainhost/trainhost/internal/files"
)

// Pulled is the record of a module that came from a registry. The sweep keeps a copy, for the runs that have yet to start.
type Pulled struct {
	// From is the reference with its digest. It is never contacted.
	From   string `json:"from"`
	SHA256 string `json:"sha256"`
}

// NewPulled returns the record of a module.
func NewPulled(from string, wasm []byte) Pulled {
	return Pulled{From: from, SHA256: fmt.Sprintf("%x", sha256.Sum256(wasm))}
}

func (p Pulled) fileName() string { return "plugin-" + p.SHA256 + ".wasm" }

// Read returns the copy in dir, or nil if it is missing, damaged or larger than maxSize.
func (p Pulled) Read(dir string, maxSize int64) []byte {
	if !files.IsPortableName(p.fileName()) {
		return nil
	}
	path := filepath.Join(dir, p.fileName())
	if _, err := files.StatRegular(path); err != nil {
		return nil
	}
	wasm, _ := files.ReadBounded(path, maxSize)
	if NewPulled(p.From, wasm) != p {
		return nil
	}
	return wasm
}

// Write stores the copy in dir, whole or not at all.
func (p Pulled) Write(dir string, wasm []byte) error {
	folder, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	return files.ReplaceIn(folder, p.fileName(), func(w io.Writer) error {
		_, err := w.Write(wasm)
		return err
	})
}
