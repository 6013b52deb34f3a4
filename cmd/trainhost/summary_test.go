package main

import (
	"math"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host"
)

func TestALongNameWidensTheWholeSummary(t *testing.T) {
	test := &host.Evaluation{
		Loss: 1, Accuracy: math.NaN(), MeanAbsoluteError: math.NaN(), Perplexity: math.NaN(),
		Metrics: map[string]float64{"top_5_précision": 0.5},
	}
	var out strings.Builder
	if err := printResult(&out, host.Result{Progress: host.Progress{Test: test}, Dir: "here"}); err != nil {
		t.Fatal(err)
	}
	if want := "test loss             1.0000\ntest top_5_précision  0.5000\nrun directory         here\n"; !strings.HasSuffix(out.String(), want) {
		t.Errorf("got\n%s", out.String())
	}
}
