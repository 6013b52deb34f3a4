package data

// A row is held out if a hash of its inputs falls within the share that validation_split names. So it stays on its side
// whatever the seed, the order and the other rows are, and its copies stay with it: a model that is trained further on
// a longer file is never tested on what it has seen. The hash is part of the encoding's format, and must not change.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// division lists the rows to train on and those that validation_split holds out, each in order. Both are nil without one.
type division struct {
	kept, held []int
}

// divide takes rows as their source has them.
func (e *Encoding) divide(ctx context.Context, a *arrays, r request) (division, error) {
	share := r.config.ValidationSplit
	switch {
	case share == 0:
		return division{}, nil
	case e.beganWithVersion1() && a.table != nil:
		return divideBySeed(a.table.Rows(), share, r.Seed)
	case e.beganWithVersion1():
		return divideBySeed(a.x.Shape[0], share, r.Seed)
	}
	digests, labels, err := e.digestRows(ctx, a)
	if err != nil {
		return division{}, err
	}
	return divideByContent(digests, classesOf(labels, r.Format), share)
}

func divideBySeed(rows int, share float64, seed int64) (division, error) {
	count := max(int(float64(rows)*share+0.5), 1)
	if count >= rows {
		return division{}, fmt.Errorf("validation_split: %v leaves none of the %d rows to train on; lower it", share, rows)
	}
	order := make([]int, rows)
	Plan{Shuffle: true, Seed: seed}.arrange(order, -1) // no epoch has this order
	slices.Sort(order[:count])
	slices.Sort(order[count:])
	return division{kept: order[count:], held: order[:count]}, nil
}

// digestRows returns a checksum of each row's inputs, and the labels. It takes numbers as float32, whatever their stored type.
func (e *Encoding) digestRows(ctx context.Context, a *arrays) (digests []uint32, labels *arrays, err error) {
	if a.table != nil {
		labels = &arrays{}
		if labels.y, labels.classes, err = e.Table.ReadLabels(a.table); err != nil {
			return nil, nil, err
		}
		digests, err = e.Table.Digests(a.table)
		return digests, labels, err
	}
	s := &Split{x: newColumn(a.x, false, 1)}
	s.x.file = a.xFile
	if err := s.x.check("x", "the model"); err != nil {
		return nil, nil, err
	}
	values := tensor.New(tensor.Float32, s.x.row.Shape)
	digests = make([]uint32, 0, s.Rows())
	err = s.x.eachStored(s.sourceRows, func(stored []byte) error {
		s.x.convertRow(values.Data, stored, nil)
		digests = append(digests, crc32.Checksum(values.Data, castagnoli))
		return ctx.Err()
	})
	return digests, a, err
}

// class is a value of one of a row's labels.
type class struct {
	label int
	value float64
}

// rowClasses lists the classes of a row.
type rowClasses func(row int) []class

// classesOf finds none among quantities, nor in labels with positions, such as masks and tokens.
func classesOf(a *arrays, format Format) rowClasses {
	row := a.y.Shape[1:]
	width := row.Size()
	switch {
	case a.y.Data == nil || (len(row) > 1 && width > 1):
		width = 0
	case width == 1 && (a.classes != nil || format.IntegerLabels):
	case distinct(a.y, 3) == nil: // two classes, and a label that is ignored
		width = 0
	}
	classes := make([]class, width)
	return func(row int) []class {
		for label := range classes {
			classes[label] = class{label: label, value: a.y.At(row*width + label)}
		}
		return classes
	}
}

// places gives each row a number from 0 to 1. Copies share one, unless they are so many that
// they stand for a frequent case, which training must not lack. Those are spread evenly, class by class.
func places(digests []uint32, classesOf rowClasses) []float64 {
	const fewestFrequent, frequentShare = 5, 0.02
	rows := len(digests)
	order := make([]int32, rows)
	for row := range order {
		order[row] = int32(row)
	}
	slices.SortFunc(order, func(a, b int32) int { return cmp.Or(cmp.Compare(digests[a], digests[b]), cmp.Compare(a, b)) })
	result := make([]float64, rows)
	for len(order) > 0 {
		digest, count := digests[order[0]], 1
		for count < len(order) && digests[order[count]] == digest {
			count++
		}
		isFrequent := 2*count > rows || (count >= fewestFrequent && float64(count) > frequentShare*float64(rows))
		copies := map[class]uint64{}
		for _, row := range order[:count] {
			place := graph.Mix(uint64(digest))
			if isFrequent {
				var first class
				if classes := classesOf(int(row)); len(classes) > 0 {
					first = classes[0]
				}
				const goldenRatio = 0x9e3779b97f4a7c15 // its multiples are evenly spread, however many there are
				place += copies[first] * goldenRatio
				copies[first]++
			}
			result[row] = float64(place>>11) / (1 << 53)
		}
		order = order[count:]
	}
	return result
}

func divideByContent(digests []uint32, classesOf rowClasses, share float64) (division, error) {
	place := places(digests, classesOf)
	// The row of each class that is furthest from being held out is never held out.
	last := map[class]float64{{label: -1}: slices.Max(place)}
	for row := range place {
		for _, c := range classesOf(row) {
			last[c] = max(last[c], place[row])
		}
	}
	needed := map[float64]bool{}
	for _, p := range last {
		needed[p] = true
	}
	// A small source holds out at least its first row that can be spared.
	first := math.Inf(1)
	for _, p := range place {
		if !needed[p] {
			first = min(first, p)
		}
	}
	var d division
	for row, p := range place {
		if !needed[p] && (p < share || p == first) {
			d.held = append(d.held, row)
		} else {
			d.kept = append(d.kept, row)
		}
	}
	if d.held == nil {
		return d, errors.New("validation_split: no row can be held out, as training needs a row of each class; give more rows, or set it to 0")
	}
	return d, nil
}
