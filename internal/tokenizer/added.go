package tokenizer

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/trainhost/trainhost/internal/tokenizer/chars"
)

// An addedToken is found in the text as a whole, before the text is split into words.
type addedToken struct {
	ID         int32  `json:"id"`
	Content    string `json:"content"`
	SingleWord bool   `json:"single_word"`
	LStrip     bool   `json:"lstrip"`
	RStrip     bool   `json:"rstrip"`
	Normalized *bool  `json:"normalized"`
	Special    bool   `json:"special"`
	// spelling is what is looked for: the content, normalized if the token is.
	spelling string
}

func (a *addedToken) isNormalized() bool { return valueOr(a.Normalized, !a.Special) }

func (a *addedToken) sameAs(b *addedToken) bool {
	return a.Content == b.Content && a.SingleWord == b.SingleWord && a.LStrip == b.LStrip && a.RStrip == b.RStrip &&
		a.Special == b.Special && a.isNormalized() == b.isNormalized()
}

type addedTokens struct {
	byContent map[string]*addedToken
	byID      map[int32]*addedToken
	inOrder   []*addedToken
	// next is the id for a token that the model's vocabulary lacks.
	next int32
	// raw is searched before normalization, and normalized after it.
	raw, normalized trie
}

func newAddedTokens(v *vocabulary) *addedTokens {
	return &addedTokens{byContent: map[string]*addedToken{}, byID: map[int32]*addedToken{}, next: int32(len(v.ids))}
}

// add adds a token or changes its flags. Like the library, it gives a new one the next free id, whatever id the files state.
func (a *addedTokens) add(token addedToken, v *vocabulary) {
	if token.Content == "" {
		return
	}
	normalized := token.isNormalized()
	token.Normalized = &normalized
	if old, ok := a.byContent[token.Content]; ok {
		token.ID = old.ID
		token.Special = token.Special || old.Special
		*old = token
		return
	}
	id, ok := v.ids[token.Content]
	if !ok {
		id = a.next
	}
	token.ID = id
	a.next = max(a.next, id+1)
	a.byContent[token.Content] = &token
	a.byID[id] = &token
	a.inOrder = append(a.inOrder, &token)
}

// index prepares the search for the tokens. It needs the encoder for its normalizer.
func (a *addedTokens) index(e *encoder) error {
	total := 0
	e.begin(maxAddedTotal / maxGrowth)
	for _, token := range a.inOrder {
		into := &a.raw
		token.spelling = token.Content
		if token.isNormalized() {
			into = &a.normalized
			token.spelling = e.normalize(piece{text: token.Content}).text
		}
		total += len(token.spelling)
		switch {
		case e.err != nil:
			return e.err
		case token.spelling == "":
			return fmt.Errorf("the normalizer leaves nothing of the added token %.40q; remove that token", token.Content)
		case len(token.spelling) > maxAddedLength:
			return fmt.Errorf("the added token %.40q is longer than the limit of %d bytes", token.Content, maxAddedLength)
		case total > maxAddedTotal:
			return fmt.Errorf("the added tokens together are longer than the limit of %d MiB", maxAddedTotal>>20)
		}
		into.insert(token)
	}
	return nil
}

// cutAdded emits the added tokens of a piece, and passes what lies between them to rest.
func (e *encoder) cutAdded(tokens *trie, p piece, rest func(piece)) {
	done := 0
	for from := 0; e.err == nil; {
		token, start := tokens.find(p.text, from)
		if token == nil {
			break
		}
		end := start + len(token.spelling)
		from = end
		if token.Special && e.settings.SplitSpecialTokens || token.SingleWord && touchesWord(p.text, start, end) {
			continue
		}
		if token.LStrip {
			start = done + len(strings.TrimRightFunc(p.text[done:max(start, done)], chars.Space().Has))
		}
		if token.RStrip {
			// Spaces up to done have been looked at, which keeps a long run of them from being read again.
			end = len(p.text) - len(strings.TrimLeftFunc(p.text[max(end, done):], chars.Space().Has))
		}
		if done < start {
			rest(p.slice(done, start))
		}
		if start < end {
			e.ids = append(e.ids, token.ID)
		}
		done = end
	}
	if done < len(p.text) && e.err == nil {
		rest(p.slice(done, len(p.text)))
	}
}

func touchesWord(text string, start, end int) bool {
	before, _ := utf8.DecodeLastRuneInString(text[:start])
	after, _ := utf8.DecodeRuneInString(text[end:])
	return chars.Word().Has(before) || chars.Word().Has(after)
}

// A trie finds the leftmost added token, and the longest of those that start there. Node 0 is the root.
type trie struct {
	starts [256]bool
	edges  map[trieEdge]int32
	ends   map[int32]*addedToken
}

// A trieEdge is a node times 256, and a byte.
type trieEdge uint32

func edgeOf(node int32, b byte) trieEdge { return trieEdge(node)<<8 | trieEdge(b) }

func (t *trie) insert(token *addedToken) {
	if t.edges == nil {
		t.edges, t.ends = map[trieEdge]int32{}, map[int32]*addedToken{}
	}
	t.starts[token.spelling[0]] = true
	node := int32(0)
	for _, b := range []byte(token.spelling) {
		next, ok := t.edges[edgeOf(node, b)]
		if !ok {
			next = int32(len(t.edges) + 1)
			t.edges[edgeOf(node, b)] = next
		}
		node = next
	}
	if t.ends[node] == nil {
		t.ends[node] = token
	}
}

func (t *trie) find(text string, from int) (token *addedToken, start int) {
	for start = from; start < len(text) && t.edges != nil; start++ {
		if !t.starts[text[start]] {
			continue
		}
		node := int32(0)
		for i := start; i < len(text); i++ {
			node = t.edges[edgeOf(node, text[i])]
			if node == 0 {
				break
			}
			if longer := t.ends[node]; longer != nil {
				token = longer
			}
		}
		if token != nil {
			return token, start
		}
	}
	return nil, 0
}
