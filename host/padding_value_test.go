package host_test

import "testing"

func TestPaddingThatRescalingWouldHideIsRefused(t *testing.T) {
	t.Parallel()
	x := normals(1, 8, 3, 2)
	for i := 4; i < x.Shape.Size(); i += 6 { // each row's last position is padding
		x.Set(i, 0)
		x.Set(i+1, 0)
	}
	source := arraysFile(t, tensors{"x": x, "y": normals(2, 8, 2)})
	settings := func(layers string, more ...string) []string {
		return append(more, "model=["+layers+", global_avg_pool1d, {type: dense, units: 2}]", "loss=mse", "train.steps=0", "data.test="+source)
	}
	for _, c := range []struct{ layers, data, want string }{
		{"masking", "data.standardize=true", `layer "masking" takes the value 0 for padding, but data.standardize changes`},
		{"{type: reshape, target_shape: [3, 2]}, masking", "data.standardize={mean: 1, std: 1}", "data.standardize changes"},
		{"{type: masking, mask_value: -1}", "data.scale=2", "the value -1 for padding, but data.scale changes"},
	} {
		expectRefused(t, jobOn(t, source, settings(c.layers, c.data)...), c.want)
	}
	// Zeros stay zeros under a factor, and other layers do not mind a shift.
	scaled := trainOn(t, source, settings("masking", "data.scale=2")...).Test.Loss
	divided := trainOn(t, source, settings("masking", "data.standardize={mean: 0, std: 0.5}")...).Test.Loss
	unmasked := trainOn(t, source, settings("masking, drop_mask", "data.scale=2")...).Test.Loss
	if scaled != divided || scaled == unmasked {
		t.Errorf("the losses are %v scaled, %v divided, and %v without a mask", scaled, divided, unmasked)
	}
}
