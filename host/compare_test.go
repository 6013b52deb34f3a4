package host_test

import (
	"math"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/test/tinymodel"
)

func TestFineTunedRunsAreComparedOnTheirTokens(t *testing.T) {
	texts := plainTexts(t)
	tuned := func(sets ...string) host.Result { // each from its own copy of the model
		return tune(t, tinymodel.Reciter('a', 'b').Write(t), texts, append(sets, "data.test="+texts, "train.steps=1")...)
	}
	slow, fast, cut := tuned(), tuned("optimizer.learning_rate=0.1"), tuned("data.max_length=3")
	c, err := host.Compare(t.Context(), []string{cut.Dir, slow.Dir, fast.Dir}, host.CompareOptions{})
	must(t, err)
	if len(c.Tables) != 2 || len(c.Runs) != 3 || c.Runs[2].Run != cut.Dir || c.Runs[2].Rank != nil {
		t.Fatalf("shorter rows were ranked with the others: %q", c.Tables)
	}
	if best := min(slow.Test.Loss, fast.Test.Loss); math.Abs(*c.Runs[0].TestLoss-best) > 1e-6*best || slow.Test.Loss == fast.Test.Loss {
		t.Errorf("the first test loss is %v, of %v and %v", *c.Runs[0].TestLoss, slow.Test.Loss, fast.Test.Loss)
	}
	if head := c.Tables[0].Head; !slices.Equal(head[:4], []string{"#", "run", "optimizer.learning_rate", "test_loss"}) {
		t.Errorf("the columns are %q", head)
	}
}
