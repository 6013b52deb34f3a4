package autojob_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host"
)

// drawTable writes a table whose lines come from the seed.
func drawTable(t *testing.T, seed uint64, header string, rows int, line func(random *rand.Rand) string) string {
	random := rand.New(rand.NewPCG(seed, 0))
	var text strings.Builder
	fmt.Fprintln(&text, header)
	for range rows {
		fmt.Fprintln(&text, line(random))
	}
	return write(t.TempDir(), "rows.csv", text.String())
}

// runChosen trains the job that is chosen for a source.
func runChosen(t *testing.T, source string, sets ...string) host.Result {
	t.Helper()
	overrides := []host.Override{host.SetValue("--data", "data.train", source)}
	for _, set := range sets {
		overrides = append(overrides, host.Set(set))
	}
	result, err := host.Train(t.Context(), must(host.LoadJob("", overrides...)), host.Options{Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func score(t *testing.T, run host.Result, source string) host.Evaluation {
	return must(open(t, run.Dir, host.OpenOptions{}).Evaluate(t.Context(), source))
}

func jobText(run host.Result) string {
	return string(must(os.ReadFile(filepath.Join(run.Dir, "job.yaml"))))
}

func initFrom(run host.Result) string {
	return fmt.Sprintf("train.init.path=%q", filepath.Join(run.Dir, "model.safetensors"))
}

// meanAbsoluteNormal is the least error that a model can have under noise of deviation 1.
var meanAbsoluteNormal = math.Sqrt(2 / math.Pi)

func TestALinearTableWithASkewedColumnIsLearnedToItsNoise(t *testing.T) {
	const noise = 0.2
	line := func(random *rand.Rand) string {
		a, b, skewed := random.NormFloat64(), random.NormFloat64(), math.Exp(random.NormFloat64())
		return fmt.Sprint(a, ",", b, ",", skewed, ",", a-2*b+3*skewed+noise*random.NormFloat64())
	}
	run := runChosen(t, drawTable(t, 1, "a,b,c,label", 800, line))
	if got := score(t, run, drawTable(t, 2, "a,b,c,label", 800, line)).MeanAbsoluteError; !(got < 1.15*noise*meanAbsoluteNormal) {
		t.Errorf("the error is %v", got)
	}
}

func TestWildValuesSpoilNeitherTrainingNorPrediction(t *testing.T) {
	line := func(wildShare float64) func(*rand.Rand) string {
		return func(random *rand.Rand) string {
			a, b := random.NormFloat64(), random.NormFloat64()
			label := a + b + 0.1*random.NormFloat64()
			if random.Float64() < wildShare {
				a = 1e30
			}
			return fmt.Sprint(a, ",", b, ",", label)
		}
	}
	clean, wild := drawTable(t, 1, "a,b,label", 400, line(0)), drawTable(t, 2, "a,b,label", 50, line(1))
	spoiled := drawTable(t, 3, "a,b,label", 600, line(0.02))
	for _, precision := range []string{"float32", "mixed_float16"} {
		if got := score(t, runChosen(t, spoiled, "train.precision="+precision), clean).MeanAbsoluteError; !(got < 0.2) {
			t.Errorf("%s: after training on some wild values, the error is %v", precision, got)
		}
	}
	if got := score(t, runChosen(t, clean), wild).MeanAbsoluteError; !(got < 30) {
		t.Errorf("on wild values the error is %v", got)
	}
}

func TestASmallTableIsNotHeldToALinearModel(t *testing.T) {
	line := func(random *rand.Rand) string {
		a, b := random.NormFloat64(), random.NormFloat64()
		return fmt.Sprint(a, ",", b, ",", a*b > 0)
	}
	run := runChosen(t, drawTable(t, 1, "a,b,label", 120, line))
	if got := score(t, run, drawTable(t, 2, "a,b,label", 500, line)).Accuracy; !(got > 0.85) {
		t.Errorf("the accuracy is %v", got)
	}
}

// shopLine gives a label that depends on a number, and with that weight on one of 1,200 shops.
func shopLine(weight float64) func(*rand.Rand) string {
	return func(random *rand.Rand) string {
		shop, a := random.IntN(1200), random.NormFloat64()
		effect := rand.New(rand.NewPCG(9, uint64(shop))).NormFloat64()
		return fmt.Sprint("shop", shop, ",", a, ",", a+weight*effect+random.NormFloat64())
	}
}

func TestAnEmbeddingGainsFromSignalAndNotFromNoise(t *testing.T) {
	const header = "shop: name,y,price" // a job cannot use the first two names as they are
	for weight, mostError := range map[float64]float64{0: 1.05, 3: 1.25} {
		run := runChosen(t, drawTable(t, 1, header, 12_000, shopLine(weight)), "train.steps=1000", "model.hidden2.units=16")
		got := score(t, run, drawTable(t, 2, header, 3000, shopLine(weight))).MeanAbsoluteError / meanAbsoluteNormal
		if !(got < mostError) || !strings.Contains(jobText(run), "type: embedding") {
			t.Errorf("at the weight %v the error is %v times the noise, with the job\n%s", weight, got, jobText(run))
		}
	}
}

func TestATableOfOnlyManyCategories(t *testing.T) {
	line := func(random *rand.Rand) string {
		shop := random.IntN(150)
		return fmt.Sprint("shop", shop, ",", shop%3 == 0)
	}
	run := runChosen(t, drawTable(t, 1, "shop,label", 1500, line))
	if !(run.Test.Accuracy > 0.95) {
		t.Errorf("the accuracy is %v", run.Test.Accuracy)
	}
}

func TestTheChosenModelFitsItsStartingWeights(t *testing.T) {
	const header = "shop,a,label"
	many, few := drawTable(t, 1, header, 6000, shopLine(3)), drawTable(t, 2, header, 100, shopLine(3))
	perceptron := "model=[{type: dense, name: hidden1, units: 128}, relu, {type: dense, name: hidden2, units: 128}, relu, " +
		"{type: dense, name: outputs, units: 1}]"
	for name, first := range map[string]host.Result{
		"embedded": runChosen(t, many, "train.steps=30"),
		"plain": runChosen(t, many, "train.steps=30", perceptron, "loss=mse", "data.standardize=true", "data.standardize_labels=true",
			"data.drop_columns=[shop]"),
	} {
		again := runChosen(t, few, initFrom(first), "train.steps=0")
		if got, want := score(t, again, few).Loss, score(t, first, few).Loss; !(math.Abs(got-want) < 1e-5) {
			t.Errorf("%s: the loss is %v, and was %v", name, got, want)
		}
		runChosen(t, few, initFrom(first), `train.init.skip=["outputs/*"]`, "train.steps=1")
	}
}

func TestF1IsReportedWhereAClassIsRare(t *testing.T) {
	for share, wantsF1 := range map[float64]bool{0.5: false, 0.1: true} {
		source := drawTable(t, 1, "a,label", 300, func(random *rand.Rand) string {
			a := random.Float64()
			return fmt.Sprint(a, ",", a < share)
		})
		text := jobText(runChosen(t, source, "train.steps=1"))
		if !strings.Contains(text, "type: auc") || strings.Contains(text, "type: f1") != wantsF1 {
			t.Errorf("with a share of %v the job is\n%s", share, text)
		}
	}
}
