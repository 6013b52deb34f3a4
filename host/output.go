package host

import (
	"bytes"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/job"
)

var (
	// A ModelProto starts with its IR version, and goes on with another of its first fields.
	onnxModel = files.Kind{Name: "an ONNX model", Extension: ".onnx", Matches: regexp.MustCompile(`^\x08[\x01-\x7f][\x12\x1a"(2:B]`).Match}

	predictionFiles = map[string]files.Kind{
		".csv": {Name: "a table of predictions", Extension: ".csv", Matches: regexp.MustCompile(`^(file,)?(class,)?"?y_`).Match},
		".npy": {Name: "an array of predictions", Extension: ".npy", Matches: func(head []byte) bool {
			return bytes.HasPrefix(head, []byte("\x93NUMPY")) && bytes.Contains(head, []byte("'<f4'"))
		}},
		".safetensors": {Name: "an array of predictions", Extension: ".safetensors", Matches: func(head []byte) bool {
			const lengthBytes = 8
			return len(head) > lengthBytes && onlyTensorY.Match(head[lengthBytes:])
		}},
	}
	onlyTensorY = regexp.MustCompile(`^\{"y":\{[^{}]*\}\}`)
)

// checkOutput refuses a path whose file must not be replaced: by the predictions for source, or by an export if that is empty.
func (m *Model) checkOutput(path, source string) error {
	kind := onnxModel
	if source != "" {
		kind = predictionFiles[strings.ToLower(filepath.Ext(path))]
	}
	j := m.saved.Job
	inputs := append([]string{source, j.Data.Train.Path, j.Data.Test.Path, j.Train.Init}, m.saved.Files...)
	if err := files.CheckOutput(path, kind, inputs...); err != nil {
		return job.Position{}.Errorf("the output %s %w", path, err)
	}
	return nil
}
