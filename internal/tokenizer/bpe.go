package tokenizer

// Byte-pair encoding starts with a token for each character, and then keeps merging the neighbours whose merge has the lowest
// rank, leftmost first. The tokens are a linked list and the possible merges a heap, so n characters take n log n steps.
// A merge that an earlier one has made impossible stays in the heap, and is dropped when it comes up.

import (
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"
)

const noToken = -1

type bpe struct {
	*vocabulary
	merges map[tokenPair]merge
	// unknown stands for characters that the vocabulary lacks. If there is none they are dropped, as in the library.
	unknown      *string
	fuseUnknown  bool
	ignoreMerges bool
	// byteTokens has the ids of <0x00> to <0xFF>, if unknown characters fall back to them.
	byteTokens []int32
}

type tokenPair struct{ left, right int32 }

type merge struct{ rank, id int32 }

func newBPE(spec modelSpec, v *vocabulary, merges mergeList) (*bpe, error) {
	switch {
	case spec.Dropout != 0:
		return nil, errors.New("BPE dropout is not implemented; set the model's dropout to null")
	case valueOr(spec.Prefix, "") != "":
		return nil, notImplemented("a BPE model with a continuing_subword_prefix")
	case spec.Suffix != "":
		return nil, notImplemented("a BPE model with an end_of_word_suffix")
	}
	m := &bpe{vocabulary: v, unknown: spec.Unknown, fuseUnknown: spec.FuseUnknown, ignoreMerges: spec.IgnoreMerges}
	if spec.ByteFallback {
		for b := range 256 {
			id, ok := v.ids[fmt.Sprintf("<0x%02X>", b)]
			if !ok {
				id = noToken
			}
			m.byteTokens = append(m.byteTokens, id)
		}
	}
	m.merges = make(map[tokenPair]merge, len(v.ids))
	rank := int32(0)
	var joined []byte
	err := merges(func(left, right string) error {
		joined = append(joined[:0], left...)
		joined = append(joined, right...)
		leftID, hasLeft := v.ids[left]
		rightID, hasRight := v.ids[right]
		id, hasJoined := v.ids[string(joined)]
		if !hasLeft || !hasRight || !hasJoined {
			return fmt.Errorf("the merge of %.40q and %.40q needs a token that the vocabulary lacks; get matching files", left, right)
		}
		if rank == maxMerges {
			return fmt.Errorf("there are more than the limit of %d merges", maxMerges)
		}
		m.merges[tokenPair{leftID, rightID}] = merge{rank, id}
		rank++
		return nil
	})
	return m, err
}

func (m *bpe) tokenize(e *encoder, word string) {
	if m.ignoreMerges {
		if id, ok := m.ids[word]; ok {
			e.tokens = append(e.tokens, id)
			return
		}
	}
	e.tokens = slices.Grow(e.tokens, len(word))
	m.spell(e, word)
	e.tokens = e.merger.run(m.merges, e.tokens)
}

// spell appends a token for each character of the word.
func (m *bpe) spell(e *encoder, word string) {
	// An unknown token waits for the next known character, so fallback bytes overtake it, as they do in the library.
	waiting := int32(noToken)
	release := func() {
		if waiting != noToken {
			e.tokens = append(e.tokens, waiting)
			waiting = noToken
		}
	}
	for i, r := range word {
		character := word[i : i+utf8.RuneLen(r)]
		id, known := m.ids[character]
		switch {
		case known:
			release()
			e.tokens = append(e.tokens, id)
		case m.hasBytes(character):
			for _, b := range []byte(character) {
				e.tokens = append(e.tokens, m.byteTokens[b])
			}
		case m.unknown == nil:
		case m.fuseUnknown && waiting != noToken:
		default:
			release()
			waiting = e.unknownID(*m.unknown)
		}
	}
	release()
}

func (m *bpe) hasBytes(character string) bool {
	for _, b := range []byte(character) {
		if m.byteTokens == nil || m.byteTokens[b] == noToken {
			return false
		}
	}
	return true
}

// unknownID fails only for a text that needs the unknown token, since byte-level files name one that they lack.
func (e *encoder) unknownID(unknown string) int32 {
	id, ok := e.vocabulary.ids[unknown]
	if !ok && e.err == nil {
		e.err = fmt.Errorf("the text needs the unknown token %.40q, which the vocabulary lacks; correct the tokenizer's unk_token", unknown)
	}
	return id
}

// A merger is the working space of merging.
type merger struct {
	symbols []symbol
	heap    []candidate
}

// A symbol links a token to its neighbours.
type symbol struct{ previous, next int32 }

// A candidate is the merge of the token at a position with the next one.
type candidate struct {
	// order is the rank above the position.
	order uint64
	id    int32
}

// run merges the tokens in place.
func (m *merger) run(merges map[tokenPair]merge, tokens []int32) []int32 {
	count := int32(len(tokens))
	m.symbols = slices.Grow(m.symbols[:0], len(tokens))
	m.heap = slices.Grow(m.heap[:0], len(tokens))
	consider := func(left, right int32) {
		if left < 0 || right == count {
			return
		}
		if found, ok := merges[tokenPair{tokens[left], tokens[right]}]; ok {
			m.push(candidate{uint64(found.rank)<<32 | uint64(left), found.id})
		}
	}
	for i := range count {
		m.symbols = append(m.symbols, symbol{i - 1, i + 1})
		consider(i, i+1)
	}
	for len(m.heap) > 0 {
		best := m.pop()
		left := int32(uint32(best.order))
		right := m.symbols[left].next
		if tokens[left] == noToken || right == count {
			continue
		}
		if found, ok := merges[tokenPair{tokens[left], tokens[right]}]; !ok || found.id != best.id {
			continue
		}
		tokens[left] = best.id
		tokens[right] = noToken
		next := m.symbols[right].next
		m.symbols[left].next = next
		if next < count {
			m.symbols[next].previous = left
		}
		consider(m.symbols[left].previous, left)
		consider(left, next)
	}
	kept := tokens[:0]
	for i := int32(0); i < count; i = m.symbols[i].next {
		kept = append(kept, tokens[i])
	}
	return kept
}

// push and pop are container/heap's, without its allocation for each item.
func (m *merger) push(c candidate) {
	m.heap = append(m.heap, c)
	i := len(m.heap) - 1
	for ; i > 0 && m.heap[(i-1)/2].order > c.order; i = (i - 1) / 2 {
		m.heap[i] = m.heap[(i-1)/2]
	}
	m.heap[i] = c
}

func (m *merger) pop() candidate {
	size := len(m.heap) - 1
	best, last := m.heap[0], m.heap[size]
	i := 0
	for child := 1; child < size; child = 2*i + 1 {
		if child+1 < size && m.heap[child+1].order < m.heap[child].order {
			child++
		}
		if m.heap[child].order >= last.order {
			break
		}
		m.heap[i] = m.heap[child]
		i = child
	}
	m.heap[i] = last
	m.heap = m.heap[:size]
	return best
}
