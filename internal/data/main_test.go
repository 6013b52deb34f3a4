package data

import (
	"flag"
	"log"
	"testing"

	"github.com/trainhost/trainhost/internal/data/share"
)

// TestMain limits the fuzzer's tries at shrinking each input that reaches new code. By default it spends a minute on
// that, in vain: a zip archive or a JSON document has hardly a byte to spare. It also makes the property tests repeatable.
func TestMain(m *testing.M) {
	defaults := map[string]string{"test.fuzzminimizetime": "20x", "rapid.seed": "1", "rapid.checks": "60", "rapid.nofailfile": "true"}
	for name, value := range defaults {
		if err := flag.Set(name, value); err != nil {
			log.Fatal(err)
		}
	}
	share.Smallest, windowSize = 0, 4<<10 // so that ranks divide any data, and fetch it in many turns
	m.Run()
}
