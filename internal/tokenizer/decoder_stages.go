package tokenizer

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A decodeStage passes tokens on to the next one. After Fuse or ByteLevel, what it gets are the parts of one long token.
type decodeStage struct {
	add func(token string, next func(string))
	// flush, if not nil, passes on what is held back. Unless it is final, an unfinished character stays.
	flush func(final bool, next func(string))
}

// cleanups take the spaces before punctuation and contractions out of WordPiece's text.
var cleanups = [][2]string{
	{" .", "."}, {" ?", "?"}, {" !", "!"}, {" ,", ","}, {" ' ", "'"}, {" n't", "n't"}, {" 'm", "'m"}, {" 's", "'s"}, {" 've", "'ve"},
	{" 're", "'re"},
}

// newDecoders returns what makes each stage of a new Decoder. cleanUp is transformers' clean_up_tokenization_spaces.
func newDecoders(specs steps, cleanUp bool) ([]func() decodeStage, error) {
	var all []func() decodeStage
	if specs == nil {
		all = append(all, eachToken(func(token string, first bool) string { return spaceUnless(first) + token }))
	}
	fused := false
	growth := 1
	for _, s := range specs {
		if s.Type == "Fuse" {
			fused = true
			continue
		}
		stage, err := newDecodeStage(s, fused)
		if err != nil {
			return nil, err
		}
		all = append(all, stage)
		fused = fused || s.Type == "ByteLevel"
		if s.Type == "Replace" {
			growth *= max(1, (len(s.Content)+len(s.Pattern.String)-1)/len(s.Pattern.String))
		}
		if growth > maxGrowth {
			return nil, fmt.Errorf("the decoder can make a token more than the limit of %d times as long", maxGrowth)
		}
	}
	if cleanUp {
		for _, cleanup := range cleanups {
			all = append(all, replaceAcrossTokens(cleanup[0], cleanup[1]))
		}
	}
	return all, nil
}

func newDecodeStage(s step, fused bool) (func() decodeStage, error) {
	switch {
	case s.Type == "Replace" && s.Pattern.String == "":
		return nil, notImplemented("the decoder Replace with a regular expression")
	case s.Type == "Replace" && len(s.Pattern.String) > maxDecoderPattern:
		return nil, fmt.Errorf("the pattern of the decoder Replace is longer than the limit of %d bytes", maxDecoderPattern)
	case s.Type == "Replace" && fused:
		return replaceAcrossTokens(s.Pattern.String, s.Content), nil
	case s.Type == "Replace":
		return eachToken(func(token string, _ bool) string { return strings.ReplaceAll(token, s.Pattern.String, s.Content) }), nil
	case s.Type == "Strip" && s.Stop != 0:
		return nil, notImplemented("the decoder Strip with a stop")
	case s.Type == "Strip":
		return stripStart(s.Content, s.Start, fused), checkCharacter("the content of the decoder Strip", s.Content)
	case fused:
		return nil, notImplemented("the decoder %.40q after Fuse or ByteLevel", s.Type)
	case s.Type == "ByteLevel":
		return decodeByteLevel, nil
	case s.Type == "ByteFallback":
		return decodeByteFallback, nil
	case s.Type == "WordPiece":
		return decodeWordPiece(valueOr(s.Prefix, "##"), valueOr(s.Cleanup, true)), nil
	case s.Type == "Metaspace":
		scheme, err := s.prependScheme()
		return eachToken(func(token string, first bool) string {
			return strings.ReplaceAll(token, s.Replacement, spaceUnless(first && scheme != "never"))
		}), err
	}
	return nil, notImplemented("the decoder %.40q", s.Type)
}

func spaceUnless(condition bool) string {
	if condition {
		return ""
	}
	return " "
}

func eachToken(change func(token string, first bool) string) func() decodeStage {
	return func() decodeStage {
		first := true
		return decodeStage{add: func(token string, next func(string)) {
			next(change(token, first))
			first = false
		}}
	}
}

func decodeWordPiece(prefix string, cleanUp bool) func() decodeStage {
	// The library has one more than transformers, in this place.
	replacements := slices.Insert(slices.Clone(cleanups), 7, [2]string{" do not", " don't"})
	return eachToken(func(token string, first bool) string {
		if !first {
			rest, continues := strings.CutPrefix(token, prefix)
			token = spaceUnless(continues) + rest
		}
		if cleanUp {
			for _, replacement := range replacements {
				token = strings.ReplaceAll(token, replacement[0], replacement[1])
			}
		}
		return token
	})
}

// stripStart takes up to count copies of a character off the start of each token.
func stripStart(character string, count int, fused bool) func() decodeStage {
	return func() decodeStage {
		left := count
		return decodeStage{add: func(token string, next func(string)) {
			if !fused {
				left = count
			}
			for ; left > 0 && strings.HasPrefix(token, character); left-- {
				token = token[len(character):]
			}
			if token != "" {
				left = 0
			}
			next(token)
		}}
	}
}

// replaceAcrossTokens holds back an ending that the next token could complete to a match.
func replaceAcrossTokens(old, with string) func() decodeStage {
	return func() decodeStage {
		held := ""
		add := func(token string, next func(string)) {
			parts := strings.Split(held+token, old)
			last := parts[len(parts)-1]
			certain := max(0, len(last)-len(old)+1)
			for !strings.HasPrefix(old, last[certain:]) {
				certain++
			}
			parts[len(parts)-1], held = last[:certain], last[certain:]
			next(strings.Join(parts, with))
		}
		return decodeStage{add, func(_ bool, next func(string)) {
			next(held)
			held = ""
		}}
	}
}

// decodeByteLevel writes U+FFFD for each longest stretch that starts a character and fails to finish it.
func decodeByteLevel() decodeStage {
	var held []byte
	add := func(token string, next func(string)) {
		held = appendSpelledBytes(held, token)
		var text strings.Builder
		rest := held
		for utf8.FullRune(rest) {
			r, size := utf8.DecodeRune(rest)
			for r == utf8.RuneError && size < len(rest) && !utf8.FullRune(rest[:size+1]) {
				size++
			}
			text.WriteRune(r)
			rest = rest[size:]
		}
		held = append(held[:0], rest...)
		next(text.String())
	}
	return decodeStage{add, func(final bool, next func(string)) {
		if final && len(held) > 0 {
			held = nil
			next(string(utf8.RuneError))
		}
	}}
}

// decodeByteFallback holds back a whole run of tokens such as <0x0A>: if any of it is not UTF-8, each byte becomes U+FFFD.
func decodeByteFallback() decodeStage {
	var held []byte
	flush := func(final bool, next func(string)) {
		switch {
		case len(held) == 0:
		case utf8.Valid(held):
			next(string(held))
		case !final:
			return
		default:
			for range held {
				next(string(utf8.RuneError))
			}
		}
		held = held[:0]
	}
	add := func(token string, next func(string)) {
		if b, ok := fallbackByte(token); ok {
			held = append(held, b)
			return
		}
		flush(true, next)
		next(token)
	}
	return decodeStage{add, flush}
}

func fallbackByte(token string) (byte, bool) {
	if len(token) != len("<0x00>") || !strings.HasPrefix(token, "<0x") || !strings.HasSuffix(token, ">") {
		return 0, false
	}
	b, err := strconv.ParseUint(token[3:5], 16, 8)
	return byte(b), err == nil
}
