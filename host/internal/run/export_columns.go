package run

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/internal/data/onnxinput"
	"github.com/trainhost/trainhost/internal/format/onnx"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// The outputs of a classifier that is exported with its table's columns. With several, each starts with its layer's name.
const (
	probabilitiesOutput = "probabilities"
	classOutput         = "class"
)

// columnWrapper puts a table's encoding before a model's layers, and probabilities, classes and units after them.
type columnWrapper struct {
	encoder *onnxinput.Encoder
	outputs []wrappedOutput
	// unreadable is the vector of the rows that get no prediction, once Before has run.
	unreadable string
}

// wrappedOutput has the names of an output's values, and of its class if it has one.
type wrappedOutput struct {
	model.Output
	values, class string
}

// columnSource is for a model that takes the table's own columns.
func (m *SavedModel) columnSource() (onnx.Source, error) {
	encoder, err := m.newEncoder()
	if err != nil {
		return onnx.Source{}, job.Position{Origin: "--columns"}.Errorf("%w", err)
	}
	var inputs, shown []string
	for _, input := range encoder.Inputs {
		inputs = append(inputs, input.Name)
		shown = append(shown, fmt.Sprintf("%.60q (%s)", input.Name, dtypeName(input.DType)))
	}
	names := m.renameOutputs(columnOutputNames(m.predictor.Outputs), inputs)
	m.log.inform("the model takes %s, and gives %.80q", strings.Join(shown, ", "), names)

	wrapper := &columnWrapper{encoder: encoder}
	var classes []exportedClasses
	rest := names
	for _, output := range m.predictor.Outputs {
		wrapped := wrappedOutput{Output: output, values: rest[0]}
		rest = rest[1:]
		if output.HasClasses() {
			wrapped.class = rest[0]
			rest = rest[1:]
		}
		wrapper.outputs = append(wrapper.outputs, wrapped)
		classes = append(classes, exportedClasses{output: wrapped.values, names: output.Classes()})
	}
	metadata, err := m.exportedMetadata(classes)
	return onnx.Source{Wrapper: wrapper, Outputs: names, Metadata: metadata}, err
}

func (m *SavedModel) newEncoder() (*onnxinput.Encoder, error) {
	switch {
	case m.engine.encoding.Table == nil:
		return nil, errors.New("the model was not trained on a table, so it has no columns to take; leave the flag out")
	case len(m.predictor.Inputs) == 0:
		return nil, errors.New("the outputs depend on none of the table's columns; choose others with --output")
	}
	missing := m.engine.job.Data.Table.Missing
	return onnxinput.New(m.predictor.Inputs, missing == "" || missing == job.FillMissing)
}

func dtypeName(dtype tensor.DType) string {
	if dtype == onnx.String {
		return "string"
	}
	return dtype.String()
}

// columnOutputNames lists for each output the name of its values, and then that of its class if it has one.
func columnOutputNames(outputs []model.Output) (names []string) {
	for _, output := range outputs {
		prefix := output.Name + "_"
		if len(outputs) == 1 && output.Name == model.DefaultOutput {
			prefix = ""
		}
		if output.HasProbabilities() {
			names = append(names, prefix+probabilitiesOutput)
		} else {
			names = append(names, output.Name)
		}
		if output.HasClasses() {
			names = append(names, prefix+classOutput)
		}
	}
	return names
}

// Before implements onnx.Wrapper.
func (w *columnWrapper) Before(b *onnx.Builder) map[string]string {
	var values map[string]string
	values, w.unreadable = w.encoder.Write(b)
	inputs := map[string]string{}
	for name, value := range values {
		inputs[model.ColumnInput(name)] = value
	}
	return inputs
}

// After implements onnx.Wrapper.
func (w *columnWrapper) After(b *onnx.Builder, results []string) {
	for i, output := range w.outputs {
		b.Scope = output.Name
		unreadable := b.Extend(w.unreadable, 1, len(output.Shape))
		raw := b.Op("Where", unreadable, b.Scalar(tensor.Float32, math.NaN()), results[i])
		values := inOwnUnit(b, output.Output, activate(b, output.Activation, results[i]))
		values = b.Op("Where", unreadable, b.Scalar(output.DType(), math.NaN()), values)
		b.Output(output.values, values, tensor.Type{DType: output.DType(), Shape: output.Shape})
		if output.HasClasses() {
			writeClass(b, output, raw)
		}
	}
}

func activate(b *onnx.Builder, activation model.Activation, x string) string {
	switch activation {
	case model.Softmax:
		return b.Op("Softmax", x)
	case model.Sigmoid:
		return b.Op("Sigmoid", x)
	}
	return x
}

// inOwnUnit undoes the standardization of an output's target, and returns the output's DType.
func inOwnUnit(b *onnx.Builder, output model.Output, x string) string {
	if output.Target == nil || output.Target.LabelScale == nil {
		return x
	}
	scale := output.Target.LabelScale
	row := func(values []float64) string {
		repeated := slices.Repeat(values, output.Shape.Size()/len(values))
		return b.Constant(tensor.FromFloat64s(tensor.Float64, output.Shape, repeated))
	}
	x = b.Op("Mul", b.Cast(x, tensor.Float64), row(scale.Std))
	return b.Cast(b.Op("Add", x, row(scale.Mean)), output.DType())
}

// writeClass is the twin of model.Output.Classify. The name is empty where a value is NaN.
func writeClass(b *onnx.Builder, output wrappedOutput, raw string) {
	var class string
	shape := output.Shape
	if output.HasValuePerClass() {
		shape = shape[:len(shape)-1]
		class = b.Call("ArgMax", onnx.Attrs{"axis": -1, "keepdims": 0}, raw)
		raw = b.Call("ReduceSum", onnx.Attrs{"keepdims": 0}, raw, b.Ints(-1))
	} else {
		if shape.Size() == 1 {
			shape = nil
			raw = b.Op("Reshape", raw, b.Ints(-1))
		}
		class = b.Cast(b.Op("Greater", raw, b.Scalar(tensor.Float32, output.Threshold)), tensor.Int64)
	}
	names := b.Op("Gather", b.Texts(output.Classes()...), class)
	b.Output(output.class, b.Op("Where", b.Op("IsNaN", raw), b.Texts(""), names), tensor.Type{DType: onnx.String, Shape: shape})
}
