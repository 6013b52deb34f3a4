// Package sampling chooses a language model's next token from its logits, as transformers does: the repetition penalty
// comes first, and then the temperature, top-k, top-p and min-p. settings.go says where those come from.
package sampling

import (
	"cmp"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
)

// ErrNotFinite is the error for logits that are no distribution.
var ErrNotFinite = errors.New("the model's logits are NaN or infinite")

// Sampler chooses the tokens of one text.
type Sampler struct {
	settings Settings
	random   *rand.PCG
	// seen holds the tokens of the text so far.
	seen map[int32]bool
	// scores and candidates are working space.
	scores     []float64
	candidates []candidate
}

// candidate is a token that may be chosen. Its weight is proportional to its probability.
type candidate struct {
	id     int32
	weight float64
}

// New returns the sampler of what follows a prompt.
func New(settings Settings, seed int64, prompt []int32) *Sampler {
	s := &Sampler{settings: settings, random: rand.NewPCG(uint64(seed), 0), seen: map[int32]bool{}}
	for _, id := range prompt {
		s.seen[id] = true
	}
	return s
}

// Next chooses a token. A logit of minus infinity rules its token out.
func (s *Sampler) Next(logits []float32) (int32, error) {
	best, err := s.score(logits)
	if err != nil {
		return 0, err
	}
	id := best
	if !s.settings.IsGreedy() {
		id = s.draw(s.likeliest(s.scores[best]))
	}
	s.seen[id] = true
	return id, nil
}

// score sets the scores, and returns the first token with the highest.
func (s *Sampler) score(logits []float32) (best int32, err error) {
	s.scores = s.scores[:0]
	for _, logit := range logits {
		s.scores = append(s.scores, float64(logit))
	}
	for id := range s.seen {
		switch {
		case int(id) >= len(logits):
		case s.scores[id] < 0:
			s.scores[id] *= s.settings.RepetitionPenalty
		default:
			s.scores[id] /= s.settings.RepetitionPenalty
		}
	}
	for id, score := range s.scores {
		if math.IsNaN(score) {
			return 0, ErrNotFinite
		}
		if score > s.scores[best] {
			best = int32(id)
		}
	}
	if len(logits) == 0 || math.IsInf(s.scores[best], 0) {
		return 0, ErrNotFinite
	}
	return best, nil
}

// likeliest returns the tokens that the settings leave. The one with the highest score is among them, with a weight of 1.
func (s *Sampler) likeliest(highest float64) []candidate {
	lowest := math.Inf(-1)
	if k := s.settings.TopK; k > 0 && k < len(s.scores) {
		lowest = kthHighest(s.scores, k)
	}
	s.candidates = s.candidates[:0]
	for id, score := range s.scores {
		if score >= lowest {
			s.candidates = append(s.candidates, candidate{int32(id), math.Exp((score - highest) / s.settings.Temperature)})
		}
	}
	kept := s.candidates
	if s.settings.TopP < 1 {
		kept = nucleus(kept, s.settings.TopP)
	}
	return slices.DeleteFunc(kept, func(c candidate) bool { return c.weight == 0 || c.weight < s.settings.MinP })
}

// kthHighest sorts only the few scores that are among the k highest when it meets them.
func kthHighest(scores []float64, k int) float64 {
	bar := math.Inf(-1)
	highest := make([]float64, 0, 2*k)
	prune := func() {
		slices.SortFunc(highest, func(a, b float64) int { return cmp.Compare(b, a) })
		highest = highest[:k]
		bar = highest[k-1]
	}
	for _, score := range scores {
		if score > bar || len(highest) < k {
			highest = append(highest, score)
		}
		if len(highest) == 2*k {
			prune()
		}
	}
	prune()
	return bar
}

// nucleus returns the fewest candidates, and at least one, that have that share of the weight.
func nucleus(candidates []candidate, share float64) []candidate {
	total := totalWeight(candidates)
	// Those below this weigh less than the rest of the share even together. Most do, and so need no sorting.
	negligible := min((1-share)*total/float64(len(candidates)), 1)
	candidates = slices.DeleteFunc(candidates, func(c candidate) bool { return c.weight < negligible })
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Or(cmp.Compare(b.weight, a.weight), cmp.Compare(a.id, b.id)) })
	sum := 0.0
	for i, c := range candidates {
		sum += c.weight
		if sum >= share*total {
			return candidates[:i+1]
		}
	}
	return candidates
}

func totalWeight(candidates []candidate) (total float64) {
	for _, c := range candidates {
		total += c.weight
	}
	return total
}

// draw takes one random number for each token, from a generator whose sequence no release of Go changes.
func (s *Sampler) draw(candidates []candidate) int32 {
	uniform := float64(s.random.Uint64()>>11) / (1 << 53)
	left := uniform * totalWeight(candidates)
	for _, c := range candidates {
		left -= c.weight
		if left < 0 {
			return c.id
		}
	}
	return candidates[len(candidates)-1].id
}
