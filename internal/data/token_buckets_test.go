package data

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/trainhost/trainhost/internal/tensor"
)

// splitOfLengths returns a classifier's rows, whose ids and class are their number from 1.
func splitOfLengths(lengths []int, maxLength int) *Split {
	rows := &tokenRows{hasTarget: true, maxLength: maxLength}
	for i, length := range lengths {
		rows.rows = append(rows.rows, tokenRow{ids: slices.Repeat([]int32{int32(i + 1)}, length), record: int32(i), class: int32(i + 1)})
	}
	return &Split{tokens: rows}
}

func TestBatchesOfTokensAreThoseThatThePlanAnnounces(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lengths := rapid.SliceOfN(rapid.IntRange(1, 300), 9, 80).Draw(t, "lengths")
		split := splitOfLengths(lengths, 300)
		plan := Plan{
			BatchSize: rapid.IntRange(1, 9).Draw(t, "size"), Shuffle: rapid.Bool().Draw(t, "shuffle"),
			DropRemainder: rapid.Bool().Draw(t, "drop"), EvenEnd: rapid.Bool().Draw(t, "even"), Seed: 3,
		}
		signatures, perEpoch := split.Signatures(plan), plan.Batches(len(lengths))
		if len(signatures) > mostBuckets+2 || signatures[0].Rows != plan.Sizes(len(lengths))[0] {
			t.Fatalf("the signatures are %v", signatures)
		}
		stream := split.Stream(plan, 0)
		defer stream.Close()
		for epoch := range 3 {
			var seen []int
			used := map[int]bool{}
			for i := range perEpoch {
				b, _ := stream.Next()
				at := slices.IndexFunc(signatures, func(s Signature) bool { return s.Fits(b) })
				begin, end := plan.bounds(len(lengths), i)
				if at < 0 || len(b.Rows) != end-begin {
					t.Fatalf("batch %d is %v, which is not among %v", i, b.Signature(), signatures)
				}
				used[at] = true
				seen = append(seen, b.Rows...)
				expectWholeRows(t, b, lengths, 0)
				if i == perEpoch/2 {
					expectSameOnResume(t, split, plan, int64(epoch*perEpoch+i), b, lengths)
				}
			}
			if !plan.Shuffle && !slices.IsSorted(seen) {
				t.Fatalf("the rows come as %v", seen)
			}
			if count := len(seen); len(slices.Compact(slices.Sorted(slices.Values(seen)))) != count {
				t.Fatalf("the rows %v repeat", seen)
			}
			if len(used) != len(signatures) && (!plan.Shuffle || !plan.DropRemainder) {
				t.Fatalf("the epoch used %v of %v", used, signatures)
			}
		}
	})
}

func expectWholeRows(t *rapid.T, b *Batch, lengths []int, first int) {
	x := b.Column("x")
	if b.First != first || x.Values.Shape[0] != len(b.Rows)-first {
		t.Fatalf("the columns have %d rows from %d on, of %d", x.Values.Shape[0], b.First, len(b.Rows))
	}
	for i, row := range b.Rows[first:] {
		time := x.Values.Shape[1]
		ids := slices.Concat(slices.Repeat([]int32{int32(row + 1)}, lengths[row]), make([]int32, time-lengths[row]))
		mask := slices.Concat(slices.Repeat([]byte{1}, lengths[row]), make([]byte, time-lengths[row]))
		if !slices.Equal(tensor.View[int32](x.Values.Rows(i, i+1).Data), ids) || !slices.Equal(x.Mask.Rows(i, i+1).Data, mask) ||
			b.y().At(i) != float64(row+1) {
			t.Fatalf("row %d is not as it was stored", row)
		}
	}
}

// expectSameOnResume starts at a batch, as the second of two ranks.
func expectSameOnResume(t *rapid.T, split *Split, plan Plan, batch int64, want *Batch, lengths []int) {
	plan.Share = Share{Rank: 1, Rows: func(rank, rows int) (begin, end int) { return rank * rows / 2, (rank + 1) * rows / 2 }}
	stream := split.Stream(plan, batch)
	defer stream.Close()
	got, _ := stream.Next()
	if !slices.Equal(got.Rows, want.Rows) || !want.Signature().Fits(got) {
		t.Fatalf("batch %d has the rows %v, and on a resume %v", batch, want.Rows, got.Rows)
	}
	expectWholeRows(t, got, lengths, len(got.Rows)/2)
}

func TestShuffledTokensWasteLittleAndComeInNoOrderOfLength(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	lengths, tokens := make([]int, 2003), 0
	for i := range lengths {
		lengths[i] = min(int(math.Exp(4.5+0.7*random.NormFloat64()))+1, 1024)
		tokens += lengths[i]
	}
	plan := Plan{BatchSize: 8, Shuffle: true, EvenEnd: true}
	layout := splitOfLengths(lengths, 1024).tokens.layout(plan)
	var halves [2]int
	batches := layout.epoch(0)
	for i, rows := range batches {
		halves[2*i/len(batches)] += len(rows) * layout.shapeOf(rows).time
	}
	if padded := halves[0] + halves[1]; padded > tokens*13/10 || 3*min(halves[0], halves[1]) < 2*max(halves[0], halves[1]) {
		t.Errorf("%d tokens are padded to %v in the halves of an epoch", tokens, halves)
	}
	earlier, repeats := map[string]bool{}, 0
	for _, rows := range slices.Concat(batches, layout.epoch(1)) {
		key := fmt.Sprint(slices.Sorted(slices.Values(rows)))
		if earlier[key] {
			repeats++
		}
		earlier[key] = true
	}
	if repeats > 2 {
		t.Errorf("%d batches have the same rows in the next epoch", repeats)
	}
}
