package run

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/format/onnx"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// classesKey is the key of a lone output's class names in an exported model's metadata. Those of a named one add ".NAME".
const classesKey = "trainhost.classes"

// onnxHead is how a ModelProto starts: with its IR version, and then another of its first fields.
var onnxHead = regexp.MustCompile(`^\x08[\x01-\x7f][\x12\x1a"(2:B]`)

// ExportOptions are the settings of Export. host.ExportOptions documents them.
type ExportOptions struct {
	BatchSize int
	Columns   bool
	Format    string
	DType     string
}

// Export writes the model in the format that the options or the path's ending name.
func (m *SavedModel) Export(ctx context.Context, path string, options ExportOptions) error {
	format, err := m.exportFormat(path, options)
	switch {
	case err != nil:
		return err
	case format == FormatONNX:
		return m.exportONNX(ctx, path, options)
	}
	return m.exportPretrained(ctx, path, format, options)
}

func (m *SavedModel) exportONNX(ctx context.Context, path string, options ExportOptions) error {
	if options.BatchSize < 0 {
		return job.Position{Origin: "--batch-size"}.Errorf("a batch cannot have %d rows", options.BatchSize)
	}
	kind := files.Kind{Name: "an ONNX model", Extension: ".onnx", Matches: onnxHead.Match}
	if err := m.checkOutput(path, kind, ""); err != nil {
		return err
	}
	describe, trace := m.plainSource, m.predictor.TraceExport
	if options.Columns {
		describe, trace = m.columnSource, m.predictor.TraceLayers
	}
	source, err := describe()
	if err != nil {
		return err
	}
	source.Rows = cmp.Or(options.BatchSize, usualRows(m.engine.job))
	source.Fixed = options.BatchSize > 0
	source.Weights, err = m.weights.all(ctx, m.engine)
	if err != nil {
		return err
	}
	var converted *onnx.Model
	err = m.weights.restoreAfter(ctx, m.engine, func(ctx context.Context) (err error) {
		source.Trace = func(rows int) (onnx.Trace, error) {
			traced, err := trace(ctx, rows)
			if err == nil {
				traced.Scalars[model.StepName] = tensor.Scalar(tensor.Int64, float64(m.engine.model.State().Step))
			}
			return traced, err
		}
		converted, err = onnx.Convert(ctx, source)
		return err
	})
	if err != nil {
		return err
	}
	return files.Replace(path, converted.Write)
}

// plainSource is for a model that takes and gives what Predict does.
func (m *SavedModel) plainSource() (onnx.Source, error) {
	inputs := map[string]string{}
	for _, input := range m.predictor.Inputs {
		err := input.CheckFloat32()
		if err != nil && m.engine.encoding.Table != nil {
			err = fmt.Errorf("%w; or export with --columns, which takes float64", err)
		}
		if err != nil {
			return onnx.Source{}, job.Position{}.Errorf("%w", err)
		}
		inputs[model.ColumnInput(input.Name)] = input.Name
	}
	var names []string
	for _, output := range m.predictor.Outputs {
		names = append(names, output.Name)
	}
	names = m.renameOutputs(names, m.inputNames())
	classes := make([]exportedClasses, len(names))
	for i, output := range m.predictor.Outputs {
		if output.Target != nil {
			classes[i] = exportedClasses{output: names[i], names: output.Target.Classes}
		}
	}
	metadata, err := m.exportedMetadata(classes)
	return onnx.Source{Inputs: inputs, Outputs: names, Metadata: metadata}, err
}

// renameOutputs gives a suffix to each name that an input or an earlier output has, since ONNX has one namespace.
func (m *SavedModel) renameOutputs(wanted, inputs []string) []string {
	names := slices.Clone(wanted)
	for i, name := range wanted {
		if !slices.Contains(inputs, name) && !slices.Contains(wanted[:i], name) {
			continue
		}
		free := name
		for slices.Contains(inputs, free) || slices.Contains(names, free) {
			free += "_output"
		}
		names[i] = free
		m.log.inform("the output %q is called %q in the ONNX model, since an input or another output has its name", name, free)
	}
	return names
}

// exportedClasses are the classes of an output, which has that name in the file. They may be nil.
type exportedClasses struct {
	output string
	names  []string
}

// exportedMetadata takes the classes of each of the predictor's outputs.
func (m *SavedModel) exportedMetadata(classes []exportedClasses) (map[string]string, error) {
	encoding, err := m.engine.encoding.JSON()
	if err != nil {
		return nil, err
	}
	metadata := map[string]string{data.EncodingKey: string(encoding)}
	for i, output := range m.predictor.Outputs {
		if classes[i].names == nil {
			continue
		}
		list, err := json.Marshal(classes[i].names)
		if err != nil {
			return nil, err
		}
		isLone := len(classes) == 1
		if isLone {
			metadata[classesKey] = string(list)
		}
		if !isLone || output.Name != model.DefaultOutput {
			metadata[classesKey+"."+classes[i].output] = string(list)
		}
	}
	return metadata, nil
}
