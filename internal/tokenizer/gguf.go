package tokenizer

// llama.cpp does not read a tokenizer's stages. It has the common ones built in, and a GGUF file names one of them.

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/trainhost/trainhost/internal/format/gguf"
)

// llama.cpp's kinds of token.
const (
	ggufNormal int32 = 1 + iota
	ggufUnknown
	ggufControl
	ggufUserDefined
	ggufUnused
	ggufByte
)

// GGUF returns the metadata by which llama.cpp tokenizes as t does, or an error if it has no way to.
// size is the number of rows of the model's embedding. ends are the tokens that stop generation besides EOS.
func (t *Tokenizer) GGUF(size int, ends ...int32) ([]gguf.Entry, error) {
	if size < t.Size() || size > maxTokens {
		return nil, fmt.Errorf("the model's vocabulary of %d does not fit the tokenizer's %d tokens", size, t.Size())
	}
	m := ggufMetadata{Tokenizer: t, size: size}
	err := m.addTokens()
	if err == nil {
		err = m.addModel()
	}
	if err == nil {
		err = m.addSpecialTokens(ends)
	}
	if err != nil {
		return nil, fmt.Errorf("llama.cpp cannot run this tokenizer: %w; export the model in another format", err)
	}
	for key, template := range map[string]string{"": t.settings.ChatTemplates["default"], ".tool_use": t.ToolTemplate()} {
		if template != "" {
			m.entries = append(m.entries, gguf.Entry{Key: "tokenizer.chat_template" + key, Value: template})
		}
	}
	slices.SortFunc(m.entries, func(a, b gguf.Entry) int { return cmp.Compare(a.Key, b.Key) })
	return m.entries, nil
}

type ggufMetadata struct {
	*Tokenizer
	size    int
	kinds   []int32
	entries []gguf.Entry
}

func (m *ggufMetadata) add(key string, value any) {
	m.entries = append(m.entries, gguf.Entry{Key: "tokenizer.ggml." + key, Value: value})
}

func (m *ggufMetadata) addTokens() error {
	tokens := make([]string, m.size)
	m.kinds = make([]int32, m.size)
	for id := range int32(m.size) {
		tokens[id] = m.Token(id)
		m.kinds[id] = m.kindOf(id)
		if added := m.added.byID[id]; added != nil && (added.LStrip || added.RStrip || added.SingleWord) {
			return fmt.Errorf("the added token %.40q has lstrip, rstrip or single_word", added.Content)
		}
		if m.kinds[id] == ggufUnused {
			tokens[id] = m.unusedName(id)
		}
	}
	m.add("tokens", tokens)
	m.add("token_type", m.kinds)
	return nil
}

func (m *ggufMetadata) kindOf(id int32) int32 {
	_, isByte := fallbackByte(m.Token(id))
	unknown, hasUnknown := m.namedID("unk_token")
	switch {
	case m.Token(id) == "":
		return ggufUnused
	case hasUnknown && id == unknown && !m.byteLevel:
		return ggufUnknown
	case m.IsSpecial(id):
		return ggufControl
	case isByte && m.stages.Model.ByteFallback:
		return ggufByte
	case m.added.byID[id] != nil:
		return ggufUserDefined
	}
	return ggufNormal
}

// unusedName spells a row of the embedding that has no token, since llama.cpp wants each spelling once.
func (m *ggufMetadata) unusedName(id int32) string {
	for name := fmt.Sprintf("[PAD%d]", id); ; name += "_" {
		if _, taken := m.ID(name); !taken {
			return name
		}
	}
}

func (m *ggufMetadata) addModel() error {
	model, ok := m.model.(*bpe)
	switch {
	case ok && m.byteLevel:
		return m.addByteLevel(model)
	case ok && model.byteTokens != nil && !slices.Contains(model.byteTokens, noToken) && !model.ignoreMerges:
		return m.addByteFallback(model)
	}
	return errors.New("its model is neither byte-level BPE nor BPE with a token for each byte")
}

func (m *ggufMetadata) addByteLevel(model *bpe) error {
	name := llamaCppSplitting(m.stages.PreTokenizer, model.ignoreMerges)
	if name == "" {
		return errors.New("its pre-tokenizer is not that of GPT-2, SmolLM, Llama 3 or Qwen 2")
	}
	// llama.cpp normalizes nothing, not even for Qwen, which is right for text that is composed already.
	if !m.stages.Normalizer.are() && !m.stages.Normalizer.are("NFC") {
		return errors.New("it has a normalizer")
	}
	byRank := func(a, b tokenPair) int { return cmp.Compare(model.merges[a].rank, model.merges[b].rank) }
	pairs := slices.SortedFunc(maps.Keys(model.merges), byRank)
	merges := make([]string, len(pairs))
	for i, pair := range pairs {
		merges[i] = model.tokens[pair.left] + " " + model.tokens[pair.right]
	}
	m.add("model", "gpt2")
	m.add("pre", name)
	m.add("merges", merges)
	return nil
}

// llamaCppSplitting returns llama.cpp's name for a pre-tokenizer that ends in ByteLevel, or "". The name also implies ignore_merges.
func llamaCppSplitting(all steps, ignoreMerges bool) string {
	first, last := all[0], all[len(all)-1]
	if valueOr(last.AddPrefixSpace, true) {
		return ""
	}
	usesRegex := valueOr(last.UseRegex, true)
	regex := ""
	if all.are("Split", "ByteLevel") && first.Behavior == "Isolated" && !usesRegex {
		regex = first.Pattern.Regex
	}
	switch {
	case ignoreMerges && regex == llama3Pattern:
		return "llama-bpe"
	case ignoreMerges:
		return ""
	case regex == llama3Pattern:
		return "smaug-bpe"
	case regex == qwen2Pattern:
		return "qwen2"
	case regex == gpt2Pattern, usesRegex && len(all) == 1:
		return "gpt-2"
	case usesRegex && all.are("Digits", "ByteLevel") && first.IndividualDigits:
		return "smollm"
	}
	return ""
}

// addByteFallback describes a SentencePiece model, which merges any two neighbours that spell a token, best score first.
func (m *ggufMetadata) addByteFallback(model *bpe) error {
	addsSpace, ok := m.sentencePieceSpaces()
	if !ok {
		return errors.New("it does not treat spaces as SentencePiece does")
	}
	scores := make([]float32, m.size)
	for id, token := range model.tokens {
		if m.kinds[id] != ggufNormal {
			continue
		}
		best := int32(maxMerges)
		for i := range token {
			left, hasLeft := model.ids[token[:i]]
			right, hasRight := model.ids[token[i:]]
			if i == 0 || !hasLeft || !hasRight || m.kinds[left] != ggufNormal || m.kinds[right] != ggufNormal {
				continue
			}
			merge, ok := model.merges[tokenPair{left, right}]
			if !ok {
				return fmt.Errorf("it does not merge %.40q and %.40q, though they spell a token", token[:i], token[i:])
			}
			best = min(best, merge.rank)
		}
		scores[id] = -float32(best)
	}
	m.add("model", "llama")
	m.add("pre", "default")
	m.add("scores", scores)
	m.add("add_space_prefix", addsSpace)
	return nil
}

// sentencePieceSpaces reports whether a space is put before a text, and whether the stages only write spaces as U+2581.
func (m *ggufMetadata) sentencePieceSpaces() (addsSpace, ok bool) {
	normalizer, splitter := m.stages.Normalizer, m.stages.PreTokenizer
	if normalizer.are() && splitter.are("Metaspace") {
		scheme, _ := splitter[0].prependScheme()
		return scheme != "never", splitter[0].Replacement == "▁" && !valueOr(splitter[0].Split, true)
	}
	addsSpace = len(normalizer) > 0 && normalizer[0].Type == "Prepend" && normalizer[0].Prepend == "▁"
	if addsSpace {
		normalizer = normalizer[1:]
	}
	return addsSpace, splitter.are() && normalizer.are("Replace") && normalizer[0].Pattern.String == " " && normalizer[0].Content == "▁"
}

func (m *ggufMetadata) addSpecialTokens(ends []int32) error {
	if eos, ok := m.EOS(); ok {
		ends = slices.Concat([]int32{eos}, ends)
	}
	keys := []string{"eos", "eot", "eom"}
	var distinct []int32
	for _, id := range ends {
		if slices.Contains(distinct, id) {
			continue
		}
		if id < 0 || int(id) >= m.size || len(distinct) == len(keys) {
			return fmt.Errorf("the end tokens %v are not at most %d tokens of the vocabulary", ends, len(keys))
		}
		m.add(keys[len(distinct)]+"_token_id", uint32(id))
		distinct = append(distinct, id)
	}
	if len(ends) == 0 {
		return errors.New("it has no eos_token")
	}
	before, after := m.Wrap()
	if len(before) > 1 || len(after) > 0 && !slices.Equal(after, ends[:1]) {
		return errors.New("its post-processor adds more than one token before a text and the eos_token after it")
	}
	// Without a bos_token, llama.cpp would take an ordinary token for it.
	bos, ok := m.BOS()
	if len(before) > 0 {
		bos = before[0]
	} else if !ok {
		bos = ends[0]
	}
	m.add("bos_token_id", uint32(bos))
	m.add("add_bos_token", len(before) > 0)
	m.add("add_eos_token", len(after) > 0)
	if id, ok := m.namedID("unk_token"); ok {
		m.add("unknown_token_id", uint32(id))
	}
	if id, ok := m.Pad(); ok {
		m.add("padding_token_id", uint32(id))
	}
	return nil
}
