package host

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/format/onnx"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// classesKey is the key of the class names in an exported model's metadata.
const classesKey = "trainhost.classes"

// ExportOptions are the settings of [Model.Export]. The zero value is ready to use.
type ExportOptions struct {
	// BatchSize, if set, is the only number of rows that the exported model takes. By default it takes any.
	BatchSize int
}

// Export writes the model as an ONNX file whose input "x" and output "y" are those of [Model.Predict],
// except that token ids are int32. An error names the layer that cannot be exported. The file appears whole or not at all.
func (m *Model) Export(ctx context.Context, path string, options ExportOptions) error {
	return m.use(ctx, func(r *run) error {
		if options.BatchSize < 0 {
			return job.Position{Origin: "--batch-size"}.Errorf("a batch cannot have %d rows", options.BatchSize)
		}
		if err := m.checkOutput(path, ""); err != nil {
			return err
		}
		if err := m.predictor.Inputs[0].CheckFloat32(); err != nil {
			return job.Position{}.Errorf("%w", err)
		}
		metadata, err := metadataOf(r.encoding)
		if err != nil {
			return err
		}
		weights, err := m.weights(ctx)
		if err != nil {
			return err
		}
		var converted *onnx.Model
		err = m.prepare(ctx, func(ctx context.Context) (err error) {
			converted, err = onnx.Convert(onnx.Source{
				Trace: func(rows int) (onnx.Trace, error) { return m.predictor.TraceExport(ctx, rows) },
				Rows:  cmp.Or(options.BatchSize, m.usualRows()), Fixed: options.BatchSize > 0,
				Inputs: map[string]string{model.ColumnInput("x"): "x"}, Outputs: []string{"y"}, Weights: weights, Metadata: metadata,
			})
			return err
		})
		if err != nil {
			return err
		}
		return files.Replace(path, converted.Write)
	})
}

// weights returns the saved model's tensors from wherever they are now, without a copy if the device allows that.
func (m *Model) weights(ctx context.Context) (_ map[string]*tensor.Tensor, err error) {
	weights, strategy := maps.Clone(m.saved.Weights), m.run.model.Strategy()
	for _, v := range strategy.Variables()[:m.restored] {
		if weights[v.Name], err = strategy.Peek(ctx, v); err != nil {
			return nil, err
		}
	}
	return weights, nil
}

func metadataOf(e *data.Encoding) (map[string]string, error) {
	encoding, errEncoding := e.JSON()
	classes, errClasses := json.Marshal(e.Column("y").Classes)
	metadata := map[string]string{data.EncodingKey: string(encoding)}
	if e.Column("y").Classes != nil {
		metadata[classesKey] = string(classes)
	}
	return metadata, errors.Join(errEncoding, errClasses)
}
