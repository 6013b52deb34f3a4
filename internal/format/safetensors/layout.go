package safetensors

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/files"
)

// The names that transformers gives a model's weights, in the order in which it looks for them.
const (
	WeightsFile = "model.safetensors"
	IndexFile   = "model.safetensors.index.json"
)

// Limits of an index. The largest published models have indexes of under 20 MiB and a few hundred shards.
const (
	MaxIndexBytes = 64 << 20
	maxShards     = 4096
)

// layout says which files make up a Set.
type layout struct {
	// path is the one file, or the index.
	path   string
	shards []string
	// homes gives the shard of each tensor that an index lists.
	homes map[string]string
}

// Files returns every file that OpenSet would read, starting with the index if there is one. It opens no shard.
func Files(path string) ([]string, error) {
	layout, err := findLayout(path)
	if err != nil || layout.homes == nil {
		return layout.shards, err
	}
	return append([]string{layout.path}, layout.shards...), nil
}

func findLayout(path string) (layout, error) {
	info, err := os.Stat(path)
	if err != nil {
		return layout{}, fmt.Errorf("%s: %w", path, files.Cause(err))
	}
	if info.IsDir() {
		path, err = findInFolder(path)
		if err != nil {
			return layout{}, err
		}
	}
	if !strings.EqualFold(filepath.Ext(path), ".json") {
		return layout{path: path, shards: []string{path}}, nil
	}
	index, err := readIndex(path)
	if err != nil {
		return layout{}, fmt.Errorf("%s: %w", path, files.Cause(err))
	}
	// filepath.Join would drop a ".." together with the link before it, which the system follows first.
	folder, _ := filepath.Split(path)
	found := layout{path: path, homes: make(map[string]string, len(index.WeightMap))}
	for name, shard := range index.WeightMap {
		found.homes[name] = folder + filepath.FromSlash(shard)
	}
	for _, shard := range index.Shards() {
		found.shards = append(found.shards, folder+filepath.FromSlash(shard))
	}
	return found, nil
}

func findInFolder(folder string) (string, error) {
	for _, name := range []string{WeightsFile, IndexFile} {
		path := strings.TrimSuffix(folder, string(filepath.Separator)) + string(filepath.Separator) + name
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			return path, nil
		}
	}
	entries, err := os.ReadDir(folder)
	if err != nil {
		return "", fmt.Errorf("%s: %w", folder, files.Cause(err))
	}
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return "", fmt.Errorf("%s %w", folder, ExplainAbsence(names))
}

// Index is the content of an IndexFile.
type Index struct {
	// WeightMap gives each tensor's shard, as a path with slashes within the index's folder.
	WeightMap map[string]string `json:"weight_map"`
}

// Shards returns the files that the index names, sorted.
func (x Index) Shards() []string { return slices.Compact(slices.Sorted(maps.Values(x.WeightMap))) }

func readIndex(path string) (Index, error) {
	info, err := files.StatRegular(path)
	if err != nil {
		return Index{}, err
	}
	if info.Size() > MaxIndexBytes {
		return Index{}, fmt.Errorf("an index of shards may have %d MiB, and this file has %d bytes", MaxIndexBytes>>20, info.Size())
	}
	content, err := files.ReadBounded(path, MaxIndexBytes)
	if err != nil {
		return Index{}, err
	}
	return ParseIndex(content)
}

// ParseIndex refuses an index that names a file outside its folder, or one of pickles.
func ParseIndex(content []byte) (Index, error) {
	if err := files.Diagnose(content[:min(len(content), 64)]); err != nil {
		return Index{}, err
	}
	var index Index
	if err := json.Unmarshal(bytes.TrimPrefix(content, []byte("\ufeff")), &index); err != nil {
		return Index{}, fmt.Errorf("this is not an index of shards (%w); copy or download it again", err)
	}
	shards := index.Shards()
	if len(shards) == 0 {
		return Index{}, fmt.Errorf("this is not an index of shards, since it has no weight_map; name %s, or its folder", IndexFile)
	}
	if len(shards) > maxShards {
		return Index{}, fmt.Errorf("the index names %d shards, and the limit is %d; save the model in larger ones", len(shards), maxShards)
	}
	for _, shard := range shards {
		if !files.IsPortableName(shard) {
			return Index{}, fmt.Errorf("the index names the shard %.200q, but may name only files within its own folder", shard)
		}
		if isPickleName(shard) {
			return Index{}, fmt.Errorf("the shard %.200q is %w", shard, errPickle)
		}
	}
	return index, nil
}
