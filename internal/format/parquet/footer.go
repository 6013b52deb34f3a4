package parquet

import (
	"encoding/binary"
	"errors"
	"io"
	"math"
	"strings"

	"github.com/parquet-go/parquet-go/format"

	"github.com/trainhost/trainhost/internal/files"
)

// footer is the part of format.FileMetaData that reading needs. It takes a tenth of the memory.
type footer struct {
	Schema     []format.SchemaElement     `thrift:"2,required"`
	NumRows    int64                      `thrift:"3,required"`
	RowGroups  []rowGroup                 `thrift:"4,required"`
	Values     []keyValue                 `thrift:"5,optional"`
	CreatedBy  string                     `thrift:"6,optional"`
	Encryption format.EncryptionAlgorithm `thrift:"8,optional"`
}

type rowGroup struct {
	Chunks  []columnChunk `thrift:"1,required"`
	NumRows int64         `thrift:"3,required"`
}

type columnChunk struct {
	FilePath string `thrift:"1,optional"`
	Pages    pages  `thrift:"3,optional"`
}

// pages says where the pages of one column of a row group are, and how they are packed.
type pages struct {
	Codec            format.CompressionCodec `thrift:"4,required"`
	Values           int64                   `thrift:"5,optional"`
	Bytes            int64                   `thrift:"7,required"`
	DataOffset       int64                   `thrift:"9,required"`
	DictionaryOffset int64                   `thrift:"11,optional"`
}

type keyValue struct {
	Key   string `thrift:"1,required"`
	Value string `thrift:"2,optional"`
}

func (p pages) start() int64 {
	if p.DictionaryOffset > 0 && p.DictionaryOffset < p.DataOffset {
		return p.DictionaryOffset
	}
	return p.DataOffset
}

// readFooter also returns the memory that the footer takes.
func readFooter(source io.ReaderAt, size int64, admit Admit) (*footer, int64, error) {
	if err := checkStart(source, size); err != nil {
		return nil, 0, err
	}
	var trailer [8]byte // the footer's length, and magic
	room := size - int64(len(magic)+len(trailer))
	if room < 0 {
		return nil, 0, files.ErrCutShort
	}
	if _, err := source.ReadAt(trailer[:], size-int64(len(trailer))); err != nil {
		return nil, 0, err
	}
	if string(trailer[4:]) != magic {
		return nil, 0, files.ErrCutShort
	}
	length := int64(binary.LittleEndian.Uint32(trailer[:]))
	if length > room {
		return nil, 0, damaged("its footer claims %d bytes, and the file has %d", length, size)
	}
	decoder := newDecoder(io.NewSectionReader(source, size-int64(len(trailer))-length, length), admit)
	meta := &footer{}
	if err := decoder.decode(meta, "its footer"); err != nil {
		return nil, 0, err
	}
	if meta.Encryption.Value != nil {
		return nil, 0, errEncrypted
	}
	return meta, decoder.allocated, nil
}

func checkStart(source io.ReaderAt, size int64) error {
	head := make([]byte, min(size, 64))
	if _, err := io.ReadFull(io.NewSectionReader(source, 0, size), head); err != nil {
		return err
	}
	switch {
	case strings.HasPrefix(string(head), magic):
		return nil
	case strings.HasPrefix(string(head), "PARE"):
		return errEncrypted
	case strings.HasPrefix(string(head), "\x1f\x8b"):
		return errors.New("this file is gzipped as a whole; unpack it")
	}
	if err := files.Diagnose(head); err != nil {
		return err
	}
	return errors.New("this is not a Parquet file; give it the ending of its own format, such as .csv")
}

// check refuses a footer whose row groups do not agree with it or with the file.
func (meta *footer) check(leaves int, size int64) error {
	var rows, bytes int64
	for _, group := range meta.RowGroups {
		if group.NumRows < 0 || group.NumRows > math.MaxInt64-rows {
			return damaged("a row group claims %d rows", group.NumRows)
		}
		rows += group.NumRows
		if group.NumRows == 0 {
			continue
		}
		if len(group.Chunks) != leaves {
			return damaged("a row group has %d columns, and the schema has %d", len(group.Chunks), leaves)
		}
		for _, chunk := range group.Chunks {
			if chunk.FilePath != "" {
				return errors.New("this file only lists other files; give their folder")
			}
			// With the sum, columns cannot share their pages to make more of them.
			p := chunk.Pages
			if p.start() < int64(len(magic)) || p.Bytes <= 0 || p.Bytes > size-p.start() || p.Bytes > size-bytes {
				return damaged("its footer places a column outside the file")
			}
			bytes += p.Bytes
		}
	}
	if rows != meta.NumRows {
		return damaged("its footer claims %d rows, and its row groups %d", meta.NumRows, rows)
	}
	return nil
}

// value returns what the file's writer stored under a key, or nothing.
func (meta *footer) value(key string) string {
	for _, pair := range meta.Values {
		if pair.Key == key {
			return pair.Value
		}
	}
	return ""
}
