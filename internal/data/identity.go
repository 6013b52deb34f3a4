package data

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/job"
)

// Of more bytes than this, Identity takes evenly spaced rows, so that it does not delay a run.
const (
	mostIdentityBytes = 64 << 20
	mostIdentityRows  = 1 << 14
)

// Identity tells whether two runs were scored on the same rows. Unlike Split.Fingerprint, it covers only the rows that
// belong to the split, and not the rest of their source. It shows accidents, not forgeries.
type Identity struct {
	Rows int `json:"rows"`
	// Checksum is of all columns. It does not depend on the order of the rows, unless they were sampled.
	Checksum string `json:"checksum"`
	// Targets has a checksum of each target's rows in their order, which holds however the inputs are prepared.
	Targets map[string]string `json:"targets,omitempty"`
}

// Identity reads the split's rows as they are stored. If ranks divide them, the first call is a collective,
// and later ones repeat its result.
func (s *Split) Identity() (Identity, error) {
	if s.identity != nil {
		return *s.identity, nil
	}
	id, err := s.takeIdentity()
	if err == nil && s.ranks() != nil {
		s.identity = &id
	}
	return id, err
}

func (s *Split) takeIdentity() (Identity, error) {
	if s.tokens != nil {
		return s.tokens.identity()
	}
	id := Identity{Rows: s.Rows(), Targets: map[string]string{}}
	stride := s.identityStride(s.columns...)
	rowSums := make([]uint32, ceilingOf(id.Rows, stride))
	for _, c := range s.columns {
		err := s.eachStoredRow(c, stride, func(i int, row []byte) { rowSums[i] = crc32.Update(rowSums[i], castagnoli, row) })
		if err == nil && c.entry.Target {
			id.Targets[c.entry.Name], err = s.checksumOf(c)
		}
		if err != nil {
			return Identity{}, err
		}
	}
	var sum uint64
	for _, rowSum := range rowSums {
		sum += graph.Mix(uint64(rowSum))
	}
	id.Checksum = fmt.Sprintf("%016x", sum)
	return id, nil
}

func (s *Split) checksumOf(c *splitColumn) (string, error) {
	var sum uint32
	err := s.eachStoredRow(c, s.identityStride(c), func(_ int, row []byte) { sum = crc32.Update(sum, castagnoli, row) })
	return fmt.Sprintf("%08x", sum), err
}

func ceilingOf(dividend, divisor int) int { return (dividend + divisor - 1) / divisor }

// identityStride depends only on the rows, so that they give the same checksum in memory and on disk.
func (s *Split) identityStride(columns ...*splitColumn) int {
	bytes := 0
	for _, c := range columns {
		bytes += s.Rows() * c.width * c.stored.DType.Size()
	}
	if bytes <= mostIdentityBytes {
		return 1
	}
	return max(ceilingOf(bytes, mostIdentityBytes), ceilingOf(s.Rows(), mostIdentityRows))
}

// eachStoredRow visits every stride-th row of the split, and counts those from 0.
func (s *Split) eachStoredRow(c *splitColumn, stride int, visit func(i int, row []byte)) (err error) {
	size := c.stored.DType.Size()
	var reader safetensors.RowReader
	var row []byte
	if c.file != nil {
		if reader, err = c.file.Open(); err != nil {
			return err
		}
		defer reader.Close()
		row = make([]byte, c.width*size)
	}
	divided := c.divided.NewReader()
	for i := range ceilingOf(s.Rows(), stride) {
		switch at := s.sourceRow(i * stride); {
		case c.file != nil:
			err = reader.Read(row, at)
		case c.divided != nil:
			row, err = divided.Bytes(at*c.step*size, c.width*size)
		default:
			row = c.stored.Data[at*c.step*size:][:c.width*size]
		}
		if err != nil {
			return err
		}
		visit(i, row)
	}
	return nil
}

// identity has a target only for classes, since a causal model's changes with its tokenizer as its input does.
func (t *tokenRows) identity() (Identity, error) {
	var sum uint64
	var classSum uint32
	var encoded []byte
	err := t.eachRow(func(row tokenRow) {
		encoded = row.appendTo(encoded[:0])
		sum += graph.Mix(uint64(crc32.Checksum(encoded, castagnoli)))
		classSum = crc32.Update(classSum, castagnoli, binary.AppendVarint(encoded[:0], int64(row.class)))
	})
	id := Identity{Rows: len(t.rows), Checksum: fmt.Sprintf("%016x", sum)}
	if !t.isCausal {
		id.Targets = map[string]string{job.DefaultTarget: fmt.Sprintf("%08x", classSum)}
	}
	return id, err
}
