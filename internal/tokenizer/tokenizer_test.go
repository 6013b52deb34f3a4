package tokenizer_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/trainhost/trainhost/internal/test/tokenizertest"
	"github.com/trainhost/trainhost/internal/tokenizer"
)

// spelled returns the tokens of the ids, with a space between them.
func spelled(tk *tokenizer.Tokenizer, ids []int32) string {
	var tokens []string
	for _, id := range ids {
		tokens = append(tokens, tk.Token(id))
	}
	return strings.Join(tokens, " ")
}

func checkTokens(t *testing.T, tk *tokenizer.Tokenizer, text, want string) []int32 {
	t.Helper()
	ids, err := tk.Encode(text)
	if got := spelled(tk, ids); err != nil || got != want {
		t.Errorf("%q became %q (%v), want %q", text, got, err, want)
	}
	return ids
}

func TestEachKindOfModelEncodesAndDecodes(t *testing.T) {
	const text = "The cat sat, é"
	for _, c := range []struct {
		files           map[string][]byte
		tokens, decoded string
	}{
		{tokenizertest.ByteLevel(), "T h e Ġcat Ġsat , Ġ Ã ©", text},
		{tokenizertest.ByteFallback(), "<s> ▁ <0x54> h e ▁cat ▁sat <0x2C> ▁ <0xC3> <0xA9>", text},
		{tokenizertest.WordPiece(), "[CLS] the cat sat , e [SEP]", "the cat sat, e"},
	} {
		tk := tokenizertest.Load(t, c.files)
		ids := checkTokens(t, tk, text, c.tokens)
		if got := tk.Decode(ids); got != c.decoded {
			t.Errorf("%s was decoded as %q, want %q", c.tokens, got, c.decoded)
		}
		plain, _ := tk.EncodePlain(text)
		before, after := tk.Wrap()
		if !slices.Equal(slices.Concat(before, plain, after), ids) || tk.Size() != tokenizertest.Size {
			t.Errorf("%s: the parts are %v, %v and %v, and the size is %d", c.tokens, before, plain, after, tk.Size())
		}
	}
}

// with returns the files with some fields replaced.
// The edits are pairs of "FILE" or "FILE KEY..." and the new text, or "" to remove a file.
func with(files map[string][]byte, edits ...string) map[string][]byte {
	files = maps.Clone(files)
	for edit := range slices.Chunk(edits, 2) {
		path := strings.Fields(edit[0])
		files[path[0]] = setField(files[path[0]], path[1:], edit[1])
		if edit[1] == "" {
			delete(files, path[0])
		}
	}
	return files
}

func setField(object []byte, path []string, value string) []byte {
	if len(path) == 0 {
		return []byte(value)
	}
	fields := map[string]json.RawMessage{}
	_ = json.Unmarshal(object, &fields) // what is not an object is replaced by one
	fields[path[0]] = setField(fields[path[0]], path[1:], value)
	changed, err := json.Marshal(fields)
	if err != nil {
		panic(err)
	}
	return changed
}

const (
	file   = "tokenizer.json"
	config = "tokenizer_config.json"
)

// asWritten names a class for which tokenizer.json counts in full.
func asWritten(files map[string][]byte, edits ...string) map[string][]byte {
	return with(with(files, config+" tokenizer_class", `"PreTrainedTokenizerFast"`), edits...)
}

func splitBy(regex string) string {
	quoted, _ := json.Marshal(regex)
	return `{"type": "Sequence", "pretokenizers": [{"type": "Split", "behavior": "Isolated", "pattern": {"Regex": ` + string(quoted) +
		`}}, {"type": "ByteLevel", "add_prefix_space": false, "use_regex": false}]}`
}

func TestSettingsChangeTheTokens(t *testing.T) {
	bytes, pieces, words := tokenizertest.ByteLevel(), tokenizertest.ByteFallback(), tokenizertest.WordPiece()
	added := func(flags string) map[string][]byte {
		return with(bytes, file+" added_tokens", `[{"id": 320, "content": "<x>"`+flags+`}, {"id": 321, "content": "<x>y"}]`)
	}
	bare := map[string][]byte{
		"vocab.json": []byte("\ufeff" + `{"a": 0, "b": 1, "ab": 2, "<|endoftext|>": 3}`),
		"merges.txt": []byte("#version: 0.2\r\na b\r\n\r\n"),
	}
	lowercase := `{"type": "Lowercase"}`
	for name, c := range map[string]struct {
		files      map[string][]byte
		text, want string
	}{
		"prefix space":       {with(bytes, config+" add_prefix_space", "true"), "cat<|end|>sat", "Ġcat <|end|> Ġsat"},
		"split special":      {with(bytes, config+" split_special_tokens", "true"), "<|end|>", "< | e n d | >"},
		"bos is ignored":     {with(bytes, config+" add_bos_token", "true"), "a", "a"},
		"bare files":         {bare, "abab", "ab ab"},
		"bare with bos":      {with(bare, config+" add_bos_token", "true"), "ba", "<|endoftext|> b a"},
		"added_tokens.json":  {with(bare, "added_tokens.json", `{"ba": 4}`), "abab", "a ba b"},
		"special map":        {with(bare, "special_tokens_map.json", `{"pad_token": {"content": "bb"}}`), "abb", "a bb"},
		"class rebuilds":     {with(bytes, file+" normalizer", lowercase), "A", "A"},
		"as written":         {asWritten(bytes, file+" normalizer", lowercase), "A", "a"},
		"namesake overrides": {with(bytes, "config.json", `{"model_type": "qwen2", "limit": Infinity}`), "e\u0301", "Ã ©"},
		"longest added":      {added(""), " <x>y<x> ", "Ġ <x>y <x> Ġ"},
		"lstrip":             {added(`, "lstrip": true`), "a \n<x> ", "a <x> Ġ"},
		"rstrip":             {added(`, "rstrip": true`), " <x> \na", "Ġ <x> a"},
		"single word":        {added(`, "single_word": true`), "<x>.<x>b", "<x> . < x > b"},
		"normalized added":   {with(words, config+" added_tokens_decoder", `{"320": {"content": "Néw"}}`), "aNEW", "[CLS] a Néw [SEP]"},
		"cased":              {with(words, config+" do_lower_case", "false"), "Ab é", "[CLS] A ##b [UNK] [SEP]"},
		"long word":          {words, strings.Repeat("a", 101) + "中cats", "[CLS] [UNK] [UNK] cat ##s [SEP]"},
		"only first":         {pieces, "a</s>cat", "<s> ▁a </s> c a t"},
		"legacy":             {with(pieces, config+" legacy", "true"), "a</s>cat", "<s> ▁a </s> ▁cat"},
		"no prefix":          {with(pieces, config+" add_prefix_space", "false"), "a", "<s> a"},
		"merges count":       {asWritten(bytes, file+" model merges", "[]"), " a", "Ġ a"},
		"ignore merges":      {asWritten(bytes, file+" model merges", "[]", file+" model ignore_merges", "true"), " a", "Ġa"},
		"lowest rank first": {
			with(bare, "vocab.json", `{"a":0, "b":1, "ab":2, "bb":3, "<|endoftext|>":4}`, "merges.txt", "b b\na b"), "abbbab", "a bb b ab",
		},
		"vocab.txt": {
			map[string][]byte{"vocab.txt": []byte("\ufeff[PAD]\r\n[UNK]\r\n[CLS]\r\n[SEP]\r\n[MASK]\r\ncat\r\n##s")}, "Cats[MASK]",
			"[CLS] cat ##s [MASK] [SEP]",
		},
	} {
		t.Run(name, func(t *testing.T) { checkTokens(t, tokenizertest.Load(t, c.files), c.text, c.want) })
	}
}

func TestCuttingKeepsSpecialTokens(t *testing.T) {
	for _, c := range []struct {
		side, text, pair string
		length           int
		want, types      string
		cut              bool
	}{
		{"right", "a b c", "", 5, "[CLS] a b c [SEP]", "[0 0 0 0 0]", false},
		{"right", "a b c", "", 4, "[CLS] a b [SEP]", "[0 0 0 0]", true},
		{"left", "a b c", "", 4, "[CLS] b c [SEP]", "[0 0 0 0]", true},
		{"right", "a b c d", "e", 6, "[CLS] a b [SEP] e [SEP]", "[0 0 0 0 1 1]", true},
		{"right", "a b c", "d e f", 6, "[CLS] a [SEP] d e [SEP]", "[0 0 0 1 1 1]", true},
	} {
		tk := tokenizertest.Load(t, with(tokenizertest.WordPiece(), config+" truncation_side", `"`+c.side+`"`))
		got, err := tk.EncodeCut(c.text, c.pair, c.length)
		if err != nil || spelled(tk, got.IDs) != c.want || fmt.Sprint(got.TypeIDs) != c.types || got.Cut != c.cut {
			t.Errorf("%+v gave %s, %v (%v)", c, spelled(tk, got.IDs), got, err)
		}
		if _, err := tk.EncodeCut(c.text, c.pair, 1); err == nil {
			t.Error("two special tokens fit a length of 1")
		}
	}
}

func TestChatTemplatesAndTheirVariables(t *testing.T) {
	listed := with(tokenizertest.ByteLevel(), config+" role_token", `"<role>"`, config+" unk_token", "null",
		config+" chat_template", `[{"name": "tool_use", "template": "tools"}, {"name": "default", "template": "plain"}]`)
	tk := tokenizertest.Load(t, listed)
	template, variables := tk.ChatTemplate()
	want := map[string]any{"bos_token": "<|endoftext|>", "eos_token": "<|endoftext|>", "role_token": "<role>"}
	if template != "plain" || tk.ToolTemplate() != "tools" || !maps.Equal(variables, want) {
		t.Errorf("got %q, %q and %v", template, tk.ToolTemplate(), variables)
	}
	if eos, _ := tk.EOS(); eos != tokenizertest.EndOfText {
		t.Errorf("the end token is %d", eos)
	}
	if template, _ := tokenizertest.Load(t, with(listed, "chat_template.jinja", "\ufeffa\r\nb")).ChatTemplate(); template != "a\nb" {
		t.Errorf("the template from its own file is %q", template)
	}
}

func TestReadSkipsWhatTokenizerJSONReplaces(t *testing.T) {
	present := with(tokenizertest.WordPiece(), "vocab.txt", "a")
	files, err := tokenizer.Read(func(name string) ([]byte, error) {
		if data, ok := present[name]; ok {
			return data, nil
		}
		return nil, fs.ErrNotExist
	})
	if got := slices.Sorted(maps.Keys(files)); err != nil || !slices.Equal(got, []string{file, config}) {
		t.Errorf("read %v (%v)", got, err)
	}
	if _, err := tokenizer.Read(func(string) ([]byte, error) { return nil, fs.ErrPermission }); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("an unreadable file gave %v", err)
	}
}

// Quadratic work on this word would take many minutes.
func TestALongWordIsMergedFromManyGoroutines(t *testing.T) {
	const repeats = 1 << 16
	tk := tokenizertest.Load(t, tokenizertest.ByteFallback())
	var group sync.WaitGroup
	for _, word := range []string{" the", " cat", " sat"} {
		group.Go(func() {
			ids, err := tk.EncodePlain(strings.Repeat(word, repeats))
			id, _ := tk.ID("▁" + word[1:])
			if err != nil || !slices.Equal(ids, slices.Repeat([]int32{id}, repeats)) {
				t.Errorf("%q became %d tokens (%v)", word, len(ids), err)
			}
		})
	}
	group.Wait()
}
