package data

// Each length of a batch needs a program of its own, so batches are padded to a few lengths: the buckets. They are chosen for
// a split's own batches, to make the padding and the compiling cost least together.
//
// A shuffled epoch sorts the shuffled rows by bucket, cuts that order into batches, and shuffles the batches. Short batches
// come last as ever, and take their rows from the middle of the order. So the rows of a batch change with the epoch, but the
// sizes and buckets of the batches do not, and no program is compiled that an epoch will not run.

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

const (
	// mostBuckets lets three splits, with their short batches, stay within the 32 programs that a model keeps.
	mostBuckets = 8
	// bucketCost is about the number of tokens that a CPU trains on while it could compile a program.
	bucketCost = 256
	// Buckets are multiples of bucketStep, or of more for long rows, which leaves at most mostCandidates to choose from.
	bucketStep, mostCandidates = 8, 256
)

// batchShape is the rows of a batch, and the tokens in each.
type batchShape struct{ rows, time int }

// tokenLayout is how a plan cuts a split of tokens into batches.
type tokenLayout struct {
	split *tokenRows
	plan  Plan
	// buckets are in ascending order.
	buckets []int
	// shapes are those of the batches, with the most rows first, and among equals the longest.
	shapes []batchShape
}

func (t *tokenRows) layout(plan Plan) *tokenLayout {
	l := &tokenLayout{split: t, plan: plan}
	order := make([]int, len(t.rows))
	Plan{}.arrange(order, 0)
	if plan.Shuffle {
		slices.SortFunc(order, func(a, b int) int { return cmp.Compare(t.time(a), t.time(b)) })
	}
	batches := l.cut(order)
	if plan.Shuffle && plan.DropRemainder && len(batches) > 0 {
		// Any rows may be dropped, and so the longest may be kept.
		batches = l.cut(order[len(order)%plan.BatchSize:])
	}
	rowsByTime := map[int]int{}
	for _, rows := range batches {
		rowsByTime[t.longest(rows)] += len(rows)
	}
	l.buckets = chooseBuckets(rowsByTime, t.maxLength)
	for _, rows := range batches {
		l.shapes = append(l.shapes, l.shapeOf(rows))
	}
	slices.SortFunc(l.shapes, func(a, b batchShape) int { return cmp.Or(b.rows-a.rows, b.time-a.time) })
	l.shapes = slices.Clone(slices.Compact(l.shapes))
	return l
}

// chooseBuckets takes how many rows are in batches of each length. No bucket is longer than maxLength.
func chooseBuckets(rowsByTime map[int]int, maxLength int) (buckets []int) {
	if len(rowsByTime) == 0 {
		return nil
	}
	step := bucketStep
	for longest := slices.Max(slices.Collect(maps.Keys(rowsByTime))); longest > step*mostCandidates; {
		step *= 2
	}
	rowsByCandidate := map[int]int{}
	for time, rows := range rowsByTime {
		rowsByCandidate[min((time+step-1)/step*step, maxLength)] += rows
	}
	candidates := slices.Sorted(maps.Keys(rowsByCandidate))
	// best[k][n] is the cheapest way to cover the first n candidates with at most k buckets, whose last starts at from.
	type way struct {
		cost int64
		from int
	}
	best := make([][]way, mostBuckets+1)
	for k := range best {
		best[k] = make([]way, len(candidates)+1)
		for n := 1; n <= len(candidates); n++ {
			best[k][n].cost = math.MaxInt64 / 2
			rows := 0
			for from := n - 1; from >= 0 && k > 0; from-- {
				rows += rowsByCandidate[candidates[from]]
				cost := best[k-1][from].cost + bucketCost + int64(rows)*int64(candidates[n-1])
				if cost < best[k][n].cost {
					best[k][n] = way{cost: cost, from: from}
				}
			}
		}
	}
	for k, n := mostBuckets, len(candidates); n > 0; k-- {
		buckets = append(buckets, candidates[n-1])
		n = best[k][n].from
	}
	slices.Reverse(buckets)
	return buckets
}

// bucketOf returns the place of the shortest bucket that has room for that many tokens.
func (l *tokenLayout) bucketOf(time int) int {
	at, _ := slices.BinarySearch(l.buckets, time)
	return at
}

func (l *tokenLayout) shapeOf(rows []int) batchShape {
	return batchShape{rows: len(rows), time: l.buckets[l.bucketOf(l.split.longest(rows))]}
}

// cut returns the batches of an order of rows, the short ones last.
func (l *tokenLayout) cut(order []int) (batches [][]int) {
	count, size := l.plan.Batches(len(order)), l.plan.BatchSize
	if l.plan.Shuffle && count > 0 {
		full := l.fullBatches(len(order))
		middle, shortRows := full/2*size, len(order)-full*size
		order = slices.Concat(order[:middle], order[middle+shortRows:], order[middle:middle+shortRows])
	}
	for batch := range count {
		begin, end := l.plan.bounds(len(order), batch)
		batches = append(batches, order[begin:end])
	}
	return batches
}

// fullBatches returns how many batches have the plan's size.
func (l *tokenLayout) fullBatches(rows int) int {
	for full := l.plan.Batches(rows); full > 0; full-- {
		if begin, end := l.plan.bounds(rows, full-1); end-begin == l.plan.BatchSize {
			return full
		}
	}
	return 0
}

// epoch returns the rows of each batch. It depends on no earlier epoch.
func (l *tokenLayout) epoch(epoch int64) [][]int {
	order := make([]int, len(l.split.rows))
	l.plan.arrange(order, epoch)
	if !l.plan.Shuffle {
		return l.cut(order)
	}
	if l.plan.DropRemainder {
		order = order[:len(order)-len(order)%l.plan.BatchSize]
	}
	byBucket := make([][]int, len(l.buckets))
	for _, row := range order {
		bucket := l.bucketOf(l.split.time(row))
		byBucket[bucket] = append(byBucket[bucket], row)
	}
	sorted := l.cut(slices.Concat(byBucket...))
	turns := make([]int, l.fullBatches(len(order)))
	l.plan.arrange(turns, math.MinInt64+epoch) // no epoch has this order
	batches := slices.Clone(sorted)
	for i, turn := range turns {
		batches[i] = sorted[turn]
	}
	return batches
}
