package tokenizer

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"

	"github.com/trainhost/trainhost/internal/tokenizer/chars"
)

// A pattern calls found for each of its matches in a text, from left to right.
type pattern func(e *encoder, text string, found func(start, end int))

func newPattern(spec patternSpec) (pattern, error) {
	switch {
	case spec.String != "":
		return literal(spec.String), nil
	case spec.Regex == "":
		return nil, notImplemented("an empty pattern")
	case scanners[spec.Regex] != nil:
		return scanners[spec.Regex], nil
	}
	return compileRegex(spec.Regex)
}

func literal(wanted string) pattern {
	return func(_ *encoder, text string, found func(start, end int)) {
		for end := 0; ; {
			i := strings.Index(text[end:], wanted)
			if i < 0 {
				return
			}
			end += i + len(wanted)
			found(end-len(wanted), end)
		}
	}
}

func eachOf(set *chars.Set) pattern {
	return func(_ *encoder, text string, found func(start, end int)) {
		for i, r := range text {
			if set.Has(r) {
				found(i, i+utf8.RuneLen(r))
			}
		}
	}
}

func runsOf(set *chars.Set) pattern {
	return func(_ *encoder, text string, found func(start, end int)) {
		end := 0
		for i, r := range text {
			if i >= end && set.Has(r) {
				end = i + lengthIn(set, text[i:])
				found(i, end)
			}
		}
	}
}

// lengthIn returns how many bytes at the start of text are characters of the set.
func lengthIn(set *chars.Set, text string) int {
	for i, r := range text {
		if !set.Has(r) {
			return i
		}
	}
	return len(text)
}

// maxBacktracking is in words of memory. A repeated group takes a few for each repetition.
const maxBacktracking = 1 << 24

func compileRegex(source string) (pattern, error) {
	translated, err := translateRegex(source)
	if err != nil {
		return nil, fmt.Errorf("in the regular expression %.60q: %w", source, err)
	}
	re, err := regexp2.Compile(translated, regexp2.OptionMaxBacktrackingStackSize(maxBacktracking))
	if err != nil {
		// The error would quote the translation, which is not what the file says.
		return nil, fmt.Errorf("the regular expression %.60q is not valid", source)
	}
	re.MatchTimeout = patternTime
	tooCostly := fmt.Errorf("the tokenizer's regular expression %.60q needs too much time or memory for this text; simplify it", source)
	return func(e *encoder, text string, found func(start, end int)) {
		if err := findMatches(e, re, text, found); err != nil {
			e.fail(tooCostly)
		}
	}, nil
}

var errPatternTime = errors.New("out of time")

// findMatches charges its time to the encoder, since the expression's own limit starts afresh at each match.
func findMatches(e *encoder, re *regexp2.Regexp, text string, found func(start, end int)) error {
	runes := []rune(text)
	position, offset := 0, 0
	offsetOf := func(index int) int {
		for ; position < index; position++ {
			offset += utf8.RuneLen(runes[position])
		}
		return offset
	}
	lastEnd := -1
	started := time.Now()
	err := re.FindRunesMatches(runes, 0, func(match regexp2.MatchView) bool {
		e.patternTime -= time.Since(started)
		index, length, _ := match.GroupRange(0)
		// Oniguruma skips an empty match where the last match ended.
		if length > 0 || index != lastEnd {
			start := offsetOf(index)
			found(start, offsetOf(index+length))
		}
		lastEnd = index + length
		started = time.Now()
		return e.patternTime > 0 && e.err == nil
	})
	e.patternTime -= time.Since(started)
	if err == nil && e.patternTime <= 0 {
		return errPatternTime
	}
	return err
}
