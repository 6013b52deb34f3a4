package data

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/text/unicode/norm"

	"github.com/trainhost/trainhost/internal/data/textfile"
)

func openText(_ context.Context, path string, r request) (contents, error) {
	text, err := textfile.Read(path, r.tally(), r.about(path))
	if err == nil && text == "" {
		err = errors.New("the file is empty")
	}
	if err != nil {
		return contents{}, fmt.Errorf("%s: %w", path, err)
	}
	whole := &arrays{text: norm.NFC.String(text)}
	return contents{train: whole, test: whole}, nil
}
