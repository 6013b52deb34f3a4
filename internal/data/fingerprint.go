package data

import (
	"fmt"
	"hash/crc32"
)

// Fingerprint tells the split's rows from others, wherever they were read. It shows accidents, not forgeries.
func (s *Split) Fingerprint() string {
	var sum uint32
	for _, c := range []*column{s.x, s.y} {
		if c != nil {
			sum = crc32.Update(sum, crc32.MakeTable(crc32.Castagnoli), c.stored.Data)
		}
	}
	return fmt.Sprintf("%d rows of %v with checksum %08x", s.Rows(), s.X(), sum)
}
