package source

// Spark, Dask and pyarrow write a table as a folder of parts. A table that is partitioned has a folder such as year=2021
// for each value of a column, which its files then lack.

import (
	"cmp"
	"errors"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/format/parquet"
)

// parquetPart is a file, with the values of the columns that its folders name.
type parquetPart struct {
	path string
	keys map[string]string
}

// columnNames returns those of the file, and then those that only its folders have.
func (part parquetPart) columnNames(file *parquet.File) (names []string) {
	for _, c := range file.Columns {
		names = append(names, c.Name)
	}
	for _, key := range slices.Sorted(maps.Keys(part.keys)) {
		if !slices.Contains(names, key) {
			names = append(names, key)
		}
	}
	return names
}

var errNotParts = errors.New("the folder holds images, or other folders")

// findParquetParts returns the files of a table in the order of its rows, or nothing for any other folder.
func findParquetParts(dir string) ([]parquetPart, error) {
	parts, err := listParts(dir, map[string]string{})
	if errors.Is(err, errNotParts) || len(parts) == 0 && err == nil {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(filepath.Join(dir, "_delta_log")); err == nil {
		return nil, errors.New("this is a Delta Lake table, whose files may hold rows that were deleted; export it as Parquet")
	}
	for _, part := range parts {
		if part.split() != parts[0].split() {
			return nil, errors.New("its Parquet files are those of several splits; give data.train and data.test a file or a folder each")
		}
	}
	return parts, nil
}

// split returns the one that the file's name speaks of, as folder.role does.
func (part parquetPart) split() int { return (&folder{path: part.path}).role() }

// listParts leaves out what writers mark as no data, such as _SUCCESS and .crc files. It follows no link to a folder.
func listParts(dir string, keys map[string]string) (parts []parquetPart, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(entries, func(entry os.DirEntry) bool { return hasImageEnding(entry.Name()) }) {
		return nil, errNotParts
	}
	slices.SortFunc(entries, func(a, b os.DirEntry) int { return compareNumbered(a.Name(), b.Name()) })
	for _, entry := range entries {
		name := entry.Name()
		path := filepath.Join(dir, name)
		key, value, isPartition := strings.Cut(name, "=")
		switch {
		case strings.HasPrefix(name, "."), strings.HasPrefix(name, "_") && !isPartition:
		case entry.IsDir() && isPartition:
			inner := maps.Clone(keys)
			inner[unescapePartition(key)] = unescapePartition(value)
			more, err := listParts(path, inner)
			if err != nil {
				return nil, err
			}
			parts = append(parts, more...)
		case entry.IsDir(), isPartition && entry.Type()&os.ModeSymlink != 0:
			return nil, errNotParts
		case strings.EqualFold(filepath.Ext(name), ".parquet"):
			parts = append(parts, parquetPart{path: path, keys: keys})
		}
	}
	return parts, nil
}

func unescapePartition(text string) string {
	if text == "__HIVE_DEFAULT_PARTITION__" { // stands for null
		return ""
	}
	unescaped, err := url.PathUnescape(text)
	if err != nil {
		unescaped = text
	}
	return strings.ToValidUTF8(unescaped, "\ufffd")
}

// compareNumbered puts part.2 before part.10.
func compareNumbered(a, b string) int {
	same := 0
	for same < min(len(a), len(b)) && a[same] == b[same] {
		same++
	}
	digits := func(name string) int { return len(name[same:]) - len(strings.TrimLeft(name[same:], "0123456789")) }
	return cmp.Or(cmp.Compare(digits(a), digits(b)), strings.Compare(a, b))
}
