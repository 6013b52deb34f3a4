package model_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host/internal/modeltest"
)

// isKernel says which of the oracle's weights are in a matrix.
func isKernel(i int) bool { return i < 6 || (i >= firstOfOut && i < 15) }

func TestGroupsOfTwoTypesAreClippedTogether(t *testing.T) {
	const job = `loss: mse
optimizer:
  {type: adam, learning_rate: 0.1, epsilon: 0.01, global_clipnorm: 0.1, groups: [{type: sgd, momentum: 0.5, host: {rank: 2}}]}
`
	oracle := func(gradientAt func(vector) vector) oracleStep {
		var adam adamState
		velocity := make(vector, allWeights)
		return func(w vector) (vector, float64) {
			g := gradientAt(w)
			g = g.times(0.1 / max(g.norm(), 0.1))
			velocity = velocity.times(0.5).plus(-0.01, g) // sgd's own default rate
			next := adam.step(w, g)
			for i := range next {
				if isKernel(i) {
					next[i] = w[i] + velocity[i]
				}
			}
			return next, lossAt(w)
		}
	}
	for _, l := range layouts {
		t.Run(fmt.Sprint(l), func(t *testing.T) {
			l.followOracle(t, job, oracle(func(w vector) vector { return slopeOf(lossAt, w) }))
			l.followOracle(t, job+sam, oracle(func(w vector) vector { return samGradient(w, 0) }))
		})
	}
}

func TestEachTypeHasItsOwnSlotsAndAverages(t *testing.T) {
	m := whole.oracleModel(t, `loss: mse
optimizer:
  type: adam
  groups:
    - {variables: "*", type: adamw, use_ema: true, ema_momentum: 1}
    - {variables: out, type: adam}
    - {variables: hidden, host: {rank: 1}, use_ema: false, weight_decay: 0}`)
	slots := slices.DeleteFunc(m.Names(), func(name string) bool { return !strings.Contains(name, "kernel:") })
	want := []string{
		"hidden/kernel:optimizer.adamw:m", "hidden/kernel:optimizer.adamw:v", "hidden/kernel:optimizer.adamw:average",
		"out/kernel:m", "out/kernel:v",
	}
	if !slices.Equal(slots, want) {
		t.Errorf("the slots are %q", slots)
	}
	m.Step()
	first := m.Value("hidden/kernel")
	m.Step()
	modeltest.Near(t, "the saved model", savedWeights(t, m), slices.Concat(first, weightsOf(m.Value)[6:]), 0)
}

func TestAGroupsOptionsMustSuitEachVariablesOptimizer(t *testing.T) {
	const job = network + "loss: mse\noptimizer: {type: adamw, groups: [{type: sgd, variables: out}, {variables: '*/bias', beta_1: 0}]}"
	_, err := modeltest.Prepare(t, whole.config(t, job, oracleX, oracleY))
	if err == nil || !strings.Contains(err.Error(), `matches "out/bias", which sgd updates`) || !strings.Contains(err.Error(), `"beta_1"`) {
		t.Errorf("it gave %v", err)
	}
}
