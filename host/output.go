package host

import (
	"bytes"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/job"
)

// How each kind of output starts.
var (
	// A ModelProto has its IR version, and then another of its first fields.
	onnxHead = regexp.MustCompile(`^\x08[\x01-\x7f][\x12\x1a"(2:B]`)
	// Several named outputs without a class could as well be a user's own y_true,y_pred.
	csvHead = regexp.MustCompile(`^(file,)?(class,"?y_|y_0,y_1|y_[^,\n]*\n|"y_[^"]*"\n)`)
	// The header's length comes first, and y is the only tensor.
	safetensorsHead = regexp.MustCompile(`(?s)^.{1,8}\{"y":\{[^{}]*\}\}`)
)

// predictionKind takes a path whose ending is that of a format of predictions.
func (m *Model) predictionKind(path string) files.Kind {
	kind := files.Kind{Name: "a file of predictions", Extension: strings.ToLower(filepath.Ext(path))}
	switch kind.Extension {
	case ".csv":
		kind.Matches = func(head []byte) bool { return csvHead.Match(head) || m.namesOwnLabels(head) }
	case ".safetensors":
		kind.Matches = safetensorsHead.Match
	default:
		// Only labels that were standardized can need float64, which is also the type of most of a user's own arrays.
		mayBeWide := m.predictor.Outputs[0].Target.LabelScale != nil
		kind.Matches = func(head []byte) bool {
			has := func(text string) bool { return bytes.Contains(head, []byte(text)) }
			return has("\x93NUMPY") && (has("'<f4'") || (mayBeWide && has("'<f8'")))
		}
	}
	return kind
}

// namesOwnLabels reports whether a CSV file starts with the output for the model's first label column.
func (m *Model) namesOwnLabels(head []byte) bool {
	headers := m.predictor.Outputs[0].Target.Headers
	return headers != nil && bytes.HasPrefix(bytes.TrimPrefix(head, []byte(`"`)), []byte("y_"+headers[0]))
}

// checkOutput refuses a path whose file must not be replaced: by the predictions for source, or by an export if that is empty.
func (m *Model) checkOutput(path, source string) error {
	kind := files.Kind{Name: "an ONNX model", Extension: ".onnx", Matches: onnxHead.Match}
	if source != "" {
		kind = m.predictionKind(path)
	}
	j := m.saved.Job
	inputs := append([]string{source, j.Data.Train.Path, j.Data.Test.Path, j.Train.Init}, m.saved.Files...)
	if err := files.CheckOutput(path, kind, inputs...); err != nil {
		return job.Position{}.Errorf("the output %s %w", path, err)
	}
	return nil
}
