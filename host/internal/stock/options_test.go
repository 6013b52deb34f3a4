package stock_test

import "testing"

func TestTheSDKReadsOptions(t *testing.T) {
	for _, component := range []string{"echo", "echo_pointer"} {
		for options, want := range map[string]string{
			"":                                     `3 unset [] [] ["a"] unset {0 1 } {0 9 kept} true`,
			"count: -7, rate: 0, flag: false":      `-7 0 [] [] ["a"] unset {0 1 } {0 9 kept} false`,
			"count: 1099511627776, rate: 1e-300":   `1099511627776 1e-300 [] [] ["a"] unset {0 1 } {0 9 kept} true`,
			"sizes: 2, scales: 1, words: b":        `3 unset [2] [1] ["b"] unset {0 1 } {0 9 kept} true`,
			`sizes: [1, 2], words: [é, "", "a b"]`: `3 unset [1 2] [] ["é" "" "a b"] unset {0 1 } {0 9 kept} true`,
			"words: [], scales: [0.5, 2]":          `3 unset [] [0.5 2] [] unset {0 1 } {0 9 kept} true`,
			"pad: auto":                            `3 unset [] [] ["a"] {[] auto} {0 1 } {0 9 kept} true`,
			"pad: [1, 2]":                          `3 unset [] [] ["a"] {[1 2] } {0 1 } {0 9 kept} true`,
			"range: {low: -1}, window: {low: 2}":   `3 unset [] [] ["a"] unset {-1 1 } {2 9 kept} true`,
		} {
			refused(t, config{Job: linearJob("{type: "+component+", "+options+"}", "type: sgd", ""), X: floats(1, 1), Y: floats(1, 1)}, ": "+want)
		}
	}
}
