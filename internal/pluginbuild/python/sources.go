package python

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"syscall"

	"github.com/dustin/go-humanize"

	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/pluginbuild/python/link"
	"github.com/trainhost/trainhost/internal/safetext"
)

const (
	// maxSourceSize bounds all files of a plugin together, and maxLookups the paths that its imports try.
	maxSourceSize = 4 << 20
	maxLookups    = 20_000
)

// importable matches the path of a module's file or a package's folder. So no other file, and no hidden one, can be asked for.
var importable = regexp.MustCompile(`^([\pL\pM\pN_-]+/)*[\pL\pM\pN_-]+(\.py|/)$`)

// sources is the folder of a plugin. It serves the interpreter's imports, and remembers what it answered.
type sources struct {
	root *os.Root
	// entry is the name of the plugin's main file, and main its content.
	entry string
	main  []byte
	// inputs has the SHA-256 of each path that was asked for, or "" if there was no such file.
	inputs   map[string]string
	contents fileSet
	size     int
}

func openSources(path string) (*sources, error) {
	_, err := files.StatRegular(path)
	var main []byte
	if err == nil {
		main, err = files.ReadBounded(path, maxSourceSize)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the file: %w", files.Cause(err))
	}
	// As in Python, a script that is a link imports from beside its target.
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil, err
	}
	s := &sources{entry: filepath.Base(path), main: main, inputs: map[string]string{}, contents: fileSet{}}
	if err := s.count(main); err != nil {
		return nil, err
	}
	s.root, err = os.OpenRoot(filepath.Dir(target))
	return s, err
}

func (s *sources) close() { _ = s.root.Close() }

func (s *sources) count(content []byte) error {
	if s.size += len(content); s.size > maxSourceSize {
		return fmt.Errorf("the plugin's source has more than %s; give large tables to it as weights, with train.init",
			humanize.IBytes(maxSourceSize))
	}
	return nil
}

func (s *sources) read(path string) (content []byte, found bool, err error) {
	switch _, known := s.inputs[path]; {
	case path == "":
		return []byte(s.entry), true, nil
	case path == s.entry:
		return s.main, true, nil
	case known:
		return s.contents.read(path)
	case len(s.inputs) == maxLookups:
		return nil, false, fmt.Errorf("the plugin's imports tried more than %d paths", maxLookups)
	}
	content, found, err = s.load(path)
	if err != nil {
		return nil, false, fmt.Errorf("cannot import %s: %w; copy that file into the plugin's folder", safetext.Line(path), files.Cause(err))
	}
	s.inputs[path] = digest(content, found)
	if found {
		s.contents[path] = content
	}
	return content, found, s.count(content)
}

// load reads a folder as empty. A link may not lead out of the plugin's folder.
func (s *sources) load(path string) (content []byte, found bool, err error) {
	if !importable.MatchString(path) {
		return nil, false, nil
	}
	info, err := s.root.Stat(filepath.Clean(path))
	switch isFolder := path[len(path)-1] == '/'; {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR), errors.Is(err, syscall.ENAMETOOLONG):
		return nil, false, nil
	case err != nil:
		return nil, false, err
	case isFolder:
		return nil, info.IsDir(), nil
	case !info.Mode().IsRegular():
		return nil, false, nil
	}
	file, err := s.root.Open(path)
	if err != nil {
		return nil, false, err
	}
	defer file.Close()
	content, err = io.ReadAll(io.LimitReader(file, maxSourceSize+1))
	return content, true, err
}

// sourcesSection is the custom section in which a module has its provenance.
const sourcesSection = "trainhost.python.sources"

// provenance is what a module was built from: the digests of the main file and of sources.inputs.
type provenance struct {
	Main    string            `json:"main"`
	Imports map[string]string `json:"imports"`
}

// stamp records in a module the answers that its build got.
func (s *sources) stamp(wasm []byte) ([]byte, error) {
	record, err := json.Marshal(provenance{digest(s.main, true), s.inputs})
	return link.AppendCustom(wasm, sourcesSection, record), err
}

// Provenance returns a record of the files that a module was built from, or nil if that was not Python.
// Unlike the module's bytes, it is the same on every machine.
func Provenance(wasm []byte) []byte {
	record, _ := link.Custom(wasm, sourcesSection)
	return record
}

// match reports whether the folder would give the answers that a module's build got.
func (s *sources) match(wasm []byte) bool {
	var built provenance
	record, err := link.Custom(wasm, sourcesSection)
	if err != nil || json.Unmarshal(record, &built) != nil || built.Main != digest(s.main, true) || len(built.Imports) > maxLookups {
		return false
	}
	for path, sum := range built.Imports {
		if content, found, err := s.load(path); err != nil || digest(content, found) != sum {
			return false
		}
	}
	return true
}

func digest(content []byte, found bool) string {
	if !found {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256(content))
}
