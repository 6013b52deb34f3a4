package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/trainhost/trainhost/host"
)

const maxTokenizeLine = 256 << 20

func newTokenizeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "tokenize SOURCE",
		Short: "Turn texts into a pretrained model's token ids",
		Long: `Read a JSON string from each line of stdin, and write a JSON list of its token ids.
SOURCE is hf:NAME, hf:NAME@REVISION or a folder. No weights are downloaded.`,
		Example: `  echo '"Hello, world!"' | trainhost tokenize hf:distilbert/distilgpt2
  jq .text rows.jsonl | trainhost tokenize ./my-model`,
		Args: arguments(1, 1, "one model, as hf:NAME or a folder"),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			screen := newConsole(cmd.ErrOrStderr())
			options := host.Options{Logger: screen.logger(), Download: showDownloads(screen)}
			tokenizer, err := host.OpenTokenizer(cmd.Context(), args[0], options)
			screen.showStatus("")
			if err != nil {
				return err
			}
			// Nothing can interrupt a read of stdin, so Ctrl-C leaves it behind.
			done := make(chan error, 1)
			go func() { done <- tokenizeLines(tokenizer, cmd.InOrStdin(), cmd.OutOrStdout()) }()
			select {
			case err := <-done:
				return err
			case <-cmd.Context().Done():
				return cmd.Context().Err()
			}
		}),
	}
}

func tokenizeLines(tokenizer *host.Tokenizer, input io.Reader, output io.Writer) error {
	out := bufio.NewWriterSize(output, 1<<16)
	lines := bufio.NewScanner(transform.NewReader(flushingReader{input, out}, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxTokenizeLine)
	number := 1
	for ; lines.Scan(); number++ {
		line := bytes.TrimSpace(lines.Bytes())
		if len(line) == 0 {
			continue
		}
		if err := tokenizeLine(tokenizer, line, out); err != nil {
			return errors.Join(fmt.Errorf("line %d of the input: %w", number, err), out.Flush())
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d of the input is longer than the limit of %d MiB; split its text", number, maxTokenizeLine>>20)
	}
	if err := lines.Err(); err != nil {
		return err
	}
	return out.Flush()
}

func tokenizeLine(tokenizer *host.Tokenizer, line []byte, out io.Writer) error {
	text, err := parseJSONString(line)
	if err != nil {
		return err
	}
	ids, err := tokenizer.Encode(text)
	if err != nil {
		return err
	}
	return json.NewEncoder(out).Encode(ids)
}

// jsonEscapes matches each escape of a JSON string, and captures a surrogate that is not one of a pair.
var jsonEscapes = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)|\\.`)

// parseJSONString refuses what encoding/json would silently turn into U+FFFD.
func parseJSONString(line []byte) (string, error) {
	if !utf8.Valid(line) {
		return "", errors.New("it is not valid UTF-8; convert the input to UTF-8")
	}
	var text string
	if line[0] != '"' || json.Unmarshal(line, &text) != nil {
		return "", fmt.Errorf(`%.40q is not a JSON string; write each text like "Hello,\nworld", or pass plain lines through jq -R`, line)
	}
	if bytes.ContainsRune([]byte(text), utf8.RuneError) {
		for _, escape := range jsonEscapes.FindAllSubmatch(line, -1) {
			if escape[1] != nil {
				return "", fmt.Errorf("%s is half a character; write its other half, or remove it", escape[1])
			}
		}
	}
	return text, nil
}

// flushingReader sends the answers so far before it waits for more input, since the writer of that may be waiting for them.
type flushingReader struct {
	input   io.Reader
	answers *bufio.Writer
}

func (r flushingReader) Read(buffer []byte) (int, error) {
	if err := r.answers.Flush(); err != nil {
		return 0, err
	}
	return r.input.Read(buffer)
}
