package stock_test

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/tensor"
)

func batchNorm(options string) string { return "{type: batch_norm, name: bn, " + options + "}" }

// startingValues are far from the defaults, as after some training.
func startingValues(o normOracle) values {
	_, channels := o.channelOf(0)
	names := []string{"bn/gamma", "bn/beta", "bn/moving_mean", "bn/moving_variance"}
	v := values{}
	if o.renorm {
		names = append(names, "bn/renorm_mean", "bn/renorm_stddev")
		v["bn/renorm_mean_weight"], v["bn/renorm_stddev_weight"] = []float64{0.75}, []float64{0.625}
	}
	for i, name := range names {
		v[name] = noise(uint64(i), 0.2, 2, channels).Float64s()
	}
	return v
}

// checkNorm compares a step's output, gradients and statistics, and then inference, with the oracle.
func checkNorm(t *testing.T, options string, o normOracle) {
	x, dy, start := noise(10, -1, 3, o.shape...), noise(11, -1, 1, o.shape...), startingValues(o)
	moved := x.Float64s()
	settled, upstream := x.Float64s(), dy.Float64s()
	loss := func() float64 {
		y, _ := o.forward(moved, settled, start)
		return dot(y, upstream)
	}
	y, next := o.forward(settled, settled, start)
	dx := slopes(moved, loss)
	for _, name := range []string{"bn/gamma", "bn/beta"} {
		for c, slope := range slopes(start[name], loss) {
			for replica := range next {
				if !o.fixed {
					next[replica][name][c] -= slope
				}
			}
		}
	}
	onDevices(t, fmt.Sprint(o.shape, o.shards, options), func(t *testing.T, device string) {
		job := tapped(batchNorm("momentum: 0.9, renorm_momentum: 0.9, "+options), "float32")
		got := pass(t, config{Job: job, X: x, Y: dy, Device: device, Replicas: len(o.shards), Init: start})
		near(t, "y", got.y, y, 2e-5)
		near(t, "dx", got.dx, dx, 5e-5)
		trained := values{}
		for name := range start {
			trained[name] = got.Value(name)
			for replica, own := range got.Copies(name) {
				near(t, fmt.Sprint(name, " on replica ", replica), own, next[replica][name], 2e-5)
			}
		}
		inference := normOracle{shape: o.shape, axes: o.axes, shards: o.shape[:1], fixed: true}
		inferred, _ := inference.forward(settled, settled, trained)
		totals, err := got.Evaluate(t.Context(), got.Batch(x, dy))
		if err != nil {
			t.Fatal(err)
		}
		near(t, "the inference loss", []float64{totals.Losses[0].Sum}, []float64{dot(inferred, upstream)}, 5e-5)
	})
}

func TestBatchNormAtEveryRankAndAxis(t *testing.T) {
	for rank := 2; rank <= 5; rank++ {
		shape := tensor.Shape{4, 3, 2, 5, 2}[:rank]
		for axis := 1; axis < rank; axis++ {
			o := normOracle{shape: shape, axes: []int{axis}, shards: []int{4}}
			checkNorm(t, fmt.Sprint("fused: true, axis: ", axis), o)
			checkNorm(t, fmt.Sprint("fused: false, axis: ", axis-rank), o)
		}
	}
}

func TestBatchNormOptionsInCombination(t *testing.T) {
	const clipping = "renorm_clipping: {rmin: 0.9, rmax: 1.1, dmax: 0.1}"
	one, even, uneven, empty := []int{8}, []int{4, 4}, []int{3, 3, 2}, []int{1, 1, 0}
	for _, c := range []struct {
		options      string
		axes, shards []int
	}{
		{"axis: [3, 1]", []int{1, 3}, uneven},
		{"axis: [1, 2, 3]", []int{1, 2, 3}, one},
		{"data_format: NCHW, axis: 1, unbiased_moving_variance: true", []int{1}, uneven},
		{"fused: false, unbiased_moving_variance: true", nil, empty},
		{"synchronized: true, unbiased_moving_variance: true", nil, uneven},
		{"synchronized: true, unbiased_moving_variance: true, data_format: NCHW", []int{1}, empty},
		{"virtual_batch_size: 2, unbiased_moving_variance: true", nil, even},
		{"virtual_batch_size: 1", nil, empty},
		{"virtual_batch_size: 4, axis: [1, 2]", []int{1, 2}, one},
		{"renorm: true", nil, empty},
		{"renorm: true, synchronized: true", nil, uneven},
		{"renorm: true, synchronized: true, " + clipping, nil, empty},
		{"renorm: true, virtual_batch_size: 2", nil, even},
		{"renorm: true, virtual_batch_size: 2, data_format: NCHW, " + clipping, []int{1}, one},
		{"renorm: true, data_format: NCHW", []int{1}, uneven},
		{"renorm: true, axis: [1, 3], " + clipping, []int{1, 3}, even},
		{"trainable: false, data_format: NCHW", []int{1}, uneven},
		{"trainable: false, renorm: true, synchronized: true", nil, empty},
		{"trainable: false, virtual_batch_size: 2", nil, even},
	} {
		has := func(text string) bool { return strings.Contains(c.options, text) }
		o := normOracle{
			shape: tensor.Shape{0, 3, 2, 2}, axes: c.axes, shards: c.shards, rMax: math.Inf(1), dMax: math.Inf(1),
			synchronized: has("synchronized"), unbiased: has("unbiased"), renorm: has("renorm"), fixed: has("trainable"),
		}
		for _, rows := range c.shards {
			o.shape[0] += rows
		}
		if c.axes == nil {
			o.axes = []int{3}
		}
		if _, size, ghost := strings.Cut(c.options, "virtual_batch_size: "); ghost {
			o.groupSize = int(size[0] - '0')
		}
		if has(clipping) {
			o.rMin, o.rMax, o.dMax = 0.9, 1.1, 0.1
		}
		checkNorm(t, c.options, o)
	}
}

func TestSynchronizedBatchNormEqualsOneReplica(t *testing.T) {
	onDevices(t, "", func(t *testing.T, device string) {
		train := func(options string, replicas int) values {
			job := linearJob("{type: dense, units: 3, use_bias: false}, "+batchNorm("unbiased_moving_variance: true"+options)+", tanh", "type: sgd", "")
			m := prepare(t, config{Job: job, X: noise(1, -1, 1, 7, 2), Y: noise(2, -1, 1, 7, 3), Device: device, Replicas: replicas})
			m.Step()
			m.StepOn(noise(3, -1, 1, 3, 2), noise(4, -1, 1, 3, 3))
			m.Step()
			state := values{}
			for _, name := range m.Names() {
				state[name] = m.Value(name)
			}
			return state
		}
		got := train(", synchronized: true", 4)
		for name, want := range train("", 1) {
			near(t, name, got[name], want, 1e-5)
		}
	})
}

func TestBatchNormAtTheEdges(t *testing.T) {
	type list = []float64
	const direct, synchronized = "momentum: 0", "momentum: 0, synchronized: true"
	for _, c := range []struct {
		name, options, precision string
		replicas                 int
		init                     values
		// mean and variance hold each replica's moving statistic.
		x, y, mean, variance list
	}{
		{name: "one value", x: list{5}, y: list{0}, mean: list{0.05}, variance: list{0.99}},
		{name: "one value, unbiased", options: "unbiased_moving_variance: true", x: list{5}, y: list{0}, mean: list{0.05}, variance: list{0.99}},
		{name: "an empty shard", options: direct, replicas: 3, x: list{1, 3}, y: list{0, 0}, mean: list{1, 3, 0}, variance: list{0, 0, 1}},
		{
			name: "an empty shard, synchronized", options: synchronized, replicas: 3,
			x: list{1, 3}, y: list{-0.9995, 0.9995}, mean: list{2, 2, 2}, variance: list{1, 1, 1},
		},
		{
			name: "shards that differ", options: synchronized, replicas: 3,
			x: list{0, 0, 0, 4}, y: list{-0.57725, -0.57725, -0.57725, 1.73176}, mean: list{1, 1, 1}, variance: list{3, 3, 3},
		},
		{name: "a large mean", options: direct, x: list{10000, 10001, 10002}, y: list{-1.22383, 0, 1.22383}, mean: list{10001}, variance: list{2. / 3}},
		{
			name: "a large mean, synchronized", options: synchronized, replicas: 2,
			x: list{10001, 10002, 10000}, y: list{0, 1.22383, -1.22383}, mean: list{10001, 10001}, variance: list{2. / 3, 2. / 3},
		},
		{name: "a variance beyond float16", options: direct, precision: "mixed_float16", x: list{-300, 300}, y: list{-1, 1}, mean: list{0}, variance: list{90000}},
		{name: "a sum beyond float16", options: direct, precision: "mixed_float16", x: list{60000, 60000}, y: list{0, 0}, mean: list{60000}, variance: list{0}},
		{
			name: "renorm with r 0.5 and d 1", options: "momentum: 1, renorm: true, epsilon: 1e-12",
			init: values{"bn/gamma": {2}, "bn/beta": {10}, "bn/renorm_stddev": {2}, "bn/renorm_mean_weight": {1}, "bn/renorm_stddev_weight": {1}},
			x:    list{1, 3}, y: list{11, 13}, mean: list{0}, variance: list{1},
		},
	} {
		for _, fused := range []string{"fused: true", "fused: false"} {
			onDevices(t, c.name+"/"+fused, func(t *testing.T, device string) {
				job, rows := tapped(batchNorm(fused+", "+c.options), cmp.Or(c.precision, "float32")), len(c.x)
				got := pass(t, config{Job: job, X: floats(rows, c.x...), Y: filled(0.5, rows, 1), Device: device, Replicas: c.replicas, Init: c.init})
				near(t, "y", got.y, c.y, 1e-5)
				near(t, "dx", got.dx, make(list, rows), 1e-5)
				near(t, "the moving mean", slices.Concat(got.Copies("bn/moving_mean")...), c.mean, 1e-6)
				near(t, "the moving variance", slices.Concat(got.Copies("bn/moving_variance")...), c.variance, 1e-6)
			})
		}
	}
}

func TestBatchNormCountsTheRowsThatItIsGiven(t *testing.T) {
	onDevices(t, "", func(t *testing.T, device string) {
		x := floats(3, 0, 0, 0, 0, 0, 6)
		m := pass(t, config{Job: tapped("folded", "float32"), X: x, Y: x, Device: device, Replicas: 2})
		near(t, "the mean and the variance", slices.Concat(m.Value("folded/bn/moving_mean"), m.Value("folded/bn/moving_variance")), []float64{1, 6}, 1e-6)
	})
}

func TestFrozenBatchNormUsesItsMovingStatistics(t *testing.T) {
	onDevices(t, "", func(t *testing.T, device string) {
		start := values{"bn/moving_mean": {1}, "bn/moving_variance": {4}, "bn/gamma": {1}, "bn/beta": {0}}
		got := pass(t, config{Job: tapped(batchNorm("trainable: false"), "float32"), X: floats(2, 3, 5), Y: floats(2, 1, 1), Device: device, Init: start})
		near(t, "y", got.y, []float64{0.99988, 1.99975}, 1e-5)
		near(t, "dx", got.dx, []float64{0.49994, 0.49994}, 1e-5)
		for name, want := range start {
			near(t, name, got.Value(name), want, 0)
		}
	})
}

func TestBatchNormVariables(t *testing.T) {
	x := filled(1, 4, 3, 2)
	for options, want := range map[string]string{
		"center: false":                  "gamma[2] moving_mean[2] moving_variance[2]",
		"scale: false, axis: [1, 2]":     "beta[1 3 2] moving_mean[1 3 2] moving_variance[1 3 2]",
		"virtual_batch_size: 2, axis: 1": "gamma[1 1 3 1] beta[1 1 3 1] moving_mean[1 1 3 1] moving_variance[1 1 3 1]",
		"renorm: true, scale: false":     "beta[2] moving_mean[2] moving_variance[2] renorm_mean[2] renorm_mean_weight[] renorm_stddev[2] renorm_stddev_weight[]",
	} {
		var got []string
		for _, v := range prepare(t, config{Job: linearJob(batchNorm(options), "type: sgd", ""), X: x, Y: x}).Variables() {
			got = append(got, fmt.Sprint(strings.TrimPrefix(v.Name, "bn/"), []int(v.Shape)))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: the variables are %v, want %s", options, got, want)
		}
	}
}

func TestRenormVariablesFollowTheMovingStatistics(t *testing.T) {
	x := filled(1, 4, 6)
	m := prepare(t, config{Job: linearJob(batchNorm("renorm: true, partitions: 2"), "type: sgd", ""), X: x, Y: x, Strategy: "central_storage", Replicas: 2})
	if parts := m.Variable("bn/gamma").Parts(); len(parts) != 2 {
		t.Errorf("gamma is kept as %v, want two parts", parts)
	}
	for name, owner := range map[string]string{
		"moving_mean": "", "renorm_mean": "moving_mean", "renorm_mean_weight": "moving_mean",
		"moving_variance": "", "renorm_stddev": "moving_variance", "renorm_stddev_weight": "moving_variance",
	} {
		v := m.Variable("bn/" + name)
		if !v.Local || v.Trainable || len(v.Parts()) > 0 || v.ColocateWith != m.Strategy.Lookup("bn/"+owner) {
			t.Errorf("%s is %+v in parts %v; want it whole, replica-local and beside %q", name, v.VariableSpec, v.Parts(), owner)
		}
	}
}

const undividedShard = "virtual_batch_size 2 does not divide the 3 rows that a replica gets; " +
	"choose the batch size to suit, and set data.drop_remainder: true to leave out a short last batch"

func TestBatchNormRefusals(t *testing.T) {
	x := filled(1, 3, 2, 2)
	for options, want := range map[string]string{
		"data_format: channels_last":  `data_format cannot be "channels_last"; the choices are NCHW, NHWC`,
		"data_format: NCHW, axis: -1": "data_format NCHW means axis 1, but axis is [-1]; give only one of them",
		"axis: 3":                     "there is no axis 3 in an input of rank 3; choose from 1 to 2, or count back from -1",
		"axis: -3":                    "axis -3 is the batch; give the axis of the channels",
		"axis: [2, -1]":               "axis lists axis 2 twice",
		"axis: []":                    "axis is an empty list; give the axis of the channels",
		"momentum: 1.5":               "momentum must be at most 1, not 1.5",
		"epsilon: 0":                  "epsilon must be above 0, not 0",
		"virtual_batch_size: 0":       "virtual_batch_size must be at least 1, not 0",
		"virtual_batch_size: 2":       undividedShard,
		"virtual_batch_size: 1, synchronized: true":         "synchronized widens the batch and virtual_batch_size narrows it; choose one",
		"renorm: true, renorm_momentum: 1":                  "renorm_momentum must be below 1, not 1",
		"renorm_clipping: {dmax: 1}":                        "renorm_clipping needs renorm: true",
		"renorm: true, renorm_clipping: {rmin: 3, rmax: 2}": "renorm_clipping has rmin 3 above rmax 2",
		"renorm: true, renorm_clipping: {dmax: -1}":         "renorm_clipping: dmax must be at least 0, not -1",
		"renorm: true, unbiased_moving_variance: true": "unbiased_moving_variance does not apply with renorm, " +
			"whose moving variance comes from its own averages; choose one",
	} {
		refused(t, config{Job: linearJob(batchNorm(options), "type: sgd", ""), X: x, Y: x}, want)
	}
	refused(t, config{Job: linearJob("batch_norm", "type: sgd", ""), X: filled(1, 3), Y: x},
		"the input has shape [3], but needs a batch axis and a channel axis; add {type: reshape, target_shape: [1]}")
}
