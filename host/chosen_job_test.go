package host_test

import (
	"fmt"
	"image"
	"image/png"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/tensor"
)

func TestTheChosenJobSavesItsBestEpoch(t *testing.T) {
	source := tableFile(t, "a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q,r,s,t,label", 1000, func(_ int, random *rand.Rand) (line string) {
		sum := 1.5 * random.NormFloat64()
		for column := range 20 {
			value := random.NormFloat64()
			line += fmt.Sprintf("%.3f,", value)
			if column < 2 {
				sum += value
			}
		}
		return line + fmt.Sprint(sum > 0)
	})
	run := trainOn(t, source)
	losses := loggedValues(t, run, "test_loss")
	if got := evaluateRun(t, run, "").Loss; got > 0.7 || math.Abs(got-slices.Min(losses)) > 1e-5 {
		t.Errorf("the saved model has the loss %v, and the epochs had %v", got, losses)
	}
}

func TestTheChosenJobNeverChoosesByTheSourcesTestSplit(t *testing.T) {
	labels := func(seed uint64, rows int) *tensor.Tensor { return normals(seed, rows, 1) }
	run := trainOn(t, arraysFile(t, map[string]*tensor.Tensor{
		"x_train": normals(1, 200, 8), "y_train": labels(2, 200), "x_test": normals(3, 50, 8), "y_test": labels(4, 50),
	}), "train.epochs=20")
	watched, tested := loggedValues(t, run, "val_loss"), loggedValues(t, run, "test_loss")
	if len(watched) != 20 || len(tested) != 1 || run.ModelStep == run.Step || math.Abs(evaluateRun(t, run, "").Loss-tested[0]) > 1e-5 {
		t.Errorf("the model of step %d was saved, with the losses %v in validation and %v in the test", run.ModelStep, watched, tested)
	}
}

func TestEachLabelIsLearnedAtAnyScaleAndOffset(t *testing.T) {
	type unit struct{ scale, offset float64 }
	for _, c := range []struct {
		units     []unit
		precision string
	}{
		{[]unit{{1, 1}, {100_000, 500_000}}, "float32"},
		{[]unit{{1e-12, 0}}, "float32"},
		{[]unit{{1e12, 0}}, "float32"},
		{[]unit{{60, 1.7e9}}, "float32"},
		{[]unit{{10, 2000}}, "mixed_bfloat16"},
		{[]unit{{1e12, 0}}, "mixed_float16"},
	} {
		names := []string{"y", "z"}[:len(c.units)]
		var inputs [][2]float64
		source := tableFile(t, "a,b,"+strings.Join(names, ","), 200, func(_ int, random *rand.Rand) string {
			row := [2]float64{random.Float64(), random.Float64()}
			inputs = append(inputs, row)
			line := fmt.Sprintf("%v,%v", row[0], row[1])
			for i, u := range c.units {
				line += fmt.Sprint(",", row[i]*u.scale+u.offset)
			}
			return line
		})
		run := trainOn(t, source, fmt.Sprintf("data.label=[%s]", strings.Join(names, ",")), "train.epochs=25", "train.precision="+c.precision)
		output := filepath.Join(t.TempDir(), "predictions.csv")
		_, err := openRun(t, run).PredictFile(t.Context(), source, output)
		must(t, err)
		errs := make([]float64, len(c.units))
		for row, line := range strings.Fields(string(readFile(t, "", output)))[1:] {
			cells := strings.Split(line, ",")
			for i, u := range c.units {
				var predicted float64
				_, err := fmt.Sscan(cells[len(cells)-len(c.units)+i], &predicted)
				must(t, err)
				errs[i] += math.Abs((predicted-u.offset)/u.scale-inputs[row][i]) / 200
			}
		}
		if !(slices.Max(errs) < 0.02) {
			t.Errorf("%v: the relative errors are %v", c, errs)
		}
	}
}

func TestAResumeDoesNotGoOnAtARateOfZero(t *testing.T) {
	decay := "{type: cosine_decay, initial_learning_rate: 0.1, decay_steps: 3}"
	for _, set := range []string{
		"optimizer.learning_rate=" + decay,
		"optimizer.learning_rate={type: polynomial_decay, initial_learning_rate: 0.1, decay_steps: 3, end_learning_rate: 0}",
		`optimizer.groups=[{variables: ["*/kernel"], learning_rate: ` + decay + "}]",
	} {
		dir := t.TempDir()
		finish(t, dir, tinyJob(t, set))
		before := fingerprintOf(t, dir)
		_, _, err := resume(t, dir, tinyJob(t, set, "train.epochs=2"), 0)
		expectError(t, err, "decay_steps")
		if fmt.Sprint(before) != fmt.Sprint(fingerprintOf(t, dir)) {
			t.Errorf("%s: the refused resume wrote to the run", set)
		}
		finish(t, dir, tinyJob(t, strings.Replace(set, "decay_steps: 3", "decay_steps: 6", 1), "train.epochs=2"))
	}
}

func TestEarlyStoppingWatchesTheValidationFolder(t *testing.T) {
	root := t.TempDir()
	// In val/ the classes are swapped, so the first epoch is the best there, and the last in test/.
	for split, classes := range map[string][]string{"train": {"dark", "light"}, "val": {"light", "dark"}, "test": {"dark", "light"}} {
		for i := range 8 {
			picture := image.NewGray(image.Rect(0, 0, 2, 2))
			copy(picture.Pix, slices.Repeat([]byte{byte(200*(i%2) + i)}, 4))
			folder := filepath.Join(root, split, classes[i%2])
			must(t, os.MkdirAll(folder, 0o755))
			file, err := os.Create(filepath.Join(folder, fmt.Sprint(i, ".png")))
			must(t, err)
			must(t, png.Encode(file, picture))
			must(t, file.Close())
		}
	}
	job := func(epochs int) *host.Job {
		return jobOn(t, root, "model=[flatten, {type: dense, units: 2, kernel_initializer: zeros}]", "optimizer={type: sgd, learning_rate: 0.5}",
			fmt.Sprintf("train={epochs: %d, early_stopping: {patience: 3}}", epochs))
	}
	run := finish(t, t.TempDir(), job(10))
	tested := loggedValues(t, run, "test_loss")
	if !run.StoppedEarly || run.ModelStep != 1 || len(loggedValues(t, run, "val_loss")) != 4 || len(tested) != 1 {
		t.Fatalf("the model of step %d was saved, with the metrics\n%s", run.ModelStep, readFile(t, run.Dir, metricsFile))
	}
	if want := evaluateRun(t, run, "").Loss; want > math.Ln2 || math.Abs(run.Test.Loss-want) > 1e-6 || math.Abs(tested[0]-want) > 1e-6 {
		t.Errorf("the run reports %v and logs %v, and its model has %v on test/", run.Test.Loss, tested[0], want)
	}
	dir := t.TempDir()
	finish(t, dir, job(2))
	finish(t, dir, job(10))
	expectSameRun(t, dir, run.Dir)
}

func TestATableOfCategoriesIsLearnedWhole(t *testing.T) {
	for name, label := range map[string]func(shop, day int, random *rand.Rand) any{
		"classes": func(shop, day int, _ *rand.Rand) any { return []string{"low", "high"}[(shop*shop+day*shop)%5%2] },
		"quantities": func(shop, day int, random *rand.Rand) any {
			return float64((shop*shop+day*shop)%5) + random.Float64()/10
		},
	} {
		run := trainOn(t, tableFile(t, "shop,day,label", 1000, func(_ int, random *rand.Rand) string {
			shop, day := random.IntN(12), random.IntN(7)
			return fmt.Sprintf("s%d,d%d,%v", shop, day, label(shop, day, random))
		}))
		if run.Test.Accuracy < 0.99 || run.Test.MeanAbsoluteError > 0.1 {
			t.Errorf("%s: got %+v", name, run.Test)
		}
	}
}
