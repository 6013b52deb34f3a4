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
	s.scores = slices.Grow(s.scores[:0], len(logits))[:len(logits)]
	scores := s.scores
	for id, logit := range logits {
		scores[id] = float64(logit)
	}
	if s.settings.RepetitionPenalty != 1 {
		s.penalize()
	}
	highest := math.Inf(-1)
	for id, score := range scores {
		if score <= highest {
			continue
		}
		if math.IsNaN(score) {
			return 0, ErrNotFinite
		}
		best, highest = int32(id), score
	}
	if math.IsInf(highest, 0) {
		return 0, ErrNotFinite
	}
	return best, nil
}

func (s *Sampler) penalize() {
	for id := range s.seen {
		switch {
		case int(id) >= len(s.scores):
		case s.scores[id] < 0:
			s.scores[id] *= s.settings.RepetitionPenalty
		default:
			s.scores[id] /= s.settings.RepetitionPenalty
		}
	}
}

// likeliest returns the tokens that the settings leave. The one with the highest score is among them, with a weight of 1.
func (s *Sampler) likeliest(highest float64) []candidate {
	lowest := math.Inf(-1)
	if k := s.settings.TopK; k > 0 && k < len(s.scores) {
		lowest = kthHighest(s.scores, k)
	}
	scale := newScale(highest, s.settings.Temperature)
	depth, needed := float64(levels), 0.0
	if s.settings.TopP < 1 {
		depth, needed = scale.depthOfShare(s.scores, lowest, s.settings.TopP)
	}
	kept := s.candidates[:0]
	for id, score := range s.scores {
		if own := scale.depth(score); own < depth && score >= lowest {
			kept = append(kept, candidate{int32(id), weightAt(own)})
		}
	}
	s.candidates = kept
	if s.settings.TopP < 1 {
		kept = nucleus(kept, needed)
	}
	return slices.DeleteFunc(kept, func(c candidate) bool { return c.weight < s.settings.MinP })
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

// nucleus returns the fewest candidates, and at least one, that have the needed weight together.
func nucleus(candidates []candidate, needed float64) []candidate {
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Or(cmp.Compare(b.weight, a.weight), cmp.Compare(a.id, b.id)) })
	sum := 0.0
	for i, c := range candidates {
		sum += c.weight
		if sum >= needed {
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
