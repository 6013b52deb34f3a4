package data

// A row is held out if a hash of its content falls within the share that validation_split names. So it stays on its side
// whatever the seed, the order and the other rows are, and its copies stay with it: a model that is trained further on
// a longer file is never tested on what it has seen. The hash is part of the encoding's format, and must not change.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/graph"
)

// HeldOut says how a run chose the rows of validation_split.
type HeldOut struct {
	Share float64 `json:"share"`
	// Order is that in which the inputs are hashed, or nil for their own.
	Order []int `json:"order,omitempty"`
	// ByLabels says that the labels are hashed too. Quantities that differ for the same inputs are separate observations.
	ByLabels bool `json:"by_labels,omitempty"`
	// Seed is set if it chose the rows instead, as it did for the model of version 1 that the run started from.
	Seed *int64 `json:"seed,omitempty"`
}

func (h *HeldOut) isValid() bool {
	for i, input := range slices.Sorted(slices.Values(h.Order)) {
		if input != i {
			return false
		}
	}
	return h.Share > 0 && h.Share < 1
}

// heldOut returns the run's rule, whose Share is 0 if it holds nothing out.
func (e *Encoding) heldOut(r request) HeldOut {
	switch {
	case e.HeldOut != nil:
		return *e.HeldOut
	case e.BeganWithVersion1():
		return HeldOut{Share: r.config.ValidationSplit, Seed: &r.Seed}
	}
	return HeldOut{}
}

// fitHeldOut chooses the rule of a new run, so that the model that it starts from has not seen the rows.
func (e *Encoding) fitHeldOut(a *arrays, r request) {
	if r.config.ValidationSplit == 0 {
		return
	}
	h := HeldOut{Share: r.config.ValidationSplit, ByLabels: !r.Format.IntegerLabels && !r.Format.UnitLabels}
	if e.Table != nil {
		h.Order = e.Table.InputsByName()
		h.ByLabels = h.ByLabels && e.Table.Labels[0].Kind == table.Number
	}
	h.ByLabels = h.ByLabels && a.classes == nil
	old := r.Inherited.heldOut()
	if old.Share > 0 {
		h.ByLabels, h.Seed = old.ByLabels, old.Seed
		if r.Inherited.inputs != nil {
			h.Order = old.Order
		}
	}
	if old.Share > 0 && old.Share < h.Share {
		h.Share = old.Share
		r.inform("%v: holding out only %v, since the model of train.init may have been trained on the other rows", r.config.Train, h.Share)
	}
	e.HeldOut = &h
}

// division lists the rows to train on and those that are held out, each in order. Both are nil if none is.
type division struct {
	kept, held []int
}

// divide takes rows as their source has them.
func (e *Encoding) divide(ctx context.Context, a *arrays, r request) (division, error) {
	h := e.heldOut(r)
	switch {
	case h.Share == 0:
		return division{}, nil
	case h.Seed != nil && a.table != nil:
		return divideBySeed(a.table.Rows(), h.Share, *h.Seed)
	case h.Seed != nil:
		return divideBySeed(a.x.Shape[0], h.Share, *h.Seed)
	}
	rows, err := e.newRowContents(a, r.Format)
	if err != nil {
		return division{}, err
	}
	places, err := rows.places(ctx, h)
	if err != nil {
		return division{}, err
	}
	// The row of each class that is furthest from being held out never is.
	last := map[class]float64{{label: -1}: slices.Max(places)}
	err = rows.eachClass(func(row int, c class) { last[c] = max(last[c], places[row]) })
	if err != nil {
		return division{}, err
	}
	needed := map[float64]bool{}
	for _, place := range last {
		needed[place] = true
	}
	return divideByPlace(places, needed, h.Share)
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

// places gives each row a number from 0 to 1. Copies share one, unless they are no copies but a case that
// keeps occurring, which training must not lack. Those are spread evenly, class by class.
func (c *rowContents) places(ctx context.Context, h HeldOut) ([]float64, error) {
	const fewestFrequent, frequentShare = 5, 0.02
	digests, err := c.digests(ctx, h)
	if err != nil {
		return nil, err
	}
	rows := len(digests)
	order := make([]int32, rows)
	for row := range order {
		order[row] = int32(row)
	}
	slices.SortFunc(order, func(a, b int32) int { return cmp.Or(cmp.Compare(digests[a], digests[b]), cmp.Compare(a, b)) })
	repeatsByChance := sync.OnceValue(c.repeatsByChance)
	places := make([]float64, rows)
	for len(order) > 0 {
		digest, count := digests[order[0]], 1
		for count < len(order) && digests[order[count]] == digest {
			count++
		}
		isFrequent := 2*count > rows || (count >= fewestFrequent && float64(count) > frequentShare*float64(rows))
		isSpread := count > 1 && (isFrequent || repeatsByChance())
		copies := map[float64]uint64{}
		for _, row := range order[:count] {
			place := graph.Mix(uint64(digest))
			if isSpread {
				const goldenRatio = 0x9e3779b97f4a7c15 // its multiples are evenly spread, however many there are
				label := c.soleClass(int(row))
				place += copies[label] * goldenRatio
				copies[label]++
			}
			places[row] = float64(place>>11) / (1 << 53)
		}
		order = order[count:]
	}
	return places, nil
}

// divideByPlace holds out at least the first row that is not needed, however small the source is.
func divideByPlace(places []float64, needed map[float64]bool, share float64) (division, error) {
	first := math.Inf(1)
	for _, place := range places {
		if !needed[place] {
			first = min(first, place)
		}
	}
	var d division
	for row, place := range places {
		if !needed[place] && (place < share || place == first) {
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
