package tokenizer

import (
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/trainhost/trainhost/internal/tokenizer/chars"
)

// A splitter is a step of the pre-tokenizer. It passes the parts of a piece to next. Neither is ever empty.
type splitter func(e *encoder, p piece, next func(piece))

// addPreTokenizer adds the splitters of a step. If it is the last one and ByteLevel, words are spelled only when the cache lacks them.
func (t *Tokenizer) addPreTokenizer(s step, last bool) error {
	add := func(more ...splitter) { t.splitters = append(t.splitters, more...) }
	addSplit := func(find pattern, behavior string) error {
		split, err := newSplit(find, behavior, s.Invert)
		add(split)
		return err
	}
	switch s.Type {
	case "ByteLevel":
		if valueOr(s.AddPrefixSpace, true) {
			add(ensurePrefix(" ", false))
		}
		if valueOr(s.UseRegex, true) {
			add(isolate(scanners[gpt2Pattern]))
		}
		t.byteLevel = last
		if !last {
			add(spellPiece)
		}
	case "Metaspace":
		return t.addMetaspace(s)
	case "BertPreTokenizer":
		add(remove(runsOf(chars.Space())), isolate(eachOf(chars.Punctuation())))
	case "WhitespaceSplit":
		add(remove(runsOf(chars.Space())))
	case "Whitespace":
		add(remove(runsOf(chars.Space())), isolate(runsOf(chars.Word())))
	case "Digits":
		if s.IndividualDigits {
			add(isolate(eachOf(chars.Numeric())))
		} else {
			add(isolate(runsOf(chars.Numeric())))
		}
	case "Punctuation":
		return addSplit(eachOf(chars.Punctuation()), cmp.Or(s.Behavior, "Isolated"))
	case "CharDelimiterSplit":
		add(remove(literal(s.Delimiter)))
		return checkCharacter("the delimiter of CharDelimiterSplit", s.Delimiter)
	case "Split":
		find, err := newPattern(s.Pattern)
		if err != nil {
			return err
		}
		return addSplit(find, s.Behavior)
	default:
		return notImplemented("the pre-tokenizer %.40q", s.Type)
	}
	return nil
}

func checkCharacter(name, value string) error {
	if utf8.RuneCountInString(value) != 1 {
		return fmt.Errorf("%s is %.40q, which is not one character", name, value)
	}
	return nil
}

// prependScheme returns where Metaspace adds a space: "always", "first" or "never".
func (s step) prependScheme() (string, error) {
	scheme := cmp.Or(s.PrependScheme, "always")
	if scheme != "always" && scheme != "first" && scheme != "never" {
		return "", notImplemented("Metaspace with the prepend_scheme %.40q", scheme)
	}
	if !valueOr(s.AddPrefixSpace, true) {
		scheme = "never"
	}
	return scheme, checkCharacter("the replacement of Metaspace", s.Replacement)
}

func (t *Tokenizer) addMetaspace(s step) error {
	scheme, err := s.prependScheme()
	if err != nil {
		return err
	}
	if scheme == "first" && len(t.normalizer)+len(t.splitters) > 0 {
		t.needsOrigins = true
	}
	space := literal(" ")
	t.splitters = append(t.splitters, func(e *encoder, p piece, next func(piece)) { next(e.replaceAll(p, space, s.Replacement)) })
	if scheme != "never" {
		t.splitters = append(t.splitters, ensurePrefix(s.Replacement, scheme == "first"))
	}
	if valueOr(s.Split, true) {
		split, err := newSplit(literal(s.Replacement), "MergedWithNext", false)
		t.splitters = append(t.splitters, split)
		return err
	}
	return nil
}

func ensurePrefix(prefix string, onlyFirst bool) splitter {
	return func(e *encoder, p piece, next func(piece)) {
		if !strings.HasPrefix(p.text, prefix) && (!onlyFirst || p.start == 0) {
			p = e.prepend(p, prefix)
		}
		next(p)
	}
}

func spellPiece(e *encoder, p piece, next func(piece)) {
	w := e.rewrite(p)
	for i, b := range []byte(p.text) {
		if byteSpelling[b] >= utf8.RuneSelf {
			w.replace(i, i+1, string(byteSpelling[b]))
		}
	}
	if e.err == nil {
		next(w.result())
	}
}

// A splitRule says what becomes of the stretches of a piece, which are a pattern's matches and what lies between them.
type splitRule struct {
	// joins reports whether a stretch stays with the one before it, given which of the two are matches.
	joins       func(previous, current bool) bool
	dropMatches bool
}

var splitRules = map[string]splitRule{
	"Isolated":           {},
	"Removed":            {dropMatches: true},
	"Contiguous":         {joins: func(previous, current bool) bool { return previous == current }},
	"MergedWithPrevious": {joins: func(previous, current bool) bool { return current && !previous }},
	"MergedWithNext":     {joins: func(previous, current bool) bool { return previous && !current }},
}

func isolate(find pattern) splitter { return splitRules["Isolated"].splitter(find, false) }

func remove(find pattern) splitter { return splitRules["Removed"].splitter(find, false) }

func newSplit(find pattern, behavior string, invert bool) (splitter, error) {
	rule, ok := splitRules[behavior]
	if !ok {
		return nil, notImplemented("a split with the behavior %.40q", behavior)
	}
	return rule.splitter(find, invert), nil
}

func (rule splitRule) splitter(find pattern, invert bool) splitter {
	return func(e *encoder, p piece, next func(piece)) {
		s := splitting{splitRule: rule, piece: p, invert: invert, next: next}
		find(e, p.text, s.found)
		if s.end < len(p.text) {
			s.extend(len(p.text), invert)
		}
		s.finishPart()
	}
}

// splitting gathers stretches into the part from start to end.
type splitting struct {
	splitRule
	piece      piece
	invert     bool
	next       func(piece)
	start, end int
	wasMatch   bool
}

func (s *splitting) found(start, end int) {
	if s.end < start {
		s.extend(start, s.invert)
	}
	s.extend(end, !s.invert)
}

func (s *splitting) extend(end int, isMatch bool) {
	if s.joins == nil || !s.joins(s.wasMatch, isMatch) {
		s.finishPart()
		s.start = s.end
	}
	s.end, s.wasMatch = end, isMatch
}

func (s *splitting) finishPart() {
	if s.start < s.end && (!s.dropMatches || !s.wasMatch) {
		s.next(s.piece.slice(s.start, s.end))
	}
}
