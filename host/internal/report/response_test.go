package report

import (
	"math"
	"testing"
)

func TestASettingGetsTheScaleThatSpreadsItsValues(t *testing.T) {
	for want, cases := range map[string][][]float64{
		"log":    {{0.001, 0.003, 0.01, 0.03}, {16, 32, 64, 128}, {0, 1e-4, 1e-3, 1e-2}, {0.001, 0.1}},
		"linear": {{0, 0.1, 0.2, 0.3}, {1, 2, 3, 4, 5}, {0.8, 0.9, 0.99}, {-1, 1, 100}, {0, 1}, {5}},
		"even":   {{0.001, 0.01, 0.1, 1e30}, {0, 1e-300, 1e300}},
	} {
		for _, values := range cases {
			a := newSettingAxis(values)
			if a.logarithmic != (want == "log") || a.isEven != (want == "even") {
				t.Errorf("%v: want a %s axis, and got %+v", values, want, a)
			}
			before := 0.0
			for _, value := range values {
				if at := a.place(value); !(at > before && at < 1) {
					t.Errorf("%v: %v is at %v, after %v", values, value, at, before)
				}
				before = a.place(value)
			}
		}
	}
}

func TestALineThatBlowsUpDoesNotFlattenTheOthers(t *testing.T) {
	line := func(last float64) Series { return Series{Points: []Point{{1, 2}, {2, last}}} }
	o := Overlay{Falls: true, Target: math.NaN(), Lines: []Series{line(1), line(1.5), line(1e30)}}
	if a := o.valueAxis(o.Lines); a.low != 1 || a.high != 2 {
		t.Errorf("the axis goes from %v to %v", a.low, a.high)
	}
	if c, _ := o.layOut(); c.Series[0].Path != "M500,0 1000,-10000" {
		t.Errorf("its path is %s", c.Series[0].Path)
	}
}
