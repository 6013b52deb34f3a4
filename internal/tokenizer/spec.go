package tokenizer

import (
	"encoding/json"
	"fmt"
	"slices"
)

// fileSpec is tokenizer.json.
type fileSpec struct {
	stages
	AddedTokens limitedList `json:"added_tokens"`
	// Each call of transformers replaces the stored truncation and padding. Only these two fields outlast that.
	Truncation struct {
		Direction string `json:"direction"`
	} `json:"truncation"`
	Padding struct {
		Token *string `json:"pad_token"`
	} `json:"padding"`
}

type stages struct {
	Normalizer    steps     `json:"normalizer"`
	PreTokenizer  steps     `json:"pre_tokenizer"`
	Model         modelSpec `json:"model"`
	PostProcessor steps     `json:"post_processor"`
	Decoder       steps     `json:"decoder"`
}

type modelSpec struct {
	Type          string    `json:"type"`
	Vocabulary    validJSON `json:"vocab"`
	Merges        validJSON `json:"merges"`
	Unknown       *string   `json:"unk_token"`
	Prefix        *string   `json:"continuing_subword_prefix"`
	Suffix        string    `json:"end_of_word_suffix"`
	Dropout       float64   `json:"dropout"`
	FuseUnknown   bool      `json:"fuse_unk"`
	ByteFallback  bool      `json:"byte_fallback"`
	IgnoreMerges  bool      `json:"ignore_merges"`
	MaxCharacters *int      `json:"max_input_chars_per_word"`
}

// kind returns the model's type, which old files leave out.
func (m modelSpec) kind() string {
	switch {
	case m.Type != "":
		return m.Type
	case m.Merges != "":
		return "BPE"
	case m.MaxCharacters != nil:
		return "WordPiece"
	case m.Vocabulary.skip('['):
		return "Unigram"
	}
	return "WordLevel"
}

// A step is one normalizer, pre-tokenizer, post-processor or decoder. Its type says which fields count.
type step struct {
	Type string `json:"type"`

	// Sequence
	Normalizers   []step `json:"normalizers"`
	PreTokenizers []step `json:"pretokenizers"`
	Processors    []step `json:"processors"`
	Decoders      []step `json:"decoders"`

	// BertNormalizer
	CleanText    *bool `json:"clean_text"`
	ChineseChars *bool `json:"handle_chinese_chars"`
	StripAccents *bool `json:"strip_accents"`
	Lowercase    *bool `json:"lowercase"`

	// Prepend, Strip and Replace
	Prepend    string      `json:"prepend"`
	StripLeft  bool        `json:"strip_left"`
	StripRight bool        `json:"strip_right"`
	Start      int         `json:"start"`
	Stop       int         `json:"stop"`
	Content    string      `json:"content"`
	Pattern    patternSpec `json:"pattern"`

	// Split, Punctuation, Digits and CharDelimiterSplit
	Behavior         string `json:"behavior"`
	Invert           bool   `json:"invert"`
	IndividualDigits bool   `json:"individual_digits"`
	Delimiter        string `json:"delimiter"`

	// ByteLevel and Metaspace
	AddPrefixSpace *bool  `json:"add_prefix_space"`
	UseRegex       *bool  `json:"use_regex"`
	Replacement    string `json:"replacement"`
	PrependScheme  string `json:"prepend_scheme"`
	Split          *bool  `json:"split"`

	// The WordPiece decoder
	Prefix  *string `json:"prefix"`
	Cleanup *bool   `json:"cleanup"`

	// Post-processors
	CLS           namedID        `json:"cls"`
	SEP           namedID        `json:"sep"`
	Single        []templateItem `json:"single"`
	Pair          []templateItem `json:"pair"`
	SpecialTokens map[string]struct {
		IDs []int32 `json:"ids"`
	} `json:"special_tokens"`
}

type patternSpec struct {
	String string `json:"String"`
	Regex  string `json:"Regex"`
}

// steps is a stage with its Sequences flattened. It is nil if the file has none.
type steps []step

func (s *steps) UnmarshalJSON(data []byte) error {
	if len(data) > maxStageSize {
		return fmt.Errorf("a normalizer, pre-tokenizer, post-processor or decoder is larger than the limit of %d MiB", maxStageSize>>20)
	}
	var root *step
	if err := json.Unmarshal(data, &root); err != nil || root == nil {
		return err
	}
	*s = flatten(steps{}, *root)
	if len(*s) > maxSteps {
		return fmt.Errorf("a Sequence has more than the limit of %d steps", maxSteps)
	}
	return nil
}

func flatten(flat steps, s step) steps {
	if s.Type != "Sequence" {
		return append(flat, s)
	}
	for _, inner := range slices.Concat(s.Normalizers, s.PreTokenizers, s.Processors, s.Decoders) {
		flat = flatten(flat, inner)
	}
	return flat
}

// are reports whether the steps have just these types.
func (s steps) are(types ...string) bool {
	return slices.EqualFunc(s, types, func(s step, name string) bool { return s.Type == name })
}

func (s steps) include(name string) bool {
	return slices.ContainsFunc(s, func(s step) bool { return s.Type == name })
}

// limitedList is a list of added tokens whose size is checked before it is read.
type limitedList []addedToken

func (l *limitedList) UnmarshalJSON(data []byte) error {
	if len(data) > maxSettingsSize {
		return fmt.Errorf("added_tokens is larger than the limit of %d MiB", maxSettingsSize>>20)
	}
	return json.Unmarshal(data, (*[]addedToken)(l))
}

func valueOr[T any](value *T, fallback T) T {
	if value == nil {
		return fallback
	}
	return *value
}

func notImplemented(format string, args ...any) error {
	return fmt.Errorf("%s is not implemented; choose a model with another tokenizer (see docs/tokenizers.md)", fmt.Sprintf(format, args...))
}
