package sampling

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
)

// Settings say how tokens are chosen, and how many.
type Settings struct {
	MaxTokens int
	// Temperature is 0 for the likeliest token.
	Temperature float64
	// A TopK of 0, a TopP of 1, a MinP of 0 and a RepetitionPenalty of 1 change nothing.
	TopK                          int
	TopP, MinP, RepetitionPenalty float64
}

var (
	// usual is for a model whose publisher has no advice. Greedy text soon repeats itself, and that of the whole distribution rambles.
	usual = Settings{MaxTokens: 512, Temperature: 0.7, TopP: 0.9, RepetitionPenalty: 1}
	// transformersDefaults are what a file that asks for sampling means by the keys that it leaves out.
	transformersDefaults = Settings{MaxTokens: usual.MaxTokens, Temperature: 1, TopK: 50, TopP: 1, RepetitionPenalty: 1}
)

// IsGreedy reports whether no random numbers are drawn.
func (s Settings) IsGreedy() bool { return s.Temperature == 0 }

// String gives the flags for the settings that have an effect on each token.
func (s Settings) String() string {
	flags := fmt.Sprintf("--temperature %g", s.Temperature)
	if !s.IsGreedy() && s.TopK > 0 {
		flags += fmt.Sprintf(" --top-k %d", s.TopK)
	}
	if !s.IsGreedy() && s.TopP < 1 {
		flags += fmt.Sprintf(" --top-p %g", s.TopP)
	}
	if !s.IsGreedy() && s.MinP > 0 {
		flags += fmt.Sprintf(" --min-p %g", s.MinP)
	}
	if s.RepetitionPenalty != 1 {
		flags += fmt.Sprintf(" --repetition-penalty %g", s.RepetitionPenalty)
	}
	return flags
}

// Changes are the settings that someone has stated. The others are nil.
type Changes struct {
	MaxTokens, TopK                            *int
	Temperature, TopP, MinP, RepetitionPenalty *float64
}

// rule is what one setting may be, and its names on the command line and in generation_config.json.
type rule struct {
	flag, key, wanted string
	holds             bool
}

// broken returns the first rule that the changes break, or nil. No comparison holds for NaN.
func (c Changes) broken() *rule {
	s := c.applyTo(usual)
	for _, r := range []rule{
		{"--max-tokens", "max_new_tokens", "at least 1", s.MaxTokens >= 1},
		{"--temperature", "temperature", "a finite number, 0 or more", s.Temperature >= 0 && !math.IsInf(s.Temperature, 1)},
		{"--top-k", "top_k", "0 or more", s.TopK >= 0},
		{"--top-p", "top_p", "from 0 to 1", s.TopP >= 0 && s.TopP <= 1},
		{"--min-p", "min_p", "from 0 to 1", s.MinP >= 0 && s.MinP <= 1},
		{"--repetition-penalty", "repetition_penalty", "from 0.01 to 100", s.RepetitionPenalty >= 0.01 && s.RepetitionPenalty <= 100},
	} {
		if !r.holds {
			return &r
		}
	}
	return nil
}

// Check refuses a user's value that is out of range.
func (c Changes) Check() error {
	if r := c.broken(); r != nil {
		return fmt.Errorf("%s must be %s", r.flag, r.wanted)
	}
	return nil
}

func (c Changes) applyTo(s Settings) Settings {
	assign(&s.MaxTokens, c.MaxTokens)
	assign(&s.Temperature, c.Temperature)
	assign(&s.TopK, c.TopK)
	assign(&s.TopP, c.TopP)
	assign(&s.MinP, c.MinP)
	assign(&s.RepetitionPenalty, c.RepetitionPenalty)
	return s
}

func assign[T any](setting, stated *T) {
	if stated != nil {
		*setting = *stated
	}
}

// Published is what a model's generation_config.json asks for.
type Published struct {
	// NotApplied lists its keys that would change a text in transformers, and do not here.
	NotApplied []string

	settings Settings
	// isGreedy says that do_sample is false.
	isGreedy bool
}

// With returns the settings of one text. A change that only sampling has a use for turns that on.
func (p Published) With(c Changes) Settings {
	s := p.settings
	if p.isGreedy && c.TopK == nil && c.TopP == nil && c.MinP == nil {
		s.Temperature = 0
	}
	return c.applyTo(s)
}

// ReadPublished takes the decoded file, which is nil for a model without one.
func ReadPublished(file map[string]any) (Published, error) {
	var stated Changes
	var doSample *bool
	var p Published
	applied := map[string]any{
		"do_sample": &doSample, "max_new_tokens": &stated.MaxTokens, "temperature": &stated.Temperature, "top_k": &stated.TopK,
		"top_p": &stated.TopP, "min_p": &stated.MinP, "repetition_penalty": &stated.RepetitionPenalty,
	}
	for _, key := range slices.Sorted(maps.Keys(file)) {
		setting, isApplied := applied[key]
		if !isApplied {
			if changesText(key, file[key]) {
				p.NotApplied = append(p.NotApplied, key)
			}
			continue
		}
		text, err := json.Marshal(file[key])
		if err != nil || json.Unmarshal(text, setting) != nil {
			return Published{}, fmt.Errorf("%s cannot be %.40s", key, text)
		}
	}
	if stated.TopK != nil && *stated.TopK == -1 { // vLLM's spelling of no limit
		*stated.TopK = 0
	}
	if r := stated.broken(); r != nil {
		return Published{}, fmt.Errorf("%s must be %s", r.key, r.wanted)
	}
	p.settings = stated.applyTo(usual)
	if doSample != nil && *doSample {
		p.settings = stated.applyTo(transformersDefaults)
	}
	p.isGreedy = doSample != nil && !*doSample
	return p, nil
}

// bookkeeping lists the keys that do not decide a token. The ends of a text are read with the tokenizer.
var bookkeeping = strings.Fields("bos_token_id eos_token_id pad_token_id transformers_version use_cache cache_implementation " +
	"return_dict_in_generate chat_format trust_remote_code")

// offAtOne lists the keys that change nothing when they are 1. All others change nothing when they are 0, false or empty.
var offAtOne = strings.Fields("num_beams num_beam_groups num_return_sequences typical_p length_penalty guidance_scale " +
	"encoder_repetition_penalty")

func changesText(key string, value any) bool {
	if slices.Contains(bookkeeping, key) || strings.HasPrefix(key, "_") || strings.HasPrefix(key, "output_") {
		return false
	}
	switch value := value.(type) {
	case nil:
		return false
	case bool:
		return value
	case []any:
		return len(value) > 0
	case json.Number:
		number, _ := value.Float64()
		if slices.Contains(offAtOne, key) {
			return number != 1
		}
		return number != 0
	}
	return true
}
