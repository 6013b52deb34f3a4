package tokenizer

// transformers does not run every tokenizer.json as it is written. A tokenizer class that it has code for keeps the file's
// vocabulary, merges and post-processor, and builds the other stages itself from tokenizer_config.json. Models are trained
// and served with the result, so the common classes are repeated here. They also give a meaning to a bare vocab.txt or vocab.json.

import (
	"strings"
)

type class struct {
	// defaults has the special tokens by role, for roles that the files do not mention.
	defaults map[string]string
	stages   func(s *settings) stages
	// templates, if not nil, replaces the file's post-processor.
	templates func(cls, sep int32) (single, pair template)
	// resetsSpecialTokens says that they lose flags such as lstrip.
	resetsSpecialTokens bool
	// overridesStated says that a model_type of the class's name wins over another tokenizer_class.
	overridesStated bool
}

const endOfText = "<|endoftext|>"

var bertClass = &class{
	defaults: map[string]string{
		"unk_token": "[UNK]", "sep_token": "[SEP]", "pad_token": "[PAD]", "cls_token": "[CLS]", "mask_token": "[MASK]",
	},
	stages: func(s *settings) stages {
		normalizer := step{Type: "BertNormalizer", ChineseChars: s.ChineseChars, StripAccents: s.StripAccents, Lowercase: s.Lowercase}
		return stages{
			Normalizer:   steps{normalizer},
			PreTokenizer: steps{{Type: "BertPreTokenizer"}},
			Model:        modelSpec{Type: "WordPiece", Unknown: new(valueOr(s.named["unk_token"], addedToken{}).Content)},
			Decoder:      steps{{Type: "WordPiece"}},
		}
	},
	templates: bertTemplates,
}

var gpt2Class = &class{
	defaults: map[string]string{"unk_token": endOfText, "bos_token": endOfText, "eos_token": endOfText},
	stages:   byteLevelStages,
}

var robertaClass = &class{
	defaults: map[string]string{
		"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>", "sep_token": "</s>", "pad_token": "<pad>", "cls_token": "<s>",
		"mask_token": "<mask>",
	},
	stages:    byteLevelStages,
	templates: robertaTemplates,
}

var qwen2Class = &class{
	defaults: map[string]string{"unk_token": endOfText, "eos_token": endOfText, "pad_token": endOfText},
	stages: func(s *settings) stages {
		all := byteLevelStages(s)
		all.Normalizer = steps{{Type: "NFC"}}
		all.PreTokenizer[0].UseRegex = new(false)
		all.PreTokenizer = steps{{Type: "Split", Pattern: patternSpec{Regex: qwen2Pattern}, Behavior: "Isolated"}, all.PreTokenizer[0]}
		return all
	},
	resetsSpecialTokens: true,
	overridesStated:     true,
}

var llamaClass = &class{
	defaults: map[string]string{"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>"},
	stages: func(s *settings) stages {
		scheme := "never"
		decoder := steps{{Type: "Replace", Pattern: patternSpec{String: "▁"}, Content: " "}, {Type: "ByteFallback"}, {Type: "Fuse"}}
		if valueOr(s.AddPrefixSpace, true) {
			scheme = "first"
			if s.Legacy {
				scheme = "always"
			}
			decoder = append(decoder, step{Type: "Strip", Content: " ", Start: 1})
		}
		return stages{
			PreTokenizer: steps{{Type: "Metaspace", Replacement: "▁", PrependScheme: scheme, Split: new(false)}},
			Model:        modelSpec{Type: "BPE", ByteFallback: true},
			Decoder:      decoder,
		}
	},
}

func byteLevelStages(s *settings) stages {
	return stages{
		PreTokenizer: steps{{Type: "ByteLevel", AddPrefixSpace: new(valueOr(s.AddPrefixSpace, false))}},
		Model:        modelSpec{Type: "BPE"},
		Decoder:      steps{{Type: "ByteLevel"}},
	}
}

// classes has the classes by their name in lower case, without "Tokenizer" and "Fast". The second row are aliases in transformers.
var classes = map[string]*class{
	"bert": bertClass, "gpt2": gpt2Class, "roberta": robertaClass, "qwen2": qwen2Class, "llama": llamaClass,
	"distilbert": bertClass, "electra": bertClass, "mobilebert": bertClass, "squeezebert": bertClass, "bart": robertaClass,
}

// chooseClass returns the class that builds the stages, or nil if tokenizer.json counts as it is written.
// Without that file, file is nil.
func chooseClass(s *settings, file *fileSpec, v *vocabulary) *class {
	stated := classes[strings.ToLower(strings.TrimSuffix(strings.TrimSuffix(s.Class, "Fast"), "Tokenizer"))]
	namesake := classes[s.modelType]
	switch {
	case namesake != nil && namesake.overridesStated:
		return namesake
	case stated == llamaClass && file != nil && (file.PreTokenizer.include("ByteLevel") || file.Decoder.include("ByteLevel")):
		return nil
	case s.Class != "":
		return stated
	case namesake != nil && namesake != llamaClass:
		return namesake
	}
	return classByContents(file, v)
}

// classByContents finds the class for files that name none: the one whose special tokens and stages they have.
func classByContents(file *fileSpec, v *vocabulary) *class {
	for _, c := range []*class{robertaClass, gpt2Class, bertClass} {
		if c.fits(file, v) {
			return c
		}
	}
	return nil
}

func (c *class) fits(file *fileSpec, v *vocabulary) bool {
	for _, token := range c.defaults {
		if !v.has(token) {
			return false
		}
	}
	switch {
	case file == nil:
		// MPNet's vocabulary has BERT's special tokens as well as its own.
		return c != bertClass || !v.has("<s>")
	case c == bertClass:
		return !v.has("<s>") && file.Normalizer.are("BertNormalizer") && file.PreTokenizer.are("BertPreTokenizer")
	}
	return file.Normalizer.are() && file.PreTokenizer.are("ByteLevel") && !valueOr(file.PreTokenizer[0].AddPrefixSpace, true) &&
		valueOr(file.PreTokenizer[0].UseRegex, true) && !file.Model.IgnoreMerges &&
		file.PostProcessor.are("RobertaProcessing") == (c == robertaClass)
}

// namesakes spells the classes that a model_type can select.
var namesakes = []string{"Bert", "GPT2", "Roberta", "Qwen2", "DistilBert", "Electra", "MobileBert", "SqueezeBert", "Bart"}

// ImpliedClass returns the tokenizer_class that config.json's model_type has selected, or nothing.
// A folder without that file must state it.
func (t *Tokenizer) ImpliedClass() string {
	for _, name := range namesakes {
		if key := strings.ToLower(name); key == t.settings.modelType && (t.settings.Class == "" || classes[key].overridesStated) {
			return name + "Tokenizer"
		}
	}
	return ""
}
