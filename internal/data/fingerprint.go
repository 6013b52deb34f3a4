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
// If ranks divide the rows, the first call is a collective, and later ones repeat its result.
func (s *Split) Fingerprint() (string, error) {
	if s.fingerprint != "" {
		return s.fingerprint, nil
	}
	fingerprint, err := s.takeFingerprint()
	if err == nil && s.ranks() != nil {
		s.fingerprint = fingerprint
	}
	return fingerprint, err
}

func (s *Split) takeFingerprint() (string, error) {
	if s.tokens != nil {
		return s.tokens.fingerprint()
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
	readBytes := func(offset, length int) ([]byte, error) { return c.stored.Data[offset:][:length], nil }
	if c.divided != nil {
		readBytes = c.divided.NewReader().Bytes
	}
	overlap := c.step < c.width
	if overlap { // the text is then written once, and in full
		rows, rowBytes = c.stored.Type().Bytes(), 1
	}
	perBlock := max(fingerprintBlockBytes/rowBytes, 1)
	stride := perBlock
	if !overlap {
		stride = max(perBlock, rows/fingerprintBlocks)
	}
	read := func(first, count int) ([]byte, error) { return readBytes(first*rowBytes, count*rowBytes) }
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
	for first := 0; first < rows; first += stride {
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
