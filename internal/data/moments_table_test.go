package data

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/trainhost/trainhost/internal/job"
)

func TestATableIsMeasuredAsItsRowsAre(t *testing.T) {
	for _, offset := range []float64{0, 1e9} { // the second needs float64
		random := rand.New(rand.NewPCG(1, 1))
		config := written(t, "a.csv", "kind,size,day,time,label\n"+lines(300, func(i int) string {
			size := []string{"", fmt.Sprint(random.NormFloat64())}[min(i%7, 1)]
			return fmt.Sprintf("k%d,%s,2021-%02d-03,%.3f,%d", i%3, size, 1+i%12, offset+random.Float64(), i%2)
		}))
		config.Scale, config.ValidationSplit, config.Standardize = 0.3, 0.2, &job.Standardize{Axis: -1}
		train, _ := mustLoad(t, config, classes)
		x := train.columns[0]
		layout := channels{count: x.row.Shape.Size(), inner: 1}
		got, _ := train.measure(t.Context(), x, layout, nil)
		want, _ := train.measure(t.Context(), x, layout, math.IsNaN)
		if !x.isTableOfNumbers(layout) || x.isWide() != (offset > 0) {
			t.Fatalf("the table is held in %v", x.stored.DType)
		}
		for channel, isQuantity := range quantityMask(x.spans) {
			if isQuantity && (got.mean[channel] != want.mean[channel] || got.std[channel] != want.std[channel]) {
				t.Errorf("channel %d: got %v, want %v", channel, got, want)
			}
		}
	}
}
