package host

import (
	"os"

	"github.com/trainhost/trainhost/internal/job"
)

// checkOutput refuses a path whose file the model or the given source needs.
func (m *Model) checkOutput(path, source string) error {
	output, err := os.Stat(path)
	if err != nil {
		return nil // a new file, or one whose writing will give the error
	}
	pos := job.Position{Origin: path}
	if !output.Mode().IsRegular() {
		return pos.Errorf("this is not a regular file; name the file to write")
	}
	for _, needed := range append([]string{source}, m.saved.Files...) {
		if input, err := os.Stat(needed); err == nil && os.SameFile(input, output) {
			return pos.Errorf("the output would replace a file that it is made from; choose another name")
		}
	}
	return nil
}
