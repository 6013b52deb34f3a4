package data

// A row is held out if a hash of its content falls within the share that validation_split names. So it stays on its side
// whatever the seed, the order and the other rows are, and its copies stay with it: a model that is trained further on
// a longer file is never tested on what it has seen. The hash is part of the encoding's format, and must not change.

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/job"
)

// HeldOut says how a run chose the rows of validation_split.
type HeldOut struct {
	Share float64 `json:"share"`
	// Columns are those that are hashed, in that order.
	Columns []string `json:"columns"`
	// Order is that in which the table's columns within x are hashed, or nil for their own.
	Order []int `json:"order,omitempty"`
	// Seed is set if it chose the rows instead, as it did for the model of version 1 that the run started from.
	Seed *int64 `json:"seed,omitempty"`
}

// isValid takes the names of the encoding's columns.
func (h *HeldOut) isValid(names map[string]bool) bool {
	for i, input := range slices.Sorted(slices.Values(h.Order)) {
		if input != i {
			return false
		}
	}
	isUnknown := func(name string) bool { return !names[name] }
	return h.Share > 0 && h.Share < 1 && len(h.Columns) > 0 && !slices.ContainsFunc(h.Columns, isUnknown)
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

// fitHeldOut chooses the rule of a new run, so that the model that it starts from has not seen the rows. A text has no rows yet.
func (e *Encoding) fitHeldOut(rows *rowSet, r request) {
	if r.config.ValidationSplit == 0 {
		return
	}
	h := HeldOut{Share: r.config.ValidationSplit, Columns: slices.Sorted(slices.Values(namesOf(e.inputs())))}
	x := e.Column(job.DefaultInput)
	if x != nil && x.Fields != nil {
		h.Order = table.ByName(x.Fields)
	}
	if rows != nil && e.isPlainRegression(rows, r) {
		h.Columns = append(h.Columns, job.DefaultTarget)
	}
	old := r.Inherited.heldOut()
	h.Seed = old.Seed
	if len(old.Columns) > 0 && !slices.ContainsFunc(old.Columns, func(name string) bool { return e.Column(name) == nil }) {
		h.Columns = old.Columns
		if r.Inherited.input(job.DefaultInput) != nil {
			h.Order = old.Order
		}
	}
	if old.Share > 0 && old.Share < h.Share {
		h.Share = old.Share
		r.inform("%v: holding out only %v, since the model of train.init may have been trained on the other rows", r.config.Train, h.Share)
	}
	e.HeldOut = &h
}

// isPlainRegression reports whether the job only predicts quantities y from x. Those that differ for the same x are separate
// observations. With more columns, a copy of a row's inputs on the other side could give away another target.
func (e *Encoding) isPlainRegression(rows *rowSet, r request) bool {
	for _, c := range e.Columns {
		if c.Input != (c.Name == job.DefaultInput) || c.Target != (c.Name == job.DefaultTarget) {
			return false
		}
	}
	y := r.need(job.DefaultTarget)
	return y.Target && !y.Integer && !y.Unit && rows.arrays[y.Name].Texts == nil
}

// division lists the rows to train on and those that are held out, each in order. Both are nil if none is.
type division struct {
	kept, held []int
}

// divide takes rows as their source has them.
func (e *Encoding) divide(ctx context.Context, rows *rowSet, r request) (division, error) {
	h := e.heldOut(r)
	switch {
	case h.Share == 0:
		return division{}, nil
	case h.Seed != nil:
		return divideBySeed(rows.count(), h.Share, *h.Seed)
	}
	contents, err := e.newRowContents(rows, h)
	if err != nil {
		return division{}, err
	}
	places, err := contents.places(ctx)
	if err != nil {
		return division{}, err
	}
	// The row of each class that is furthest from being held out never is.
	last := map[class]float64{{label: -1}: slices.Max(places)}
	var recent [64]struct { // spares most rows the map
		class class
		last  float64
	}
	err = contents.eachClass(func(row int, c class) {
		known := &recent[graph.Mix(uint64(c.value)+uint64(c.label))%uint64(len(recent))]
		if known.class != c || places[row] >= known.last {
			known.class, known.last = c, max(last[c], places[row])
			last[c] = known.last
		}
	})
	if err != nil {
		return division{}, err
	}
	return divideByPlace(places, slices.Sorted(maps.Values(last)), h.Share)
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
func (c *rowContents) places(ctx context.Context) ([]float64, error) {
	const fewestFrequent, frequentShare = 5, 0.02
	digests, err := c.digests(ctx)
	if err != nil {
		return nil, err
	}
	rows := len(digests)
	// Sorting a digest above its row brings copies together, in the order of their rows.
	order := make([]uint64, rows)
	for row, digest := range digests {
		order[row] = uint64(digest)<<32 | uint64(row)
	}
	order = radixSort(order)
	repeatsByChance := sync.OnceValue(c.repeatsByChance)
	places := make([]float64, rows)
	for row, digest := range digests {
		places[row] = unitInterval(graph.Mix(uint64(digest)))
	}
	for len(order) > 0 {
		digest, count := order[0]>>32, 1
		for count < len(order) && order[count]>>32 == digest {
			count++
		}
		isFrequent := 2*count > rows || (count >= fewestFrequent && float64(count) > frequentShare*float64(rows))
		if count > 1 && (isFrequent || repeatsByChance()) {
			c.spread(places, order[:count])
		}
		order = order[count:]
	}
	return places, nil
}

// spread gives equal rows places of their own. Each of copies is their digest above a row.
func (c *rowContents) spread(places []float64, copies []uint64) {
	const goldenRatio = 0x9e3779b97f4a7c15 // its multiples are evenly spread, however many there are
	earlier := map[float64]uint64{}
	for _, entry := range copies {
		row := int(uint32(entry))
		label := c.soleClass(row)
		places[row] = unitInterval(graph.Mix(entry>>32) + earlier[label]*goldenRatio)
		earlier[label]++
	}
}

// unitInterval turns 64 random bits into a number from 0 to 1.
func unitInterval(bits uint64) float64 { return float64(bits>>11) / (1 << 53) }

// divideByPlace holds out at least the first row that is not needed, however small the source is. needed is sorted.
func divideByPlace(places, needed []float64, share float64) (division, error) {
	isNeeded := func(place float64) bool {
		if place < needed[0] {
			return false
		}
		_, found := slices.BinarySearch(needed, place)
		return found
	}
	first, below := math.Inf(1), 0
	for _, place := range places {
		if place < first && !isNeeded(place) {
			first = place
		}
		if place < share {
			below++
		}
	}
	d := division{kept: make([]int, 0, len(places)), held: make([]int, 0, below)}
	for row, place := range places {
		if (place < share || place == first) && !isNeeded(place) {
			d.held = append(d.held, row)
		} else {
			d.kept = append(d.kept, row)
		}
	}
	if len(d.held) == 0 {
		return d, errors.New("validation_split: no row can be held out, as training needs a row of each class; give more rows, or set it to 0")
	}
	return d, nil
}
