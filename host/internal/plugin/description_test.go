package plugin

import (
	"strings"
	"testing"

	"github.com/trainhost/trainhost/abi"
)

func TestOnlyAMetricTalliesOrSaysWhatIsBetter(t *testing.T) {
	for want, component := range map[string]abi.Component{
		"its kind is loss":           {Kind: abi.KindLoss, Tally: true},
		"its kind is layer":          {Kind: abi.KindLayer, Better: "lower"},
		`"max", not higher or lower`: {Kind: abi.KindMetric, Better: "max"},
	} {
		err := checkComponent(&component)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
