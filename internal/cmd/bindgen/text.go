package main

import (
	"fmt"
	"regexp"
	"strings"
)

type writer struct{ strings.Builder }

func (w *writer) line(format string, args ...any) { fmt.Fprintf(w, format+"\n", args...) }

// comment writes text in lines that start with prefix and have at most width columns.
func (w *writer) comment(prefix, text string, width int) {
	w.fill(prefix, prefix, strings.Fields(text), width)
}

// fill writes as many words on each line as fit in width columns. The first line starts with first, and the others with indent.
func (w *writer) fill(first, indent string, words []string, width int) {
	line := first + words[0]
	for _, word := range words[1:] {
		if len(line)+1+len(word) <= width {
			line += " " + word
			continue
		}
		w.line("%s", line)
		line = indent + word
	}
	w.line("%s", line)
}

func commas(items []string) string { return strings.Join(items, ", ") }

func capitalize(word string) string { return strings.ToUpper(word[:1]) + word[1:] }

// camelCase turns snake_case into camelCase.
func camelCase(name string) string {
	words := strings.Split(name, "_")
	for i := 1; i < len(words); i++ {
		words[i] = capitalize(words[i])
	}
	return strings.Join(words, "")
}

func pascalCase(name string) string { return capitalize(camelCase(name)) }

// goWords are the words that Go's names spell with more than one capital.
var goWords = map[string]string{
	"id": "ID", "dtype": "DType", "bfloat16": "BFloat16", "tpu": "TPU",
	"matmul": "MatMul", "qr": "QR", "svd": "SVD", "logsumexp": "LogSumExp",
}

// dimensions matches the end of a word such as conv2d.
var dimensions = regexp.MustCompile(`\dd$`)

// goName turns snake_case into an exported Go name.
func goName(name string) string {
	var result string
	for word := range strings.SplitSeq(name, "_") {
		spelled, ok := goWords[word]
		if !ok {
			spelled = dimensions.ReplaceAllStringFunc(capitalize(word), strings.ToUpper)
		}
		result += spelled
	}
	return result
}
