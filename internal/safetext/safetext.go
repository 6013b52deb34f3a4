// Package safetext makes text from plugins and files safe to show.
package safetext

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxLine is the most bytes that Line keeps.
const maxLine = 2000

// Line returns s as one line that cannot move a terminal's cursor, forge a log
// record or reorder the text around it. Control characters, invisible
// characters and invalid UTF-8 become Go escapes, such as \n and \x1b, so that
// the reader sees what was there. Text beyond 2000 bytes is cut and ends in "...".
func Line(s string) string {
	var line strings.Builder
	for len(s) > 0 {
		if line.Len() >= maxLine {
			line.WriteString("...")
			break
		}
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&line, `\x%02x`, s[0])
		case strconv.IsGraphic(r):
			line.WriteRune(r)
		default:
			line.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
		s = s[size:]
	}
	return line.String()
}

// Prose is for running text on a terminal, of any length and in any script. It escapes as Line does what could move the cursor
// or reorder text, but keeps newlines, tabs, and the invisible characters that join letters or emoji.
func Prose(s string) string {
	var text strings.Builder
	for _, r := range s {
		if r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
			text.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			text.WriteRune(r)
		}
	}
	return text.String()
}

// maxLines is the most lines that Lines keeps.
const maxLines = 100

// Lines is Line for each of the first 100 lines of s, with tabs as spaces.
func Lines(s string) string {
	lines := strings.SplitN(s, "\n", maxLines+1)
	if len(lines) > maxLines {
		lines[maxLines] = "..."
	}
	for i, line := range lines {
		lines[i] = Line(strings.ReplaceAll(line, "\t", "    "))
	}
	return strings.Join(lines, "\n")
}
