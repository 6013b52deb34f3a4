package files

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// headBytes is how much of a file tells its kind.
const headBytes = 256

// Kind is a kind of file that a command writes.
type Kind struct {
	// Name has its article, as in "an ONNX model".
	Name      string
	Extension string
	// Matches reports whether a file that starts with head is of this kind.
	Matches func(head []byte) bool
}

// ErrRefused matches every error of CheckOutput.
var ErrRefused = errors.New("choose another name")

// CheckOutput refuses a path at which Replace would destroy a file of any run, one of the inputs, or a file of another kind.
// The error reads as a sentence about the path, which it leaves out.
func CheckOutput(path string, kind Kind, inputs ...string) error {
	target, err := resolve(path)
	if err != nil {
		target = path // writing will give the error
	}
	for _, place := range []string{target, path} {
		if run := runOf(place); run != "" {
			return fmt.Errorf("would replace a file of the run in %s; %w", run, ErrRefused)
		}
	}
	old, err := os.Stat(path)
	if err != nil {
		return nil // a new file, or one whose writing will give the error
	}
	if !old.Mode().IsRegular() {
		return fmt.Errorf("is not a regular file; %w, such as out%s", ErrRefused, kind.Extension)
	}
	for _, input := range inputs {
		if info, err := os.Stat(input); err == nil && os.SameFile(info, old) {
			return fmt.Errorf("would replace %s, which the run or this command reads; %w", input, ErrRefused)
		}
	}
	head, err := ReadBounded(target, headBytes)
	if err != nil {
		return fmt.Errorf("exists and cannot be read (%w); %w or remove it", Cause(err), ErrRefused)
	}
	named := strings.EqualFold(filepath.Ext(target), kind.Extension)
	if len(head) == 0 || kind.Matches(head) || (named && isPlaceholder(head)) {
		return nil
	}
	return fmt.Errorf("exists and is not %s; %w or remove it", kind.Name, ErrRefused)
}

// isPlaceholder reports whether a file is one short line of text, as a script leaves to reserve a name. That holds no rows.
func isPlaceholder(head []byte) bool {
	return len(head) <= headBytes && !bytes.ContainsAny(bytes.TrimSpace(head), "\r\n\x00")
}
