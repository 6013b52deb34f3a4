package main

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"
)

// summary is a list of names and values, which is printed with the values in one column.
type summary struct {
	names, values []string
}

func (s *summary) add(name, format string, args ...any) {
	s.names, s.values = append(s.names, name), append(s.values, fmt.Sprintf(format, args...))
}

func (s *summary) print(w io.Writer) error {
	width := 0
	for _, name := range s.names {
		width = max(width, utf8.RuneCountInString(name))
	}
	var out strings.Builder
	for i, name := range s.names {
		fmt.Fprintf(&out, "%-*s  %s\n", width, name, s.values[i])
	}
	_, err := io.WriteString(w, out.String())
	return err
}
