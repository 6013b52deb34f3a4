package tokenizer_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/trainhost/trainhost/internal/test/tokenizertest"
	"github.com/trainhost/trainhost/internal/tokenizer"
)

func repeatedStep(normalizer string, count int) string {
	return `{"type": "Sequence", "normalizers": [` + strings.Repeat(normalizer+",", count-1) + normalizer + `]}`
}

func multiplyA(times int) string {
	return `{"type": "Replace", "pattern": {"String": "a"}, "content": "` + strings.Repeat("a", times) + `"}`
}

func TestRefusedFilesAreExplained(t *testing.T) {
	base := asWritten(tokenizertest.ByteLevel())
	added := func(content string) string { return `[{"id": 320, "content": "` + content + `"}]` }
	const strip = `{"type": "Strip", "strip_left": true}`
	for want, edits := range map[string][]string{
		"a tokenizer.model":              {file, "", "tokenizer.model", "x"},
		"tokenizer.json:2: ":             {file, "{\n\"model\": "},
		"Git LFS pointer":                {file, "version https://git-lfs.github.com/spec/v1"},
		"is not valid UTF-8":             {config, "\xff\xfe{"},
		"it has no model":                {file, "{}"},
		`model "Unigram" is not`:         {file + " model", `{"vocab": [["a", 0.0]]}`},
		`model "WordLevel" is not`:       {file + " model type", `"WordLevel"`},
		"BPE dropout":                    {file + " model dropout", "0.1"},
		"end_of_word_suffix":             {file + " model end_of_word_suffix", `"</w>"`},
		`"model.fuse_unk" cannot be`:     {file + " model fuse_unk", `"yes"`},
		"both have the id 97":            {file + " model vocab twin", "97"},
		"not a whole number":             {file + " model vocab a", "-1"},
		"past the limit":                 {file + " model vocab a", "2000000000"},
		"that the vocabulary lacks":      {file + " model merges", `["a b"]`},
		"not a pair of tokens":           {file + " model merges", `[["a"]]`},
		`normalizer "Precompiled"`:       {file + " normalizer", `{"type": "Precompiled"}`},
		`pre-tokenizer "UnicodeScripts"`: {file + " pre_tokenizer", `{"type": "UnicodeScripts"}`},
		`decoder "CTC"`:                  {file + " decoder", `{"type": "CTC"}`},
		"limit of 32 steps":              {file + " normalizer", repeatedStep("{}", 33)},
		"times as long":                  {file + " decoder", multiplyA(33)},
		"the id 999":                     {file + " post_processor", `{"type": "BertProcessing", "cls": ["a", 999], "sep": ["b", 1]}`},
		"leaves out or repeats":          {file + " post_processor", `{"type": "TemplateProcessing"}`},
		"limit of 1024 bytes":            {file + " added_tokens", added(strings.Repeat("a", 1025))},
		"leaves nothing":                 {file + " added_tokens", added(" "), file + " normalizer", strip},
		`escape at "\\b"`:                {file + " pre_tokenizer", splitBy(`a\b`)},
		`property "Greek"`:               {file + " pre_tokenizer", splitBy(`\p{Greek}`)},
		`syntax at "+"`:                  {file + " pre_tokenizer", splitBy(`a{1,3}+`)},
		`syntax at "ss)"`:                {file + " pre_tokenizer", splitBy(`(?i:ss)`)},
		`syntax at "&&b]"`:               {file + " pre_tokenizer", splitBy(`[a&&b]`)},
		"group is not closed":            {file + " pre_tokenizer", splitBy(`(a`)},
		"ranges of characters":           {file + " pre_tokenizer", splitBy(strings.Repeat(`\w`, 200))},
		"make it left or right":          {config + " truncation_side", `"up"`},
		`"eos_token" is neither`:         {config + " eos_token", "7"},
		"class needs WordPiece":          {config + " tokenizer_class", `"BertTokenizerFast"`},
		`"BertJapaneseTokenizer" is not`: {file, "", "vocab.txt", "a", config + " tokenizer_class", `"BertJapaneseTokenizer"`},
		"no tokenizer_class":             {file, "", config, "", "vocab.txt", "a"},
	} {
		if _, err := tokenizer.Load(with(base, edits...)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %s", err, want)
		}
	}
}

func TestRefusedTextsAreExplained(t *testing.T) {
	for want, c := range map[string]struct {
		files map[string][]byte
		text  string
	}{
		"not valid UTF-8": {tokenizertest.ByteLevel(), "a\xff"},
		"too long":        {asWritten(tokenizertest.ByteLevel(), file+" normalizer", repeatedStep(multiplyA(4), 30)), "a"},
		`token "<lost>"`:  {asWritten(tokenizertest.WordPiece(), file+" model unk_token", `"<lost>"`), "中"},
	} {
		tk := tokenizertest.Load(t, c.files)
		for range 2 { // a failure must not be cached as a result
			if _, err := tk.Encode(c.text); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want an error with %s", err, want)
			}
		}
		if _, err := tk.Encode("b"); err != nil {
			t.Errorf("after the error with %s: %v", want, err)
		}
	}
}

func FuzzLoad(f *testing.F) {
	const model = `"model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2, "<0x20>": 3, "\u0120": 4, "?": 5},
		"merges": ["a b", ["a", "b"]], "unk_token": "?", "byte_fallback": true}`
	for _, stages := range []string{
		model + `, "pre_tokenizer": ` + splitBy(`(?i:'s)|[^\r\p{L}a-c]?+\d{1,3}|\s+(?!\S)|^.$`) + `, "decoder": {"type": "ByteLevel"}`,
		model + `, "added_tokens": [{"id": 6, "content": " ", "lstrip": true, "rstrip": true},
			{"id": 7, "content": "é", "single_word": true}],
		"normalizer": {"type": "Sequence", "normalizers": [{"type": "NFKC"}, {"type": "Prepend", "prepend": "_"},
			{"type": "Replace", "pattern": {"Regex": "b*"}, "content": "a"}, {"type": "Strip", "strip_right": true}]},
		"pre_tokenizer": {"type": "Metaspace", "replacement": "_", "prepend_scheme": "first"},
		"decoder": {"type": "Sequence", "decoders": [{"type": "ByteFallback"}, {"type": "Fuse"},
			{"type": "Strip", "content": " ", "start": 1}, {"type": "Replace", "pattern": {"String": "aé"}, "content": ""}]},
		"post_processor": {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "s"}}, {"Sequence": {"id": "A"}}],
			"pair": [{"Sequence": {"id": "B"}}, {"Sequence": {"id": "A"}}], "special_tokens": {"s": {"ids": [1, 2]}}}`,
		`"model": {"type": "WordPiece", "vocab": {"a": 0, "##b": 1, "[UNK]": 3}}, "normalizer": {"type": "BertNormalizer"},
		"pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "ByteLevel"}, {"type": "Digits"}, {"type": "Punctuation"}]},
		"post_processor": {"type": "BertProcessing", "cls": ["a", 0], "sep": ["b", 1]}, "decoder": {"type": "WordPiece"}`,
	} {
		const settings = `{"eos_token": {"content": "b"}, "extra_special_tokens": {"x_token": "c"}, "chat_template": [{}]}`
		f.Add("{"+stages+"}", settings, "ab  é\n'S 12中")
		f.Add("{"+stages+"}", `{"tokenizer_class": "LlamaTokenizer", "added_tokens_decoder": {"9": {"content": "a"}}}`, " abab")
	}
	f.Fuzz(func(t *testing.T, spec, settings, text string) {
		for _, files := range []map[string][]byte{
			{file: []byte(spec), config: []byte(settings)},
			{"vocab.txt": []byte(text), "config.json": []byte(`{"model_type": "bert"}`), "special_tokens_map.json": []byte(settings)},
		} {
			if tk, err := tokenizer.Load(files); err == nil {
				exercise(t, tk, text)
			}
		}
	})
}

func exercise(t *testing.T, tk *tokenizer.Tokenizer, text string) {
	cut, err := tk.EncodeCut(text, text, 50)
	if err != nil {
		return
	}
	for _, id := range cut.IDs {
		if id < 0 || int(id) >= tk.Size() || len(cut.IDs) > 50 {
			t.Fatalf("a vocabulary of %d gave %v", tk.Size(), cut.IDs)
		}
	}
	if decoded := tk.Decode(cut.IDs); !utf8.ValidString(decoded) {
		t.Fatalf("%v was decoded as %q", cut.IDs, decoded)
	}
	if tk.Size() < 1000 {
		_, _ = tk.GGUF(tk.Size())
	}
}
