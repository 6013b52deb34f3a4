package data

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"

	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/job"
)

// Origin is a checksum of the split's source, which is from, and of the places of its rows there. Unlike an Identity,
// it does not depend on how the rows were prepared. It is empty if the source cannot be read again, as a pipe cannot.
func (s *Split) Origin(from job.Source) string {
	sum := crc32.New(castagnoli)
	if err := describeSource(sum, from); err != nil {
		return ""
	}
	var place []byte
	for _, row := range s.index {
		place = binary.AppendVarint(place[:0], int64(row))
		sum.Write(place)
	}
	return fmt.Sprintf("%08x", sum.Sum32())
}

// describeSource writes a source's name, or a file's size and start, or the names and sizes of a folder's first files.
func describeSource(w io.Writer, from job.Source) error {
	if from.Name != "" {
		_, err := io.WriteString(w, from.Name)
		return err
	}
	info, err := os.Stat(from.Path)
	if err != nil {
		return err
	}
	if info.IsDir() {
		return describeFolder(w, os.DirFS(from.Path))
	}
	file, err := files.OpenRegular(from.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	fmt.Fprintln(w, info.Size())
	_, err = io.Copy(w, io.LimitReader(file, mostIdentityBytes))
	return err
}

func describeFolder(w io.Writer, folder fs.FS) error {
	count := 0
	return fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if count++; count > mostIdentityRows {
			return fs.SkipAll
		}
		info, err := entry.Info()
		if err == nil {
			fmt.Fprintln(w, name, info.Size())
		}
		return err
	})
}
