package job

import (
	"fmt"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/suggest"
)

// Ref names a value of the model: a layer's result, or a column of the data. An empty Output means a layer's first.
type Ref struct {
	Layer, Output string
}

// Input returns the Ref of a column of the data.
func Input(column string) Ref {
	if column == DefaultInput {
		column = ""
	}
	return Ref{Layer: InputName, Output: column}
}

// ParseRef reads LAYER, LAYER:OUTPUT, input or input:COLUMN.
func ParseRef(text string) Ref {
	layer, output, _ := strings.Cut(text, ":")
	if layer == InputName {
		return Input(output)
	}
	return Ref{Layer: layer, Output: output}
}

// Column returns the column of the data that r names, if it names one.
func (r Ref) Column() (name string, ok bool) {
	switch {
	case r.Layer != InputName:
		return "", false
	case r.Output == "":
		return DefaultInput, true
	}
	return r.Output, true
}

func (r Ref) String() string {
	if r.Output == "" {
		return r.Layer
	}
	return r.Layer + ":" + r.Output
}

// lastOutput is what a loss or a metric reads unless it names another.
func (j *Job) lastOutput() Ref { return Ref{Layer: j.Model[len(j.Model)-1].Name} }

// FindOutput reads LAYER or LAYER:OUTPUT, for a job whose layers are bound. Both spellings of a first output give the same Ref.
func (j *Job) FindOutput(text string) (Ref, error) {
	ref := ParseRef(text)
	var names []string
	for _, layer := range j.Model {
		if layer.Name == ref.Layer {
			return findOutput(ref, layer.outputs)
		}
		names = append(names, layer.Name)
	}
	return ref, fmt.Errorf("the model has no layer %.80q%s", ref.Layer, suggest.Choices(ref.Layer, names))
}

// findOutput looks for ref among the outputs of its layer.
func findOutput(ref Ref, outputs []string) (Ref, error) {
	switch {
	case ref.Output == "" || ref.Output == outputs[0]:
		return Ref{Layer: ref.Layer}, nil
	case !slices.Contains(outputs, ref.Output):
		return ref, fmt.Errorf("%q has no output %.80q%s", ref.Layer, ref.Output, suggest.Choices(ref.Output, outputs))
	}
	return ref, nil
}

// Outputs lists, without repeats, what a bound job predicts: what its method names, or else what its losses read, or else its last layer.
func (j *Job) Outputs() []Ref {
	if j.Method != nil && len(j.Method.Outputs) > 0 {
		return j.Method.Outputs
	}
	if len(j.Losses) == 0 {
		return []Ref{j.lastOutput()}
	}
	var outputs []Ref
	for _, loss := range j.Losses {
		if !slices.Contains(outputs, loss.Output) {
			outputs = append(outputs, loss.Output)
		}
	}
	return outputs
}
