package tokenizer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Load builds the tokenizer of a model from those of its Files that it has. It keeps no reference to them.
func Load(given map[string][]byte) (*Tokenizer, error) {
	files, err := checkFiles(given)
	if err != nil {
		return nil, err
	}
	l := loader{Tokenizer: &Tokenizer{}, files: files}
	if err := l.readVocabulary(); err != nil {
		return nil, err
	}
	l.settings, err = readSettings(files, valueOr(l.file, fileSpec{}).AddedTokens)
	if err != nil {
		return nil, err
	}
	for _, stage := range []func() error{l.chooseStages, l.buildStages, l.addTokens, l.buildTemplates} {
		if err := stage(); err != nil {
			return nil, fmt.Errorf("%s: %w", l.source, err)
		}
	}
	return l.Tokenizer, nil
}

type loader struct {
	*Tokenizer
	files fileSet
	// source names the files that hold the vocabulary.
	source string
	// file is tokenizer.json, or nil.
	file *fileSpec
	// kind is BPE or WordPiece.
	kind   string
	merges mergeList
	// class is nil if tokenizer.json counts as it is written.
	class *class
}

func (l *loader) readVocabulary() error {
	var err error
	switch {
	case l.files.has(tokenizerFile):
		l.source, l.file = tokenizerFile, &fileSpec{}
		if err := l.files.decode(tokenizerFile, l.file); err != nil {
			return err
		}
		err = l.readModel(&l.file.Model)
	case l.files.has(vocabularyFile) && l.files.has(mergesFile):
		l.source, l.kind = vocabularyFile+" and "+mergesFile, "BPE"
		var text validJSON
		if err := l.files.decode(vocabularyFile, &text); err != nil {
			return err
		}
		l.merges = mergesFromLines(string(l.files[mergesFile]))
		l.vocabulary, err = parseVocabulary(text)
	case l.files.has(wordListFile):
		l.source, l.kind = wordListFile, "WordPiece"
		l.vocabulary, err = parseVocabularyLines(string(l.files[wordListFile]))
	default:
		return errors.New("the model has no tokenizer.json, vocab.txt, or vocab.json with merges.txt, and a tokenizer.model " +
			"(SentencePiece or tiktoken) alone is not implemented; " + convertAdvice)
	}
	if err == nil && len(l.vocabulary.ids) == 0 {
		err = errors.New("the vocabulary is empty; download the file again")
	}
	if err != nil {
		return fmt.Errorf("%s: %w", l.source, err)
	}
	return nil
}

const convertAdvice = "write a tokenizer.json with transformers' AutoTokenizer.from_pretrained(MODEL).save_pretrained(FOLDER)"

func (l *loader) readModel(spec *modelSpec) (err error) {
	if spec.Type == "" && spec.Vocabulary == "" {
		return errors.New("it has no model; download the file again")
	}
	l.kind = spec.kind()
	if l.kind != "BPE" && l.kind != "WordPiece" {
		return notImplemented("the model %.40q", l.kind)
	}
	l.merges = mergesFromJSON(spec.Merges)
	l.vocabulary, err = parseVocabulary(spec.Vocabulary)
	// The tokenizer keeps the rest of the spec.
	spec.Type, spec.Vocabulary, spec.Merges = l.kind, "", ""
	return err
}

func (l *loader) chooseStages() error {
	s := l.settings
	l.class = chooseClass(s, l.file, l.vocabulary)
	switch {
	case l.class != nil:
		for name, content := range l.class.defaults {
			s.setDefault(name, content)
		}
		l.stages = l.class.stages(s)
	case l.file != nil:
		l.stages = l.file.stages
	case s.Class != "":
		return fmt.Errorf("the tokenizer_class %.60q is not implemented without a tokenizer.json; %s", s.Class, convertAdvice)
	default:
		return fmt.Errorf("no tokenizer_class in %s says how to use the vocabulary; %s", configFile, convertAdvice)
	}
	if l.stages.Model.Type != l.kind {
		return fmt.Errorf("it holds a %s model, but the tokenizer's class needs %s; correct tokenizer_class in %s",
			l.kind, l.stages.Model.Type, configFile)
	}
	if l.file != nil {
		l.stages.PostProcessor = l.file.PostProcessor
		s.TruncationSide = cmp.Or(s.TruncationSide, strings.ToLower(l.file.Truncation.Direction))
		// GPT2Tokenizer always passes a pad_token of its own, though by default none.
		if l.file.Padding.Token != nil && l.class != gpt2Class {
			s.setDefault("pad_token", *l.file.Padding.Token)
		}
	}
	return nil
}

func (l *loader) buildStages() (err error) {
	for _, s := range l.stages.Normalizer {
		normalizers, err := newNormalizers(s)
		if err != nil {
			return err
		}
		l.normalizer = append(l.normalizer, normalizers...)
	}
	for i, s := range l.stages.PreTokenizer {
		if err := l.addPreTokenizer(s, i == len(l.stages.PreTokenizer)-1); err != nil {
			return err
		}
	}
	if l.kind == "BPE" {
		l.model, err = newBPE(l.stages.Model, l.vocabulary, l.merges)
	} else {
		l.model, err = newWordPiece(l.stages.Model, l.vocabulary)
	}
	if err != nil {
		return err
	}
	l.decoders, err = newDecoders(l.stages.Decoder, l.settings.CleanUpSpaces && l.kind != "BPE")
	return err
}

// addTokens adds tokens in transformers' order, which decides the ids of those that the vocabulary lacks.
func (l *loader) addTokens() error {
	s := l.settings
	l.added = newAddedTokens(l.vocabulary)
	if l.class == nil {
		for _, token := range l.file.AddedTokens {
			l.added.add(token, l.vocabulary)
		}
	}
	hasRole := map[string]bool{}
	for _, token := range s.named {
		if token != nil {
			hasRole[token.Content] = true
		}
	}
	add := func(token addedToken) {
		token.Special = token.Special || hasRole[token.Content]
		l.added.add(token, l.vocabulary)
	}
	for _, id := range slices.Sorted(maps.Keys(s.AddedTokens)) {
		token := s.AddedTokens[id]
		if old := l.added.byContent[token.Content]; old == nil || !old.sameAs(&token) {
			add(token)
		}
	}
	for _, token := range s.specialTokens() {
		if l.class != nil && l.class.resetsSpecialTokens {
			add(addedToken{Content: token.Content, Special: true})
		} else if l.added.byContent[token.Content] == nil {
			add(token)
		}
	}
	return l.added.index(l.newEncoder())
}

func (l *loader) buildTemplates() (err error) {
	switch {
	case l.class != nil && l.class.templates != nil:
		cls, hasCLS := l.namedID("cls_token")
		sep, hasSEP := l.namedID("sep_token")
		if !hasCLS || !hasSEP {
			return fmt.Errorf("the tokenizer needs a cls_token and a sep_token; set them in %s", configFile)
		}
		l.single, l.pair = l.class.templates(cls, sep)
	case l.file == nil:
		// transformers ignores these two settings when there is a tokenizer.json.
		l.single, l.pair = wrappedTemplates(l.partIf(l.settings.AddBOS, "bos_token"), l.partIf(l.settings.AddEOS, "eos_token"))
	default:
		l.single, l.pair, err = newTemplates(l.stages.PostProcessor)
	}
	for _, part := range slices.Concat(l.single, l.pair) {
		if part.text == 0 && (part.id < 0 || int(part.id) >= l.Size()) {
			return fmt.Errorf("the post-processor adds the id %d, which no token has; correct it", part.id)
		}
	}
	return err
}

func (l *loader) partIf(wanted bool, name string) template {
	if id, ok := l.namedID(name); ok && wanted {
		return template{{id: id}}
	}
	return nil
}
