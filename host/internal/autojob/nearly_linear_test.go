package autojob_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
)

// longTailedLine gives a linear label with noise of deviation 0.1, and an idle column. With that share, the column a is wild.
func longTailedLine(wildShare float64) func(*rand.Rand) string {
	return func(random *rand.Rand) string {
		a, b := random.NormFloat64(), math.Exp(2*random.NormFloat64())
		label := a + b + 0.1*random.NormFloat64()
		if random.Float64() < wildShare {
			a = 1e12
		}
		return fmt.Sprint(a, ",", b, ",", random.NormFloat64(), ",", label)
	}
}

func TestANearlyLinearTableWithALongTail(t *testing.T) {
	const header = "a,b,idle,label"
	run := runChosen(t, drawTable(t, 1, header, 600, longTailedLine(0)))
	fresh := drawTable(t, 2, header, 600, longTailedLine(0))
	learned := score(t, run, fresh)
	if got := learned.MeanAbsoluteError / (0.1 * meanAbsoluteNormal); !(got < 1.1) {
		t.Errorf("the error is %v times the noise", got)
	}
	if got := score(t, run, drawTable(t, 3, header, 50, longTailedLine(1))).MeanAbsoluteError; !(got < 500) {
		t.Errorf("on wild values the error is %v", got)
	}
	// So few rows get the usual recipe, which must keep the wide clip.
	again := runChosen(t, drawTable(t, 4, header, 30, longTailedLine(0)), initFrom(run), "train.steps=0")
	if got := score(t, again, fresh).Loss; !(math.Abs(got/learned.Loss-1) < 1e-3) {
		t.Errorf("from its weights the loss is %v, and was %v", got, learned.Loss)
	}
}

func TestWhichTablesCountAsNearlyLinear(t *testing.T) {
	// line gives the label a + 0.2 b with that noise. With those shares, b is wild or a gap.
	line := func(noise, wildShare, gapShare float64) func(*rand.Rand) string {
		return func(random *rand.Rand) string {
			a, b := random.NormFloat64(), random.NormFloat64()
			cell := fmt.Sprint(b)
			switch chance := random.Float64(); {
			case chance < wildShare:
				cell = "1e6"
			case chance < wildShare+gapShare:
				cell, b = "", 0
			}
			return fmt.Sprint(a, ",", cell, ",", a+0.2*b+noise*random.NormFloat64())
		}
	}
	collinear := func(random *rand.Rand) string {
		a, difference := random.NormFloat64(), random.NormFloat64()
		return fmt.Sprint(a, ",", a+0.1*difference, ",", difference+0.2*random.NormFloat64())
	}
	for name, c := range map[string]struct {
		line func(*rand.Rand) string
		want bool
	}{
		"exact":     {line(0, 0, 0), true},
		"gaps":      {line(0, 0, 0.1), true},
		"collinear": {collinear, true},
		"noisy":     {line(0.2, 0, 0), false},
		"wild":      {line(0, 0.01, 0), false},
	} {
		text := jobText(runChosen(t, drawTable(t, 1, "a,b,label", 400, c.line), "train.steps=1"))
		if strings.Contains(text, "reach_initializer") != c.want {
			t.Errorf("%s: the job is\n%s", name, text)
		}
	}
}
