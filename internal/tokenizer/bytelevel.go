package tokenizer

import "strings"

// A byte-level vocabulary spells each byte as a visible character: a printable one of Latin-1 as itself,
// and the others, in order, as the characters from U+0100 on.
var byteSpelling, spelledByte = byteAlphabet()

func byteAlphabet() (spelling [256]rune, bytes map[rune]byte) {
	bytes = map[rune]byte{}
	next := rune(256)
	for b := range rune(256) {
		spelling[b] = b
		if b <= ' ' || (b >= 0x7f && b <= 0xa0) || b == 0xad {
			spelling[b] = next
			next++
		}
		bytes[spelling[b]] = byte(b)
	}
	return spelling, bytes
}

func spellBytes(text string) string {
	var spelled strings.Builder
	spelled.Grow(2 * len(text))
	for i := range len(text) {
		spelled.WriteRune(byteSpelling[text[i]])
	}
	return spelled.String()
}

// appendSpelledBytes appends the bytes that a token spells. One with other characters, such as an added one, stands for itself.
func appendSpelledBytes(bytes []byte, token string) []byte {
	before := len(bytes)
	for _, r := range token {
		b, ok := spelledByte[r]
		if !ok {
			return append(bytes[:before], token...)
		}
		bytes = append(bytes, b)
	}
	return bytes
}
