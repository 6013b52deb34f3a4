package cpu_test

import (
	"fmt"
	"testing"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/cpu"
)

// BenchmarkAttention times a forward and a backward pass on one thread, and one query's forward pass.
func BenchmarkAttention(b *testing.B) {
	plain := func(a *attender) value { return a.attend(a.scores()) }
	causal := causalAttention
	dropping := func(a *attender) value { return a.mix(a.dropout(a.softmax(a.hide(a.causal(), a.scores())))) }
	grouped := func(a *attender) value { return a.stacked(a.causal(), func(weights value) value { return weights }) }
	for _, c := range []struct {
		name                        string
		spell                       func(a *attender) value
		batch, queries, keys, width int
	}{
		{"plain", plain, 256, 16, 16, 32}, {"plain", plain, 128, 32, 32, 16}, {"plain", plain, 32, 65, 65, 64}, {"plain", plain, 4, 197, 197, 64},
		{"causal", causal, 8, 128, 128, 64}, {"causal", causal, 2, 512, 512, 64}, {"causal", causal, 2, 512, 512, 32},
		{"causal", causal, 1, 1024, 1024, 128}, {"causal", causal, 1, 4096, 4096, 64}, {"dropout", dropping, 2, 512, 512, 64},
		{"token", grouped, 1, 1, 128, 64}, {"token", grouped, 1, 1, 2048, 64},
	} {
		b.Run(fmt.Sprintf("%s/%dx%dx%dx%d", c.name, c.batch, c.queries, c.keys, c.width), func(b *testing.B) {
			a := newAttender()
			a.batch, a.queries, a.keys, a.width = c.batch, c.queries, c.keys, c.width
			output := c.spell(a)
			step := a.finish(b, output)
			if c.queries > 1 {
				step = a.step(b, output)
			}
			device := open(b, cpu.Config{Threads: 1})
			executable, err := device.Compile(alone(step))
			must(b, err)
			feeds := []devices.Feed{a.Feed}
			_, err = executable.Run(b.Context(), feeds)
			must(b, err)
			for b.Loop() {
				_, err = executable.Run(b.Context(), feeds)
				must(b, err)
			}
		})
	}
}
