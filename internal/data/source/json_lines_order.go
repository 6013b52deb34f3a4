package source

// A writer that leaves out null values still keeps its keys in one order, though no line may have them all. That order is
// found by a topological sort of the keys that were seen side by side. Without it, a key that the first lines lack would
// come last, where it would be taken for the label.

import "slices"

// keyOrder has for each column those whose keys came right before its own.
type keyOrder struct {
	before map[int][]int
	seen   map[[2]int]bool
}

// mostKeyPairs bounds the memory that lines in ever new orders can take.
const mostKeyPairs = 1 << 16

func (k *keyOrder) add(previous, column int) {
	if k.seen == nil {
		k.before, k.seen = map[int][]int{}, map[[2]int]bool{}
	}
	pair := [2]int{previous, column}
	if len(k.seen) < mostKeyPairs && !k.seen[pair] {
		k.seen[pair] = true
		k.before[column] = append(k.before[column], previous)
	}
}

// sorted returns the columns in an order that fits all lines. If there is none, they stay as they turned up.
func (k *keyOrder) sorted(columns int) (order []int) {
	isStarted, isPlaced := make([]bool, columns), make([]bool, columns)
	hasCycle := false
	var place func(column int)
	place = func(column int) {
		if isStarted[column] {
			hasCycle = hasCycle || !isPlaced[column]
			return
		}
		isStarted[column] = true
		for _, earlier := range k.before[column] {
			place(earlier)
		}
		isPlaced[column] = true
		order = append(order, column)
	}
	for column := range columns {
		place(column)
	}
	if hasCycle {
		slices.Sort(order)
	}
	return order
}
