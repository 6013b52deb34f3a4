package rundir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/files"
)

const mostConditionsBytes = 8 << 20

// Conditions is the content of conditions.json: what a comparison of runs needs, and could otherwise learn only from
// their data and their plugins.
type Conditions struct {
	// Test is nil for a run without a test split.
	Test *data.Identity `json:"test,omitempty"`
	// TestOrigin is the Origin of the test split.
	TestOrigin string `json:"test_origin,omitempty"`
	// Init is a checksum of the files of train.init.
	Init string `json:"init,omitempty"`
	// Threads lists the counts that the run has trained with, over all its resumes. It is empty unless the device is cpu.
	Threads []int `json:"threads,omitempty"`
	// Modes has "min" or "max" for each metric that says which way is better.
	Modes map[string]string `json:"modes,omitempty"`
	// Customized is the result of job.Customized.
	Customized []string `json:"customized,omitempty"`
	// LayersWithLosses names the layers that add a term of their own to the test loss.
	LayersWithLosses []string `json:"layers_with_losses,omitempty"`
	// Modules has the SHA-256 of the module of each loss and metric that is not a stock one, by its type.
	Modules map[string]string `json:"modules,omitempty"`
}

// WriteConditions stores them before each start or resume.
func (d *Dir) WriteConditions(c Conditions) error {
	text, err := json.MarshalIndent(c, "", " ")
	if err != nil {
		return err
	}
	return d.write(files.RunConditions, append(text, '\n'))
}

// ReadConditions returns nil for a run that has none. The run may be a stranger's.
func ReadConditions(dir string) (*Conditions, error) {
	path := filepath.Join(dir, files.RunConditions)
	text, err := ReadFile(path, mostConditionsBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var c Conditions
	if err := json.Unmarshal(text, &c); err != nil {
		return nil, fmt.Errorf("%s is damaged: %w; restore or remove it", path, err)
	}
	return &c, nil
}

// ReadFile returns a small file of a run that may be a stranger's. Its errors name the file.
func ReadFile(path string, mostBytes int64) ([]byte, error) {
	if _, err := statRegular(path); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	text, err := files.ReadBounded(path, mostBytes)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", path, files.Cause(err))
	case int64(len(text)) > mostBytes:
		return nil, fmt.Errorf("%s has more than %d MiB, so no run has written it; restore the run's own file", path, mostBytes>>20)
	}
	return text, nil
}
