package data

import (
	"context"
	"math"
	"runtime"
	"slices"
	"sync"

	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/tensor"
)

// quantity is a number among the stored elements of a table's row.
type quantity struct {
	element int
	fill    float64
	totals  *distances
}

// isTableOfNumbers reports whether measureTable can take the column.
func (c *splitColumn) isTableOfNumbers(layout channels) bool {
	isFloat := c.stored.DType == tensor.Float32 || c.stored.DType == tensor.Float64
	isOwn := c.entry.Input && c.entry.Fields != nil && c.width == len(table.Spans(c.entry.Fields))
	return isOwn && isFloat && !c.entry.isFromFiles() && layout == channels{count: c.row.Shape.Size(), inner: 1}
}

// measureTable gives the sums that whole rows would, for the channels that are quantities. It leaves the others at 0, and so
// spares the making of one-hot values, which can outnumber the stored ones a hundred times.
func (s *Split) measureTable(ctx context.Context, c *splitColumn, totals []distances) error {
	var quantities []quantity
	channel := 0
	for element, span := range table.Spans(c.entry.Fields) {
		if span.IsNumber() {
			quantities = append(quantities, quantity{element: element, fill: span.Fill, totals: &totals[channel]})
		}
		channel += span.Width()
	}
	if c.divided == nil {
		s.addQuantities(c, quantities)
		return nil
	}
	const blockBytes = 1 << 20
	var block []byte
	rows := 0
	return c.eachStored(s.sourceRows, func(stored []byte) error {
		block = append(block, stored...)
		rows++
		if len(block) >= blockBytes || rows == s.Rows() {
			whole := c.withRows(block)
			(&Split{columns: []*splitColumn{whole}}).addQuantities(whole, quantities)
			block = block[:0]
		}
		return ctx.Err()
	})
}

func (s *Split) addQuantities(c *splitColumn, quantities []quantity) {
	var workers sync.WaitGroup
	for share := range slices.Chunk(quantities, len(quantities)/runtime.GOMAXPROCS(0)+1) {
		workers.Go(func() {
			if c.isWide() {
				measureQuantities[float64](s, c, share)
			} else {
				measureQuantities[float32](s, c, share)
			}
		})
	}
	workers.Wait()
}

// measureQuantities takes a few rows at a time, which stay in the cache while each quantity is summed.
func measureQuantities[T float32 | float64](s *Split, c *splitColumn, quantities []quantity) {
	stored := tensor.View[T](c.stored.Data)
	var tile [128]int
	for first := 0; first < s.Rows(); first += len(tile) {
		starts := tile[:min(len(tile), s.Rows()-first)]
		for i := range starts {
			starts[i] = s.sourceRow(first+i) * c.width
		}
		for _, q := range quantities {
			addQuantity(q, stored[q.element:], starts, c.scale)
		}
	}
}

// addQuantity is distances.add for each of some rows, with the sums in registers.
func addQuantity[T float32 | float64](q quantity, stored []T, starts []int, scale float64) {
	valueAt := func(start int) float64 {
		value := float64(stored[start])
		if math.IsNaN(value) {
			value = q.fill
		}
		return float64(T(value * scale))
	}
	d := *q.totals
	if d.count == 0 {
		d.origin = valueAt(starts[0])
	}
	for _, start := range starts {
		distance := valueAt(start) - d.origin
		d.sum += distance
		d.squares += float64(distance * distance)
	}
	d.count += float64(len(starts))
	*q.totals = d
}
