package job

import (
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/trainhost/trainhost/abi"
)

// anyText mixes arbitrary characters with all that means something to YAML.
var anyText = rapid.Custom(func(t *rapid.T) string {
	special := rapid.SampledFrom([]string{
		" ", "\t", "\n", "\r", "\r\n", "\x00", "\x7f", "\u0085", "\u00a0", "\u2028", "\ufeff", "\U0010ffff",
		`"`, "'", `\`, `\n`, `\x`, `\u`,
		"#", ":", ": ", ",", "-", "- ", "?", "[", "]", "{", "}", "&", "*", "!", "|", ">", "%", "@", "`", "=", "~", "<<", "---", "...",
		"null", "NULL", "nUll", "true", "True", "yes", "No", "on", "y", "N", ".inf", "-.INF", ".nan",
		"0", "1", "_", ".", "e", "1e3", "0x1f", "0o7",
		"010", "1_000", "2001-01-01", "12:30", "!!binary", "a", "/",
	})
	return strings.Join(rapid.SliceOfN(rapid.OneOf(special, rapid.StringN(0, 3, -1)), 0, 4).Draw(t, "parts"), "")
})

func TestAnyTextAndNumberReadBack(t *testing.T) {
	const seeds = 1000
	withProbe := Catalog{"mse": catalog["mse"], "sgd": catalog["sgd"], "probe": {Component: abi.Component{
		Name: "probe", Kind: abi.KindLayer, Options: []abi.Option{
			{Name: "text", Type: abi.TypeString}, {Name: "texts", Type: abi.TypeStrings},
			{Name: "floats", Type: abi.TypeFloats}, {Name: "ints", Type: abi.TypeInts},
		},
	}}}
	read := func(text []byte, overrides ...Override) *Job {
		t.Helper()
		j, err := Parse("job.yaml", text, overrides...)
		if err == nil {
			err = j.Bind(withProbe)
		}
		if err != nil {
			t.Fatalf("%v\n%s", err, text)
		}
		return j
	}
	anyBytes := rapid.Map(rapid.SliceOfN(rapid.Byte(), 0, 5), func(b []byte) string { return string(b) })
	edges := rapid.SampledFrom([]float64{math.Copysign(0, -1), 1e21, 1e-7, 1 << 53, 1 << 63, math.MaxFloat64, math.SmallestNonzeroFloat64})
	for seed := range seeds {
		layer := map[string]any{
			"type": "probe", "text": anyText.Example(seed), "texts": rapid.SliceOf(rapid.OneOf(anyText, anyBytes)).Example(seed),
			"floats": rapid.SliceOf(rapid.OneOf(rapid.Float64(), edges)).Example(seed), "ints": rapid.SliceOf(rapid.Int64()).Example(seed),
		}
		weights := map[string]float64{anyText.Example(seeds + seed): 2}
		was := read([]byte(small), Flag("test", "model", []any{layer}), Flag("test", "loss.host.class_weights", weights))
		text := was.YAML(".")
		now := read(text)
		// Printing tells -0 from 0.
		got, want := fmt.Sprintf("%#v", now.Model[0].Options), fmt.Sprintf("%#v", was.Model[0].Options)
		if got != want || !reflect.DeepEqual(now.Losses[0].Weighting.Weights, was.Losses[0].Weighting.Weights) {
			t.Fatalf("seed %d: wrote\n%s%#v\nand read\n%s%#v\nfrom\n%s", seed, want, weights, got, now.Losses[0].Weighting.Weights, text)
		}
	}
}
