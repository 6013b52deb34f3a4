package host_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/tensor"
)

func TestRefittedStatisticsAreThoseOfTheSavedWeights(t *testing.T) {
	const rows, width = 64, 3
	x := normals(1, rows, width)
	for i := range rows * width {
		x.Set(i, 5+3*x.At(i))
	}
	source := arraysFile(t, map[string]*tensor.Tensor{"x": x, "y": tensor.New(tensor.Int32, tensor.Shape{rows})})
	for name, c := range map[string]struct {
		norm string
		sets []string
	}{
		"by default under an average": {"", []string{"optimizer.use_ema=true"}},
		"on request":                  {"", []string{"train.refit_statistics=true"}},
		"on replicas":                 {", synchronized: true", []string{"train.refit_statistics=true", "strategy={type: mirrored, replicas: 3}"}},
		"at momentum 0, in loss scaling": {", momentum: 0", []string{
			"optimizer.use_ema=true", "train.precision=mixed_float16", "train.steps=8", "train.accumulate=2",
		}},
		"under renormalization": {", renorm: true", []string{"train.refit_statistics=true"}},
	} {
		job := []string{
			"model=[{type: dense, name: a, units: 1, use_bias: false}, {type: batch_norm, name: bn" + c.norm + "}, {type: dense, units: 2}]",
			"optimizer={type: adam, learning_rate: 0.1}", "train={batch_size: 64, epochs: 5}",
		}
		saved := readTensors(t, trainOn(t, source, append(job, c.sets...)...).Dir, modelFile)
		var mean, square float64
		for row := range rows {
			value := 0.0
			for i := range width {
				value += x.At(row*width+i) * saved["a/kernel"].At(i)
			}
			mean, square = mean+value/rows, square+value*value/rows
		}
		for variable, want := range map[string]float64{"bn/moving_mean": mean, "bn/moving_variance": square - mean*mean} {
			if got := saved[variable].At(0); math.Abs(got-want) > 0.005*max(math.Abs(want), 1) {
				t.Errorf("%s: %s is %v, want %v", name, variable, got, want)
			}
		}
	}
}

func TestARefitLeavesTrainingAlone(t *testing.T) {
	job := []string{"model.bn.renorm=true", "train.refit_statistics=true"}
	plain, refitted := finish(t, t.TempDir(), smallJob(t, job[0])), finish(t, t.TempDir(), smallJob(t, job...))
	if !slices.Equal(loggedValues(t, plain, "loss"), loggedValues(t, refitted, "loss")) || plain.Test.Loss == refitted.Test.Loss {
		t.Error("a refit must change the evaluations, and nothing else")
	}
	if got := evaluateRun(t, refitted, "").Loss; math.Abs(got-refitted.Test.Loss) > 1e-5 {
		t.Errorf("the saved model has the loss %v, and the run reported %v", got, refitted.Test.Loss)
	}
	dir := t.TempDir()
	finish(t, dir, smallJob(t, append(job, "train.steps=4")...))
	finish(t, dir, smallJob(t, job...))
	expectSameRun(t, dir, refitted.Dir)
}

func TestTheBuiltInJobsStatisticsFitItsWeights(t *testing.T) {
	for _, sets := range [][]string{
		{"optimizer.use_ema=true"},
		{"model.bn1.momentum=0.99", "model.bn2.momentum=0.99", "model.bn3.momentum=0.99"},
	} {
		if accuracy := trainOn(t, "shapes", append(sets, "train.steps=256")...).Test.Accuracy; accuracy < 0.83 {
			t.Errorf("%v: the accuracy is %v", sets, accuracy)
		}
	}
}

func TestAShortRunNamesTheKeyThatRefits(t *testing.T) {
	for set, want := range map[string]bool{
		"train.seed=0": true, "train.refit_statistics=true": false, "model.bn.trainable=false": false, "model.bn.momentum=0.1": false,
	} {
		_, log, err := resume(t, t.TempDir(), smallJob(t, "train.epochs=4", set), 0)
		must(t, err)
		if strings.Contains(log, "train.refit_statistics") != want {
			t.Errorf("%s: the log is\n%s", set, log)
		}
	}
}

func TestALastBatchOfOneRowDoesNoHarm(t *testing.T) {
	line := func(_ int, random *rand.Rand) string {
		a, b := random.NormFloat64(), random.NormFloat64()
		return fmt.Sprintf("%v,%v,%v", a, b, 2*a-b)
	}
	var errs []float64
	for _, rows := range []int{96, 97} {
		errs = append(errs, trainOn(t, tableFile(t, "a,b,y", rows, line),
			"model=[{type: dense, units: 16}, {type: batch_norm, momentum: 0.5}, {type: dense, units: 1}]", "loss=mse",
			"optimizer={type: adam, learning_rate: 0.003}", "train={epochs: 60}", "data.test="+tableFile(t, "a,b,y", 300, line),
		).Test.MeanAbsoluteError)
	}
	if errs[1] > errs[0]+0.1 {
		t.Errorf("the errors on 96 and 97 rows are %v", errs)
	}
}
