package tokenizer_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/format/gguf"
	"github.com/trainhost/trainhost/internal/test/tokenizertest"
	"github.com/trainhost/trainhost/internal/test/tooltest"
	"github.com/trainhost/trainhost/internal/tokenizer"
)

// ggufStyles has a tokenizer for each of llama.cpp's names of a pre-tokenizer. Its added merges show where words are split.
func ggufStyles() map[string]map[string][]byte {
	base := asWritten(tokenizertest.ByteLevel(), config+" eos_token", `"<|endoftext|>"`,
		file+" model merges", `["1 2", "Ġ 1", "3 4", "! Ċ", "( a", "' S", "Ġ c"]`,
		file+" model vocab 12", "320", file+" model vocab Ġ1", "321",
		file+" model vocab 34", "322", file+" model vocab !Ċ", "323", file+" model vocab (a", "324", file+" model vocab 'S", "325")
	llama3 := with(base, file+" pre_tokenizer", splitBy(tokenizer.Llama3Pattern))
	return map[string]map[string][]byte{
		"gpt-2":     base,
		"qwen2":     with(base, config+" tokenizer_class", `"Qwen2Tokenizer"`),
		"smaug-bpe": llama3,
		"llama-bpe": with(llama3, file+" model ignore_merges", "true"),
		"smollm": with(base, file+" pre_tokenizer", `{"type": "Sequence", "pretokenizers": [
			{"type": "Digits", "individual_digits": true}, {"type": "ByteLevel", "add_prefix_space": false}]}`),
		"default": tokenizertest.ByteFallback(),
	}
}

func ggufValues(t *testing.T, files map[string][]byte, size int, ends ...int32) map[string]any {
	t.Helper()
	entries, err := tokenizertest.Load(t, files).GGUF(size, ends...)
	tooltest.Check(t, err)
	values := map[string]any{}
	for _, entry := range entries {
		values[strings.TrimPrefix(entry.Key, "tokenizer.ggml.")] = entry.Value
	}
	return values
}

func TestGGUFMetadata(t *testing.T) {
	for want, files := range ggufStyles() {
		if got := ggufValues(t, files, 330)["pre"]; got != want {
			t.Errorf("the pre-tokenizer is %s, want %s", got, want)
		}
	}
	v := ggufValues(t, tokenizertest.ByteLevel(), tokenizertest.Size+1, tokenizertest.EndOfText, tokenizertest.TurnEnd)
	got := fmt.Sprintln(v["tokens"].([]string)[319:], v["token_type"].([]int32)[316:], v["merges"].([]string)[:2],
		v["eos_token_id"], v["eot_token_id"], v["add_bos_token"], v["tokenizer.chat_template"] == tokenizertest.ChatTemplate)
	if want := "[<|end|> [PAD320]] [1 3 3 3 5] [Ġ t Ġt h] 317 319 false true\n"; got != want {
		t.Errorf("got %swant %s", got, want)
	}
}

func TestGGUFRefusesWhatLlamaCppLacks(t *testing.T) {
	base := tokenizertest.ByteLevel()
	for want, files := range map[string]map[string][]byte{
		"neither byte-level":  tokenizertest.WordPiece(),
		"its pre-tokenizer":   with(base, config+" add_prefix_space", "true"),
		"has a normalizer":    asWritten(base, file+" normalizer", `{"type": "Lowercase"}`),
		"no eos_token":        asWritten(base),
		"has lstrip":          with(base, file+" added_tokens", `[{"id": 97, "content": "a", "lstrip": true}]`),
		"its post-processor":  with(base, file+" post_processor", `{"type": "BertProcessing", "cls": ["a", 97], "sep": ["b", 98]}`),
		"does not merge":      with(tokenizertest.ByteFallback(), file+" model merges", "[]"),
		"does not fit":        with(base, config+" pad_token", `"<new>"`),
		"does not treat spac": asWritten(tokenizertest.ByteFallback(), file+" pre_tokenizer split", "true"),
	} {
		if _, err := tokenizertest.Load(t, files).GGUF(tokenizertest.Size); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestTokensAgainstLlamaCpp(t *testing.T) {
	program := tooltest.NeedLlamaCpp(t, "llama-tokenize")
	const text = "the cat 1234 (and) IT'S 12.5%!\n\n  didn't\tÇa 東京 🙂<|end|> hello</s>"
	all := map[string]*tokenizer.Tokenizer{}
	for name, files := range ggufStyles() {
		all[name] = tokenizertest.Load(t, files)
	}
	for _, dir := range realFolders() {
		if tk := loadFolder(t, dir); len(mustEncode(t, tk, "")) < 2 {
			all[dir] = tk // classifiers add two special tokens
		}
	}
	for name, tk := range all {
		metadata, err := tk.GGUF(tk.Size() + 3)
		tooltest.Check(t, err)
		var model bytes.Buffer
		tooltest.Check(t, gguf.Write(&model, append(metadata, gguf.Entry{Key: "general.architecture", Value: "llama"}), nil))
		path := filepath.Join(t.TempDir(), "vocabulary.gguf")
		tooltest.Check(t, os.WriteFile(path, model.Bytes(), 0o666))
		output, err := exec.CommandContext(t.Context(), program, "-m", path, "--ids", "--log-disable", "--no-escape", "-p", text).Output()
		tooltest.Check(t, err)
		var got []int32
		tooltest.Check(t, json.Unmarshal(output, &got))
		if want := mustEncode(t, tk, text); !slices.Equal(got, want) {
			t.Errorf("%s: llama.cpp gave\n%s, want\n%s", name, spelled(tk, got), spelled(tk, want))
		}
	}
}

func mustEncode(t testing.TB, tk *tokenizer.Tokenizer, text string) []int32 {
	t.Helper()
	ids, err := tk.Encode(text)
	tooltest.Check(t, err)
	return ids
}
