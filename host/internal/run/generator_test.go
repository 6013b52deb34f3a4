package run

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"go.uber.org/zap"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/internal/test/tinymodel"
	"github.com/trainhost/trainhost/internal/test/tokenizertest"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func TestTheCacheGivesWhatAWholePassGives(t *testing.T) {
	const positions = 300
	tiny := tinymodel.Llama()
	tiny.Config["max_position_embeddings"] = positions
	folder := tiny.Write(t)
	options := map[string]any{"tie_word_embeddings": true}
	for key, value := range tiny.Config {
		if number, ok := value.(int); ok && key != "eos_token_id" {
			options[key] = number
		}
	}
	whole := modeltest.NewArchitecture(t, modeltest.ArchitectureConfig{
		ModelType: "llama", Task: abi.TaskCausalLM, Options: options, NoExamples: true, Weights: tiny.Weights, Device: "cpu",
	})
	// Each text is given at these lengths. The first outgrows the caches twice, and the second's last chunk would pass their end.
	texts := [][]int{{5, 6, 7, 127, 128, 129, 130, 256, 257, positions}, {positions - 1, positions}, {1, 2}}
	random := rand.New(rand.NewPCG(3, 4))
	ids := make([][]int, len(texts))
	for text := range texts {
		for range positions {
			ids[text] = append(ids[text], random.IntN(tokenizertest.Size))
		}
	}
	want := whole.Logits(modeltest.Texts{IDs: ids})

	for _, device := range []string{"cpu", "reference", "pjrt"} {
		t.Run(device, func(t *testing.T) {
			env := Environment{Logger: zap.NewNop(), Threads: 1}
			if device == "pjrt" {
				env.PJRTLibrary = tooltest.PJRT(t)
			}
			g, err := openGenerator(t.Context(), folder, GeneratorOptions{Environment: env, Device: device}, 128)
			tooltest.Check(t, err)
			defer g.Close()
			for text, lengths := range texts {
				g.logits.Reset()
				var given []int32
				for _, length := range lengths {
					for _, id := range ids[text][len(given):length] {
						given = append(given, int32(id))
					}
					logits, err := g.logits.Logits(t.Context(), given)
					tooltest.Check(t, err)
					var got []float64
					for _, logit := range logits {
						got = append(got, float64(logit))
					}
					last := want[text][(length-1)*tokenizertest.Size:][:tokenizertest.Size]
					modeltest.Near(t, fmt.Sprintf("text %d at %d tokens", text, length), got, last, 1e-4)
				}
			}
		})
	}
}
