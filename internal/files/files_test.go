package files

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
)

func TestFailedReplaceKeepsTheOldFile(t *testing.T) {
	dir := t.TempDir()
	path, full := filepath.Join(dir, "model"), errors.New("disk full")
	for _, failure := range []error{nil, full} {
		err := Replace(path, func(w io.Writer) error {
			if failure != nil {
				_, _ = w.Write(make([]byte, 1<<16))
				return failure
			}
			_, err := io.WriteString(w, "whole")
			return err
		})
		content, _ := os.ReadFile(path)
		left, _ := os.ReadDir(dir)
		if !errors.Is(err, failure) || string(content) != "whole" || len(left) != 1 {
			t.Errorf("got error %v, %d bytes and %d files", err, len(content), len(left))
		}
	}
}
