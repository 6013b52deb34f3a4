package run

import (
	"cmp"
	"context"
	"encoding/json"
	"regexp"
	"slices"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/format/onnx"
	"github.com/trainhost/trainhost/internal/job"
)

// classesKey is the key of a lone output's class names in an exported model's metadata. Those of a named one add ".NAME".
const classesKey = "trainhost.classes"

// onnxHead is how a ModelProto starts: with its IR version, and then another of its first fields.
var onnxHead = regexp.MustCompile(`^\x08[\x01-\x7f][\x12\x1a"(2:B]`)

// Export writes the model as an ONNX file that takes batches of that many rows, or of any number for 0.
func (m *SavedModel) Export(ctx context.Context, path string, batchSize int) error {
	if batchSize < 0 {
		return job.Position{Origin: "--batch-size"}.Errorf("a batch cannot have %d rows", batchSize)
	}
	kind := files.Kind{Name: "an ONNX model", Extension: ".onnx", Matches: onnxHead.Match}
	if err := m.checkOutput(path, kind, ""); err != nil {
		return err
	}
	inputs := map[string]string{}
	for _, input := range m.predictor.Inputs {
		if err := input.CheckFloat32(); err != nil {
			return job.Position{}.Errorf("%w", err)
		}
		inputs[model.ColumnInput(input.Name)] = input.Name
	}
	outputs := m.exportedOutputs()
	metadata, err := m.exportedMetadata(outputs)
	if err != nil {
		return err
	}
	weights, err := m.weights.all(ctx, m.engine)
	if err != nil {
		return err
	}
	var converted *onnx.Model
	err = m.weights.restoreAfter(ctx, m.engine, func(ctx context.Context) (err error) {
		converted, err = onnx.Convert(onnx.Source{
			Trace:    func(rows int) (onnx.Trace, error) { return m.predictor.TraceExport(ctx, rows) },
			Rows:     cmp.Or(batchSize, usualRows(m.engine.job)),
			Fixed:    batchSize > 0,
			Inputs:   inputs,
			Outputs:  outputs,
			Weights:  weights,
			Metadata: metadata,
		})
		return err
	})
	if err != nil {
		return err
	}
	return files.Replace(path, converted.Write)
}

// exportedOutputs names the outputs. ONNX has one namespace, so one that is called like an input gets a suffix.
func (m *SavedModel) exportedOutputs() []string {
	inputs := m.inputNames()
	var names []string
	for _, output := range m.predictor.Outputs {
		names = append(names, output.Name)
	}
	for i, name := range names {
		if !slices.Contains(inputs, name) {
			continue
		}
		free := name
		for slices.Contains(inputs, free) || slices.Contains(names, free) {
			free += "_output"
		}
		names[i] = free
		m.log.inform("the output %q is called %q in the ONNX model, since an input has its name", name, free)
	}
	return names
}

// exportedMetadata takes the names that the outputs have in the file.
func (m *SavedModel) exportedMetadata(names []string) (map[string]string, error) {
	encoding, err := m.engine.encoding.JSON()
	if err != nil {
		return nil, err
	}
	metadata := map[string]string{data.EncodingKey: string(encoding)}
	for i, output := range m.predictor.Outputs {
		if output.Target == nil || output.Target.Classes == nil {
			continue
		}
		classes, err := json.Marshal(output.Target.Classes)
		if err != nil {
			return nil, err
		}
		isLone := len(names) == 1
		if isLone {
			metadata[classesKey] = string(classes)
		}
		if !isLone || output.Name != model.DefaultOutput {
			metadata[classesKey+"."+names[i]] = string(classes)
		}
	}
	return metadata, nil
}
