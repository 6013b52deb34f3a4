package host_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tinymodel"
	"github.com/trainhost/trainhost/internal/test/tokenizertest"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// openGenerator also returns what the generator tells the user.
func openGenerator(t *testing.T, from string, options host.GeneratorOptions) (*host.Generator, *observer.ObservedLogs) {
	t.Helper()
	core, notices := observer.New(zap.InfoLevel)
	options.Threads, options.Logger = 1, zap.New(core)
	g, err := host.OpenGenerator(t.Context(), from, options)
	must(t, err)
	t.Cleanup(func() { _ = g.Close() })
	return g, notices
}

func greedy(maxTokens int) host.GenerateOptions {
	return host.GenerateOptions{Temperature: new(0.0), MaxTokens: &maxTokens}
}

func generate(t *testing.T, g *host.Generator, prompt string, options host.GenerateOptions) host.Generation {
	t.Helper()
	made, err := g.Generate(t.Context(), prompt, options)
	must(t, err)
	return made
}

func asked(question string) []host.Message { return []host.Message{{Role: "user", Content: question}} }

func TestAModelTunedOnChatsAnswersThemAndStops(t *testing.T) {
	answers := map[string]string{"the cat": "sat on the mat", "the dog": "is good", "a film": "no"}
	var rows strings.Builder
	for _, question := range []string{"the cat", "the dog", "a film"} {
		fmt.Fprintf(&rows, `{"messages": [{"role": "user", "content": %q}, {"role": "assistant", "content": %q}]}`+"\n",
			question, answers[question])
	}
	tiny := tinymodel.Llama()
	for i := range tinymodel.Width {
		tiny.Weights["model.norm.weight"].Set(i, 4) // or no adapter could make a token stand out
	}
	model, chats := tiny.Write(t), textFile(t, "chats.jsonl", rows.String())
	for _, lora := range []string{"pretrained.lora=false", "pretrained.lora={rank: 8}"} {
		g, notices := openGenerator(t, tune(t, model, chats, lora, "train.steps=120").Dir, host.GeneratorOptions{})
		for question, answer := range answers {
			ctx, cancel := context.WithCancel(t.Context()) // a generator outlives the context of a call
			made, err := g.Chat(ctx, asked(question), greedy(math.MaxInt))
			cancel()
			if err != nil || made.Text != answer || made.Ending != host.EndedByModel {
				t.Errorf("with %s, the reply to %q is %+v, %v", lora, question, made, err)
			}
		}
		before := notices.FilterMessageSnippet("add --chat").Len()
		generate(t, g, "the cat", greedy(1))
		if after := notices.FilterMessageSnippet("add --chat").Len(); before != 0 || after != 1 {
			t.Errorf("the notices are %v", notices.All())
		}
	}
}

func TestATextIsStreamedInWholeCharactersUntilItEnds(t *testing.T) {
	tiny := tinymodel.Reciter('a', 0xE2, 0x82, 0xAC, 'b', 'c') // a€bc
	endless, _ := openGenerator(t, tiny.Write(t), host.GeneratorOptions{})
	tiny.Files["generation_config.json"] = []byte(`{"eos_token_id": [7, 99], "num_beams": 3}`)
	stopping, notices := openGenerator(t, tiny.Write(t), host.GeneratorOptions{})
	if notices.FilterMessageSnippet("not applied: num_beams").Len() != 1 {
		t.Errorf("the notices are %v", notices.All())
	}
	for _, c := range []struct {
		generator         *host.Generator
		prompt, maxTokens int
		pieces            []string
		ending            host.Ending
	}{
		{stopping, 1, 100, []string{"a", "€", "b"}, host.EndedByModel},
		{endless, 1, 5, []string{"a", "€", "b"}, host.EndedAtMaxTokens},
		{endless, 1, 3, []string{"a", "\uFFFD"}, host.EndedAtMaxTokens},
		{endless, tinymodel.Positions - 3, 100, []string{"a", "€"}, host.EndedAtLastPosition},
	} {
		var pieces []string
		options := host.GenerateOptions{MaxTokens: &c.maxTokens, Stream: func(piece string) error {
			pieces = append(pieces, piece)
			return nil
		}}
		made := generate(t, c.generator, strings.Repeat("z", c.prompt), options)
		if !slices.Equal(pieces, c.pieces) || made.Text != strings.Join(pieces, "") || made.Ending != c.ending || made.PromptTokens != c.prompt {
			t.Errorf("got %+v in the pieces %q, want %q and %s", made, pieces, c.pieces, c.ending)
		}
	}

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	enough := errors.New("enough")
	made, err := endless.Generate(ctx, "z", host.GenerateOptions{Stream: func(string) error { return enough }})
	if !errors.Is(err, enough) || made.Text != "a" {
		t.Errorf("a stream that fails gives %+v and %v", made, err)
	}
	made, err = endless.Generate(ctx, "z", host.GenerateOptions{Stream: func(string) error {
		cancel()
		return nil
	}})
	if !errors.Is(err, context.Canceled) || made.Text != "a" {
		t.Errorf("cancelling gives %+v and %v", made, err)
	}
}

func TestTheSeedDecidesASampledText(t *testing.T) {
	g, notices := openGenerator(t, tinymodel.Llama().Write(t), host.GeneratorOptions{})
	seeded := func(seed int64) string { return generate(t, g, "the cat", host.GenerateOptions{Seed: &seed}).Text }
	first, second := generate(t, g, "the cat", host.GenerateOptions{}), generate(t, g, "the cat", host.GenerateOptions{})
	if first.Seed == second.Seed || seeded(first.Seed) != first.Text || seeded(1) == seeded(2) {
		t.Errorf("the texts are %+v and %+v", first, second)
	}
	if want := fmt.Sprint("sampling with --temperature 0.7 --top-p 0.9 --seed ", first.Seed); notices.All()[0].Message != want {
		t.Errorf("the notices are %v", notices.All())
	}
}

func TestAnArchitectureWithoutACacheSeesTheWholeText(t *testing.T) {
	const size, tokens = tokenizertest.Size, 40
	tiny := tinymodel.Model{
		Config:  map[string]any{"model_type": "forgetful"},
		Weights: tinymodel.Random(map[string]tensor.Shape{"table": {size, size}}),
		Files:   tokenizertest.ByteLevel(),
	}
	ids, sums := []int32{'z'}, make([]float64, size)
	swing := func(sum float64) float64 { return sum * math.Sin(9*sum) }
	for range tokens {
		best := 0
		for id := range sums {
			sums[id] += tiny.Weights["table"].At(int(ids[len(ids)-1])*size + id)
			if swing(sums[id]) > swing(sums[best]) {
				best = id
			}
		}
		ids = append(ids, int32(best))
	}
	folder := tiny.Write(t)
	_, err := host.OpenGenerator(t.Context(), folder, host.GeneratorOptions{})
	wantJobError(t, err, `"forgetful" is not implemented`, "--plugin")
	g, _ := openGenerator(t, folder, host.GeneratorOptions{Plugins: []host.Plugin{{Wasm: modeltest.Build(t, "testdata/layers").Wasm}}})
	if got, want := generate(t, g, "z", greedy(tokens)).Text, tokenizertest.Load(t, tiny.Files).Decode(ids[1:]); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestGenerationStaysWithinItsMemory(t *testing.T) {
	tiny := tinymodel.Llama()
	tiny.Config["max_position_embeddings"] = 1 << 20
	folder, long := tiny.Write(t), strings.Repeat("z y x w ", 100)
	roomy, _ := openGenerator(t, folder, host.GeneratorOptions{})
	tight, _ := openGenerator(t, folder, host.GeneratorOptions{Limits: host.Limits{JobMemory: 2 << 20}})
	_, err := tight.Generate(t.Context(), strings.Repeat("z", 100_000), greedy(1))
	wantJobError(t, err, "a text of 100000 tokens needs 16 MiB more for its key-value cache", "--max-memory")
	// The scores of the longest chunk would take twice the limit.
	if got, want := generate(t, tight, long, greedy(8)), generate(t, roomy, long, greedy(8)); got.Text != want.Text || got.Tokens != 8 {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestWhatCannotBeGeneratedIsRefused(t *testing.T) {
	tiny := tinymodel.Llama()
	tiny.Config["vocab_size"] = tokenizertest.TurnStart
	embeddings := tiny.Weights["model.embed_tokens.weight"]
	embeddings.Shape = tensor.Shape{tokenizertest.TurnStart, tinymodel.Width}
	embeddings.Data = embeddings.Data[:embeddings.Type().Bytes()]
	g, _ := openGenerator(t, tiny.Write(t), host.GeneratorOptions{})
	for prompt, want := range map[string]string{
		strings.Repeat("z", tinymodel.Positions+1): "has 65 tokens, and the model takes at most 64",
		strings.Repeat("z", host.MaxPromptBytes+1): "limit of 16 MiB",
		"caf\xe9":   "not valid UTF-8",
		"a <|end|>": `the token "<|end|>"`,
	} {
		_, err := g.Generate(t.Context(), prompt, greedy(1))
		wantJobError(t, err, want)
	}
	_, err := g.Generate(t.Context(), "z", host.GenerateOptions{TopP: new(math.NaN())})
	wantJobError(t, err, "--top-p must be from 0 to 1")
	_, err = g.Chat(t.Context(), asked(" "), greedy(1))
	wantJobError(t, err, "nothing to reply to")
	_, err = g.Chat(t.Context(), []host.Message{{Role: "User", Content: "z"}}, greedy(1))
	wantJobError(t, err, `the role "User"`)
	if made := generate(t, g, "", greedy(1)); made.PromptTokens != 1 {
		t.Errorf("an empty prompt gives %+v", made)
	}

	classifier := tinymodel.DistilBERT("bad", "good").Write(t)
	for from, want := range map[string]string{
		classifier: "no causal language model",
		tune(t, classifier, labelledTexts(t, 0, 1), "train.steps=0").Dir: "the run's task is classification",
		finish(t, t.TempDir(), smallJob(t, "train.steps=0")).Dir:         "only a run of a pretrained language model",
		t.TempDir():             "config.json",
		"distilbert/distilgpt2": "hf:NAME",
	} {
		_, err := host.OpenGenerator(t.Context(), from, host.GeneratorOptions{})
		wantJobError(t, err, want)
	}
	_, err = host.OpenGenerator(t.Context(), classifier, host.GeneratorOptions{Root: t.TempDir()})
	wantJobError(t, err, "outside")
}

func TestNaNLogitsAreAnErrorThatSpoilsNoLaterText(t *testing.T) {
	tiny := tinymodel.Reciter('a', 'b')
	tiny.Weights["model.embed_tokens.weight"].Set('!'*tinymodel.Width, math.NaN())
	g, _ := openGenerator(t, tiny.Write(t), host.GeneratorOptions{})
	_, err := g.Generate(t.Context(), strings.Repeat("z", 30)+"!", greedy(3))
	wantError(t, err, "after 31 tokens, the model's logits are NaN")
	if made := generate(t, g, "z", greedy(3)); made.Text != "aba" {
		t.Errorf("got %+v", made)
	}
}

func TestGreedyTextAgainstTransformers(t *testing.T) {
	python := tooltest.NeedTorch(t)
	type request struct {
		Folder, Prompt string
		Chat           bool
	}
	var requests []request
	for _, settings := range []string{`{}`, `{"do_sample": true, "temperature": 0.6, "repetition_penalty": 1.3}`} {
		tiny := tinymodel.Llama()
		tiny.Config["max_position_embeddings"] = 600
		tiny.Files["generation_config.json"] = []byte(settings)
		folder := tiny.Write(t)
		for _, prompt := range []string{"the cat sat", strings.Repeat("hello wörld, ", 40)} {
			requests = append(requests, request{folder, prompt, false}, request{folder, prompt, true})
		}
	}
	const maxTokens = 200
	given, err := json.Marshal(requests)
	must(t, err)
	var texts []string
	must(t, json.Unmarshal(python.Run(t, "testdata/greedy_texts.py", string(given), fmt.Sprint(maxTokens)), &texts))
	for i, r := range requests {
		g, _ := openGenerator(t, r.Folder, host.GeneratorOptions{})
		made, err := g.Generate(t.Context(), r.Prompt, greedy(maxTokens))
		if r.Chat {
			made, err = g.Chat(t.Context(), append([]host.Message{{Role: "system", Content: "be good"}}, asked(r.Prompt)...), greedy(maxTokens))
		}
		if err != nil || made.Text != texts[i] || made.Text == "" {
			t.Errorf("request %d gives %q and %v, want %q", i, made.Text, err, texts[i])
		}
	}
}
