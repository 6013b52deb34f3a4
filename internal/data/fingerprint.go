package data

import (
	"fmt"
	"hash/crc32"
	"io"
)

// A column of more blocks than this is sampled, so that a huge file is not read for the sake of its fingerprint.
const (
	fingerprintBlocks     = 256
	fingerprintBlockBytes = 1 << 20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Fingerprint tells the split's rows from others, wherever they were read and whether or not they stay on disk.
// It shows accidents, not forgeries.
func (s *Split) Fingerprint() (string, error) {
	if s.tokens != nil {
		return s.tokens.fingerprint(), nil
	}
	sum := crc32.New(castagnoli)
	for _, c := range s.columns {
		if err := c.writeBlocks(sum); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("%d rows of %v with checksum %08x", s.Rows(), s.columns[0].row, sum.Sum32()), nil
}

// writeBlocks writes evenly spaced blocks of the stored rows.
func (c *splitColumn) writeBlocks(w io.Writer) error {
	rows, rowBytes := c.stored.Shape[0], c.width*c.stored.DType.Size()
	if c.file == nil && len(c.stored.Data) != rows*rowBytes { // rows that overlap
		_, err := w.Write(c.stored.Data)
		return err
	}
	perBlock := max(fingerprintBlockBytes/rowBytes, 1)
	read := func(first, count int) ([]byte, error) { return c.stored.Data[first*rowBytes:][:count*rowBytes], nil }
	if c.file != nil {
		reader, err := c.file.Open()
		if err != nil {
			return err
		}
		defer reader.Close()
		block := make([]byte, perBlock*rowBytes)
		read = func(first, count int) ([]byte, error) {
			return block[:count*rowBytes], reader.Read(block[:count*rowBytes], first)
		}
	}
	for first, stride := 0, max(perBlock, rows/fingerprintBlocks); first < rows; first += stride {
		block, err := read(first, min(perBlock, rows-first))
		if err == nil {
			_, err = w.Write(block)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
