package sampling

import (
	"encoding/json"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

var plain = Settings{MaxTokens: 1, Temperature: 1, TopP: 1, RepetitionPenalty: 1}

func TestTokensComeAsOftenAsTheSettingsSay(t *testing.T) {
	var logits []float32
	for _, p := range []float64{0.1, 0.4, 0, 0.2, 0.3} {
		logits = append(logits, float32(math.Log(p)))
	}
	for name, c := range map[string]struct {
		changes Changes
		// weights are proportional to the probabilities.
		weights []float64
	}{
		"plain":                       {Changes{}, []float64{1, 4, 0, 2, 3}},
		"greedy":                      {Changes{Temperature: new(0.0), TopK: new(3)}, []float64{0, 1, 0, 0, 0}},
		"the least temperature":       {Changes{Temperature: new(5e-324)}, []float64{0, 1, 0, 0, 0}},
		"cool":                        {Changes{Temperature: new(0.5)}, []float64{1, 16, 0, 4, 9}},
		"top-k":                       {Changes{TopK: new(2)}, []float64{0, 4, 0, 0, 3}},
		"a top-k above the tokens":    {Changes{TopK: new(9)}, []float64{1, 4, 0, 2, 3}},
		"top-p":                       {Changes{TopP: new(0.71)}, []float64{0, 4, 0, 2, 3}},
		"a top-p of 0":                {Changes{TopP: new(0.0)}, []float64{0, 1, 0, 0, 0}},
		"top-p after top-k":           {Changes{TopP: new(0.71), TopK: new(3)}, []float64{0, 4, 0, 0, 3}},
		"top-p after the temperature": {Changes{TopP: new(0.71), Temperature: new(0.5)}, []float64{0, 16, 0, 0, 9}},
		"min-p":                       {Changes{MinP: new(0.4)}, []float64{0, 4, 0, 2, 3}},
	} {
		const draws = 20_000
		sampler, counts, total := New(c.changes.applyTo(plain), 1, nil), make([]float64, len(logits)), 0.0
		for range draws {
			id, err := sampler.Next(logits)
			if err != nil {
				t.Fatal(err)
			}
			counts[id]++
		}
		for _, weight := range c.weights {
			total += weight
		}
		for id, weight := range c.weights {
			p := weight / total
			if math.Abs(counts[id]-draws*p) > 4*math.Sqrt(draws*p*(1-p)) {
				t.Errorf("%s: the tokens came %v times, want the proportions %v", name, counts, c.weights)
			}
		}
	}
}

func TestTheShortcutsKeepWhatSortingWould(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var scores []float64
		var candidates []candidate
		for id := range 2 + random.Int32N(300) {
			scores = append(scores, math.Round(8*random.NormFloat64())/3) // with ties
			candidates = append(candidates, candidate{id: id})
		}
		sorted := slices.Sorted(slices.Values(scores))
		slices.Reverse(sorted)
		if k := 1 + random.IntN(len(scores)-1); kthHighest(scores, k) != sorted[k-1] {
			t.Fatalf("number %d of %v is not %v", k, sorted, kthHighest(scores, k))
		}
		for id, score := range scores {
			candidates[id].weight = math.Exp(score - sorted[0])
		}
		share, want := random.Float64(), 0
		for left := share * totalWeight(candidates); left > 0; want++ {
			left -= math.Exp(sorted[want] - sorted[0])
		}
		sampler := New(Changes{TopP: &share}.applyTo(plain), 0, nil)
		sampler.scores = scores
		if got := len(sampler.likeliest(sorted[0])); got != want {
			t.Fatalf("the share %v of %v has %d tokens, want %d", share, sorted, got, want)
		}
	}
}

func TestWeightsAreExponentials(t *testing.T) {
	for depth := 0.0; depth < levels; depth += 0.37 {
		if got, want := weightAt(depth), math.Exp(-depth/levelsPerUnit); math.Abs(got/want-1) > 5e-8 {
			t.Fatalf("the weight at %v is %v, want %v", depth, got, want)
		}
	}
}

func TestThePenaltyLowersEachSeenTokenOnce(t *testing.T) {
	settings := Changes{Temperature: new(0.0), RepetitionPenalty: new(2.0)}.applyTo(plain)
	for _, logits := range [][]float32{{10, 7, 6}, {-2, -3, -3.5}} {
		sampler := New(settings, 0, []int32{0, 0, 0})
		for _, want := range []int32{1, 2, 0, 0} {
			if got, err := sampler.Next(logits); got != want || err != nil {
				t.Errorf("%v gave %d and %v, want %d", logits, got, err, want)
			}
		}
	}
}

func TestLogitsThatAreNoDistributionAreAnError(t *testing.T) {
	nan, inf := float32(math.NaN()), float32(math.Inf(1))
	for _, logits := range [][]float32{{1, nan, 2}, {nan}, {1, inf}, {-inf, -inf}, {}} {
		if _, err := New(plain, 0, nil).Next(logits); !errors.Is(err, ErrNotFinite) {
			t.Errorf("%v gave %v", logits, err)
		}
	}
}

func read(t *testing.T, text string) (Published, error) {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var file map[string]any
	if err := decoder.Decode(&file); err != nil {
		t.Fatal(err)
	}
	return ReadPublished(file)
}

func TestTheFileGivesTheDefaults(t *testing.T) {
	for _, c := range []struct {
		file    string
		changes Changes
		want    string
	}{
		{`null`, Changes{}, "--temperature 0.7 --top-p 0.9"},
		{`{"top_p": null, "temperature": 0.2, "top_k": -1}`, Changes{}, "--temperature 0.2 --top-p 0.9"},
		{`{"do_sample": true, "min_p": 0.1}`, Changes{}, "--temperature 1 --top-k 50 --min-p 0.1"},
		{`{"do_sample": true, "top_k": 20, "top_p": 0.8}`, Changes{TopK: new(0)}, "--temperature 1 --top-p 0.8"},
		{`{"do_sample": true, "repetition_penalty": 1.1}`, Changes{Temperature: new(0.0)}, "--temperature 0 --repetition-penalty 1.1"},
		{`{"do_sample": false, "temperature": 0.6}`, Changes{}, "--temperature 0"},
		{`{"do_sample": false, "temperature": 0.6}`, Changes{TopP: new(0.5)}, "--temperature 0.6 --top-p 0.5"},
	} {
		published, err := read(t, c.file)
		if got := published.With(c.changes).String(); got != c.want || err != nil {
			t.Errorf("%s gives %q and %v, want %q", c.file, got, err, c.want)
		}
	}
}

func TestWhatTheFileAsksInVainIsListed(t *testing.T) {
	published, err := read(t, `{"_from_model_config": true, "eos_token_id": [1, 2], "num_beams": 4, "typical_p": 1.0, "min_length": 0,
		"no_repeat_ngram_size": 3, "suppress_tokens": [], "bad_words_ids": [[5]], "early_stopping": false, "max_new_tokens": 7}`)
	want := []string{"bad_words_ids", "no_repeat_ngram_size", "num_beams"}
	if err != nil || !slices.Equal(published.NotApplied, want) || published.With(Changes{}).MaxTokens != 7 {
		t.Errorf("got %+v and %v", published, err)
	}
	for file, want := range map[string]string{`{"top_p": 2}`: "top_p must be from 0 to 1", `{"top_k": "many"}`: `top_k cannot be "many"`} {
		if _, err := read(t, file); err == nil || err.Error() != want {
			t.Errorf("%s gave %v", file, err)
		}
	}
}
