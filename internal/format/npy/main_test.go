package npy

import (
	"flag"
	"log"
	"testing"
)

// TestMain limits the fuzzer's tries at shrinking each input that reaches new code. By default it spends a minute on
// that, in vain: a zip archive or a JSON document has hardly a byte to spare.
func TestMain(m *testing.M) {
	if err := flag.Set("test.fuzzminimizetime", "20x"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}
