// Package tokenizertest makes the files of tiny tokenizers, for tests of tiny pretrained models. transformers loads them too.
package tokenizertest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/tokenizer"
)

// Size is the number of ids of each tokenizer.
const Size = 320

// The special tokens of ByteLevel.
const (
	EndOfText = Size - 3 + iota // <|endoftext|>, its eos_token
	TurnStart                   // <|start|>
	TurnEnd                     // <|end|>
)

// The special tokens of WordPiece.
const (
	Pad = iota
	Unknown
	CLS
	SEP
	Mask
)

// The special tokens of ByteFallback.
const (
	BOS = 1 // <s>
	EOS = 2 // </s>
)

// ChatTemplate is that of ByteLevel and ByteFallback. A turn is "<|start|>ROLE\nCONTENT", the eos_token and "\n".
const ChatTemplate = `{% for message in messages %}{{ '<|start|>' + message['role'] + '\n' + message['content'] + eos_token + '\n' }}` +
	`{% endfor %}{% if add_generation_prompt %}{{ '<|start|>assistant\n' }}{% endif %}`

// words are built up letter by letter, with a leading space, until a BPE vocabulary is full.
var words = strings.Fields("the and is was of to in it a cat dog sat on mat good bad film yes no hello world you that with for")

type object = map[string]any

// ByteLevel is a tokenizer like GPT-2's, with a chat template. The ids below 256 are the bytes, and Encode adds no token.
func ByteLevel() map[string][]byte {
	var tokens []string
	hidden := rune(256)
	for b := range rune(256) {
		if b <= ' ' || (b >= 0x7f && b <= 0xa0) || b == 0xad {
			b = hidden
			hidden++
		}
		tokens = append(tokens, string(b))
	}
	tokens, merges := growWords(tokens, "Ġ", EndOfText)
	tokens = append(tokens, "<|endoftext|>", "<|start|>", "<|end|>")
	byteLevel := object{"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true}
	return files(object{
		"added_tokens":   special(tokens, EndOfText, TurnStart, TurnEnd),
		"pre_tokenizer":  byteLevel,
		"model":          object{"type": "BPE", "vocab": numbered(tokens), "merges": merges},
		"post_processor": byteLevel,
		"decoder":        byteLevel,
	}, object{"tokenizer_class": "GPT2Tokenizer", "chat_template": ChatTemplate})
}

// ByteFallback is a tokenizer like Llama 2's, with a chat template. Encode puts BOS before a text.
func ByteFallback() map[string][]byte {
	tokens := []string{"<unk>", "<s>", "</s>"}
	for b := range 256 {
		tokens = append(tokens, fmt.Sprintf("<0x%02X>", b))
	}
	tokens = append(tokens, strings.Split("▁abcdefghijklmnopqrstuvwxyz", "")...)
	tokens, merges := growWords(tokens, "▁", Size)
	bos := object{"SpecialToken": object{"id": "<s>", "type_id": 0}}
	text := func(name string) object { return object{"Sequence": object{"id": name, "type_id": 0}} }
	return files(object{
		"added_tokens":  special(tokens, 0, BOS, EOS),
		"pre_tokenizer": object{"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false},
		"model": object{
			"type": "BPE", "vocab": numbered(tokens), "merges": merges, "unk_token": "<unk>", "fuse_unk": true, "byte_fallback": true,
		},
		"post_processor": object{
			"type": "TemplateProcessing", "single": []any{bos, text("A")}, "pair": []any{bos, text("A"), bos, text("B")},
			"special_tokens": object{"<s>": object{"id": "<s>", "ids": []int{BOS}, "tokens": []string{"<s>"}}},
		},
		"decoder": object{"type": "Sequence", "decoders": []object{
			{"type": "Replace", "pattern": object{"String": "▁"}, "content": " "}, {"type": "ByteFallback"}, {"type": "Fuse"},
			{"type": "Strip", "content": " ", "start": 1, "stop": 0},
		}},
	}, object{"tokenizer_class": "LlamaTokenizer", "chat_template": ChatTemplate})
}

// WordPiece is a tokenizer like uncased BERT's, which can spell all of ASCII. Encode puts CLS and SEP around a text.
func WordPiece() map[string][]byte {
	tokens := []string{"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "##ing", "##ed"}
	for c := '!'; c <= '~'; c++ {
		tokens = append(tokens, string(c), "##"+string(c))
	}
	for _, word := range words {
		if len(word) > 1 {
			tokens = append(tokens, word)
		}
	}
	for len(tokens) < Size {
		tokens = append(tokens, fmt.Sprintf("[unused%d]", len(tokens)))
	}
	return files(object{
		"added_tokens": special(tokens, Pad, Unknown, CLS, SEP, Mask),
		"normalizer": object{
			"type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true, "strip_accents": nil, "lowercase": true,
		},
		"pre_tokenizer": object{"type": "BertPreTokenizer"},
		"model": object{
			"type": "WordPiece", "vocab": numbered(tokens), "unk_token": "[UNK]", "continuing_subword_prefix": "##",
			"max_input_chars_per_word": 100,
		},
		"post_processor": object{"type": "BertProcessing", "cls": []any{"[CLS]", CLS}, "sep": []any{"[SEP]", SEP}},
		"decoder":        object{"type": "WordPiece", "prefix": "##", "cleanup": true},
	}, object{"tokenizer_class": "BertTokenizer", "do_lower_case": true})
}

// Write puts the files into a folder.
func Write(t testing.TB, dir string, files map[string][]byte) {
	t.Helper()
	for name, data := range files {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o666); err != nil {
			t.Fatal(err)
		}
	}
}

// Load loads the files, or ends the test.
func Load(t testing.TB, files map[string][]byte) *tokenizer.Tokenizer {
	t.Helper()
	loaded, err := tokenizer.Load(files)
	if err != nil {
		t.Fatal(err)
	}
	return loaded
}

func growWords(tokens []string, space string, size int) (grown []string, merges [][2]string) {
	known := numbered(tokens)
	for _, word := range words {
		start := space
		for _, letter := range strings.Split(word, "") {
			if _, ok := known[start+letter]; !ok && len(tokens) < size {
				known[start+letter] = len(tokens)
				tokens = append(tokens, start+letter)
				merges = append(merges, [2]string{start, letter})
			}
			start += letter
		}
	}
	return tokens, merges
}

func numbered(tokens []string) map[string]int {
	ids := map[string]int{}
	for id, token := range tokens {
		ids[token] = id
	}
	return ids
}

func special(tokens []string, ids ...int) []object {
	var added []object
	for _, id := range ids {
		added = append(added, object{
			"id": id, "content": tokens[id], "single_word": false, "lstrip": false, "rstrip": false, "normalized": false, "special": true,
		})
	}
	return added
}

func files(spec, config object) map[string][]byte {
	spec["version"] = "1.0"
	return map[string][]byte{"tokenizer.json": mustMarshal(spec), "tokenizer_config.json": mustMarshal(config)}
}

func mustMarshal(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}
