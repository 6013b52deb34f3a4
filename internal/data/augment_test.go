package data

import (
	"testing"

	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

func TestAugmenting(t *testing.T) {
	const rows, height, width, channels = 100, 3, 4, 2
	x := tensor.New(tensor.Float32, tensor.Shape{rows, height, width, channels})
	for i := range x.Shape.Size() {
		x.Set(i, float64(i+1))
	}
	train, _ := mustLoad(t, job.Data{Train: saved(t, named{"x": x, "y": x}), Scale: 1}, quantities)
	plan, seen := Plan{BatchSize: 25, Shuffle: true, Seed: 3, Augment: job.Augment{Flip: "both", CropPadding: 1}}, map[motion]bool{}
	stream := train.Stream(plan, 4)
	defer stream.Close()
	for count := 4; count < 24; count++ {
		batch, _ := stream.Next()
		var want []float64
		for _, row := range batch.Rows {
			m := plan.motion(int64(count/4), row)
			seen[m] = true
			for i := range height * width * channels {
				down, right, value := i/channels/width-m.down, i/channels%width-m.right, 0.0
				if m.flipY {
					down = height - 1 - down
				}
				if m.flipX {
					right = width - 1 - right
				}
				if down >= 0 && down < height && right >= 0 && right < width {
					value = x.At(((row*height+down)*width+right)*channels + i%channels)
				}
				want = append(want, value)
			}
		}
		expect(t, batch.x(), "float32[25, 3, 4, 2]", want...)
		for i, value := range want { // no pixel is 0, so that is the border
			label, isKept := batch.y().At(i), batch.Column("y").Mask.At(i) == 1
			if isKept != (value != 0) || (isKept && label != value) {
				t.Fatalf("label %d is %v where the image has %v", i, label, value)
			}
		}
	}
	batch := whole(train)
	if allocations := testing.AllocsPerRun(10, func() { plan.augment(batch.Columns[0], batch.Rows, 1) }); len(seen) != 2*2*3*3 || allocations > 0 {
		t.Errorf("saw %d motions and %v allocations", len(seen), allocations)
	}
}
