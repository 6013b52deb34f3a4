package model_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/host/internal/modeltest"
)

// FuzzMethods runs a method of random host calls. Where the host accepts it, dividing the step must not change its result.
func FuzzMethods(f *testing.F) {
	for seed := range int32(4) {
		f.Add(seed, false)
		f.Add(seed, true)
	}
	f.Fuzz(func(t *testing.T, seed int32, wild bool) {
		job := fmt.Sprintf("%sloss: mse\noptimizer: {type: sgd, learning_rate: 0.05, momentum: 0.5}\n", network)
		job += fmt.Sprintf("method: {type: random, seed: %d, wild: %t}", seed, wild)
		var results [][]float64
		for _, l := range []layout{whole, {"reference", 2, []int{3, 3, 1}, "float32"}} {
			m, err := modeltest.Prepare(t, l.config(t, job, oracleX, oracleY))
			if err != nil && wild {
				continue
			}
			if err != nil {
				t.Fatal(err)
			}
			l.attempt(m, oracleX, oracleY)
			step := l.attempt(m, oracleX, oracleY)
			results = append(results, slices.Concat(weightsOf(m.Value), vector{step.Loss}))
		}
		if !wild {
			modeltest.Near(t, "the weights and the loss", results[1], results[0], 1e-4)
		}
	})
}
