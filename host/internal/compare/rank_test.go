package compare

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/host/internal/rundir"
)

func rate(value float64) string { return fmt.Sprint("optimizer.learning_rate=", value) }

func seed(value int) string { return fmt.Sprint("train.seed=", value) }

func TestSeedsShareARowThatADivergedOneCannotFlatter(t *testing.T) {
	c := comparing(t,
		scored(0.5, rate(0.01)), scored(0.7, rate(0.01), seed(1)), scored(0.7, rate(0.01), seed(1)),
		scored(0.1, rate(1)), scored(0.1, rate(1), seed(1)).in(rundir.StateDiverged),
		scored(0.4, rate(0.1)), scored(0.01, rate(0.1), seed(1)).in(rundir.StateUnfinished),
		scored(0.02, rate(0.5)).in(rundir.StateUnfinished),
	)
	expectColumn(t, c, "optimizer.learning_rate", "0.1", "0.01", "0.5", "1")
	expectColumn(t, c, "#", "1", "2", "-", "-")
	expectColumn(t, c, "seeds", "2", "2", "1", "2")
	expectColumn(t, c, "test_loss", "0.4000", "0.6000 ± 0.1414", "-", "-")
	expectColumn(t, c, "status", "1 of 2 unfinished", "", "unfinished after step 30", "1 of 2 diverged")
	expectNote(t, c, "not counted again: c.", true)

	var got []string
	for _, r := range c.Results() {
		got = append(got, fmt.Sprint(filepath.Base(r.Run), " ", keyOf(r.TestLoss), " ", keyOf(r.Rank)))
	}
	want := []string{"d 0.1 null", "f 0.4 1", "a 0.5 2", "b 0.7 2", "c 0.7 2", "g null null", "h null null", "e null null"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAnotherScoreHasItsOwnDirection(t *testing.T) {
	withAUC := func(loss, auc float64, r float64) stored {
		return stored{
			sets:    []string{rate(r), "metrics=[{type: auc, name: auc}]"},
			metrics: fmt.Sprintf(`{"step": 1, "epoch": 1, "test_loss": %g, "test_accuracy": %g, "test_auc": %g}`, loss, auc, auc),
		}
	}
	declared := func(c *rundir.Conditions) { c.Modes = map[string]string{"auc": "max"} }
	silent := folderOf(t, withAUC(0.1, 0.6, 1), withAUC(0.2, 0.7, 2), scored(1.5, rate(3)))
	expectColumn(t, compared(t, Options{}, silent), "run", "a", "b", "c")
	expectColumn(t, compared(t, Options{By: "accuracy"}, silent), "run", "b", "a", "c")
	expectMistake(t, Options{By: "auc"}, silent, "add --mode max or --mode min")
	c := compared(t, Options{By: "test_auc", Mode: "max"}, silent)
	expectColumn(t, c, "run", "b", "a", "c")
	expectColumn(t, c, "status", "", "", "no test_auc")
	telling := folderOf(t, withAUC(0.1, 0.6, 1), withAUC(0.2, 0.7, 2).under(declared))
	expectColumn(t, compared(t, Options{By: "auc"}, telling), "run", "b", "a")
	expectMistake(t, Options{By: "accurasy"}, silent, `did you mean "accuracy"?`)
	expectMistake(t, Options{Mode: "up"}, silent, "--mode is min or max")
}

func TestLossesOfAnotherKindAreNotRankedByTheirValues(t *testing.T) {
	scaled := fmt.Sprintf(fixtureEncoding, 2, `, "label_scale": {"mean": [1], "std": [2]}`, "")
	replaced := func(c *rundir.Conditions) { c.Modules = map[string]string{"softmax_cross_entropy": "bb"} }
	addsLoss := func(c *rundir.Conditions) { c.LayersWithLosses = []string{"hidden"} }
	for name, other := range map[string]stored{
		"type":          scored(0.1, "loss.type=focal"),
		"option":        scored(0.1, "loss.label_smoothing=0.1"),
		"class weights": scored(0.1, "loss.host.class_weights=[1, 5]"),
		"weight":        scored(0.1, "loss.host.weight=0.5"),
		"label scale":   scored(0.1, "data.standardize_labels=true").with(func(s *stored) { s.encoding = scaled }),
		"layer's loss":  scored(0.1, "model.hidden.beta=4").under(addsLoss),
		"module":        scored(0.1, rate(1)).under(replaced),
	} {
		t.Run(name, func(t *testing.T) {
			dir := folderOf(t, scored(0.5), other)
			c := compared(t, Options{}, dir)
			expectNote(t, c, "not comparable. They are ranked by test_accuracy", true)
			expectColumn(t, c, "test_loss")
			c = compared(t, Options{By: "loss"}, dir)
			expectNote(t, c, "differ in kind", true)
			expectColumn(t, c, "#", "-", "-")
		})
	}
	// An evaluation takes the mean whatever the reduction.
	expectColumn(t, comparing(t, scored(0.5), scored(0.1, "loss.reduction=sum")), "test_loss", "0.1000", "0.5000")
}

func TestOneOfSeveralLossesIsComparableWhateverItsWeight(t *testing.T) {
	weighted := func(weight, kind float64) stored {
		return stored{
			sets:    []string{fmt.Sprintf("loss=[{type: mse, host: {name: kind, weight: %g}}, {type: mae, host: {name: cost}}]", weight)},
			metrics: fmt.Sprintf(`{"step": 1, "epoch": 1, "test_loss": %g, "test_kind_loss": %g}`, weight*kind, kind),
		}
	}
	c := comparing(t, weighted(0, 3), weighted(1, 2))
	expectColumn(t, c, "test_kind_loss", "2.0000", "3.0000")
	expectSettings(t, c, "loss.0.host.weight")
}

func TestRunsWithoutATestSplitOrALoss(t *testing.T) {
	untested := func(loss float64, sets ...string) stored {
		s := stored{sets: sets, metrics: fmt.Sprintf(`{"step": 1, "loss": %g}`, loss)}
		return s.under(func(c *rundir.Conditions) { c.Test = nil })
	}
	c := comparing(t, untested(2, rate(1)), untested(1, rate(2)))
	expectColumn(t, c, "train_loss", "1.0000", "2.0000")
	expectNote(t, c, "no test split", true)
	if loss := c.Results()[0].TestLoss; loss != nil {
		t.Errorf("the test loss is %v", *loss)
	}
	expectColumn(t, comparing(t, untested(2), untested(1, "model.hidden.kernel_regularizer={l2: 1}")), "#", "-", "-")

	c = comparing(t, untested(2, "loss=null", "method={type: gan}"), untested(1, "loss=null", "method={type: gan}", rate(2)))
	expectColumn(t, c, "#", "-", "-")
	expectNote(t, c, "no test split and no loss", true)
}

// The p-values are those of Student's distribution in closed form, for 2 degrees of freedom: 1 - t/sqrt(t^2 + 2).
func TestTheTests(t *testing.T) {
	closed := func(t float64) float64 { return 1 - t/math.Sqrt(t*t+2) }
	for name, p := range map[string][2]float64{
		"welch":       {welch([]float64{0, 2}, []float64{3, 5}), closed(3 / math.Sqrt2)},
		"against one": {againstOne([]float64{1, 2, 3}, 6), closed(4 / math.Sqrt(4.0/3))},
		"no spread":   {welch([]float64{1, 1}, []float64{2, 2}), 0},
		"all equal":   {welch([]float64{1, 1}, []float64{1, 1}), 1},
	} {
		if !(math.Abs(p[0]-p[1]) < 1e-9) {
			t.Errorf("%s: got %v, want %v", name, p[0], p[1])
		}
	}
	rows := func(gap float64) *Comparison {
		return comparing(t, scored(0.5), scored(0.52, seed(1)), scored(0.5+gap, rate(1)), scored(0.52+gap, rate(1), seed(1)))
	}
	expectNote(t, rows(0.01), "within the noise", true)
	expectNote(t, rows(0.3), "noise", false)
	expectNote(t, rows(0), "exactly the same test_loss", true)
}

func TestTheBestRowMeetsTheBestOfTheNextOptimizer(t *testing.T) {
	against := func(loss float64) *Comparison {
		const sgd = "optimizer.type=sgd"
		return comparing(t, scored(0.5), scored(0.52, seed(1)), scored(0.51, rate(1)), scored(0.52, rate(1), seed(1)),
			scored(loss, sgd), scored(loss+0.02, sgd, seed(1)))
	}
	expectNote(t, against(0.8), "adam beats sgd: they are 0.3000 apart (t-test over seeds, p = 0.0022)", true)
	expectNote(t, against(0.52), "adam is within the noise of sgd", true)
}

func TestTheEdgeOfARange(t *testing.T) {
	over := func(path string, values []any, losses ...float64) (runs []stored) {
		for i, value := range values {
			runs = append(runs, scored(losses[i], fmt.Sprint(path, "=", value)))
		}
		return runs
	}
	const lr = "optimizer.learning_rate"
	for want, cases := range map[string][][]stored{
		"tried: the largest, 1.":     {over(lr, []any{0.01, 0.1, 1}, 3, 2, 1)},
		"tried: the smallest, 0.01.": {over(lr, []any{0.01, 0.1, 1}, 1, 2, 3)},
		"tried: for sgd the largest, 3.": {append(over(lr, []any{0.01, 0.1, 5}, 2, 1, 3),
			scored(4, "optimizer.type=sgd", rate(1)), scored(3, "optimizer.type=sgd", rate(2)), scored(2, "optimizer.type=sgd", rate(3)))},
		"": {
			over(lr, []any{0.01, 0.1, 1}, 2, 1, 3),
			over(lr, []any{0.01, 0.1}, 2, 1),
			append(over(lr, []any{0.01, 0.1, 1}, 3, 2, 1), scored(1, rate(10)).in(rundir.StateDiverged)),
			over("optimizer.weight_decay", []any{0, 0.1, 1}, 1, 2, 3),
			over("train.accumulate", []any{1, 2, 4}, 1, 2, 3),
			over("train.keep_checkpoints", []any{2, 3, 4}, 1, 1, 1),
			over("train.seed", []any{1, 2, 3}, 1, 2, 3),
			over("train.precision", []any{"a", "b", "c"}, 1, 2, 3),
		},
	} {
		for _, runs := range cases {
			c := comparing(t, runs...)
			if expectNote(t, c, "edge", want != ""); want != "" {
				expectNote(t, c, want, true)
			}
		}
	}
}

func TestStepsAndSecondsToATarget(t *testing.T) {
	run := func(began int64, losses []float64, sets ...string) stored {
		return stored{sets: sets, losses: losses, began: began}
	}
	fast, slow, stuck := []float64{0.8, 0.2, 0.1}, []float64{0.9, 0.6, 0.2}, []float64{0.9, 0.8, 0.7001}
	dir := folderOf(t,
		run(100, fast), run(200, slow, seed(1)), run(300, fast, rate(1)), run(400, stuck, rate(1), seed(1)), run(500, stuck, rate(2)))
	for _, target := range []string{"0.2", "accuracy=0.9"} {
		c := compared(t, Options{Target: target}, dir)
		expectColumn(t, c, "steps to target", "25", "1 of 2 seeds", "never")
		expectColumn(t, c, "seconds to target", "2.5", "-", "-")
		expectNote(t, c, "Seconds", false)
	}
	if got := compared(t, Options{}, dir).Results()[0].Target; got != "test_loss ≤ 0.701" {
		t.Errorf("the default target is %s", got)
	}
	if got := compared(t, Options{By: "accuracy"}, dir).Results()[0].Target; got != "test_accuracy ≥ 0.649" {
		t.Errorf("the default target is %s", got)
	}
	expectMistake(t, Options{Target: "NaN"}, dir, "--target is a number")

	wide := func(c *rundir.Conditions) { c.Threads = []int{8} }
	c := comparing(t, run(100, fast), run(101, slow, rate(1)), run(200, []float64{1, 1, 0.15}, rate(2)).under(wide))
	expectColumn(t, c, "seconds to target", "~2", "3", "~3")
	expectNote(t, c, "from 1 to 8 threads", true)
	expectNote(t, c, "with ~", true)
	c = compared(t, Options{Target: "0.2"}, folderOf(t, run(100, fast), run(200, stuck, rate(1)), run(201, stuck, rate(2))))
	expectNote(t, c, "with ~", false)
}
