package trace

// The hook gguf says how llama.cpp names and lays out an architecture's language model. It builds no graph.

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/format/gguf"
	"github.com/trainhost/trainhost/internal/suggest"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// GGUFLayout is what the hook gguf has said. Its metadata starts with the architecture.
type GGUFLayout struct {
	Metadata []gguf.Entry
	Tensors  []GGUFTensor
}

// GGUFTensor is a variable, perhaps transposed and then with some of its rows, or else a vector of Values.
type GGUFTensor struct {
	Name      string
	Variable  *strategies.Variable
	Transpose bool
	Rows      []int
	Values    []float64
	// Shape is that of the result.
	Shape tensor.Shape
}

const (
	ggufArchitectureKey = "general.architecture"
	// mostGGUFCopies bounds how often a variable's elements may be written, so that a plugin cannot fill the disk.
	mostGGUFCopies = 8
)

// GGUFLayout asks an architecture that has the hook gguf. Its answer must place all the variables, and no others.
func (t *Tracer) GGUFLayout(use Use, variables []*strategies.Variable) (GGUFLayout, error) {
	c := t.NewPass(Mode{}).newCall(use, nil)
	if err := c.invoke(abi.HookGGUF, record{}); err != nil {
		return GGUFLayout{}, use.blame(err)
	}
	metadata, errOfMetadata := c.ggufMetadata()
	tensors, errOfTensors := c.ggufTensors(variables)
	if err := errors.Join(errOfMetadata, errOfTensors); err != nil {
		return GGUFLayout{}, use.blame(fmt.Errorf("its hook %s: %w", abi.HookGGUF, err))
	}
	return GGUFLayout{Metadata: metadata, Tensors: tensors}, nil
}

func (c *call) ggufMetadata() ([]gguf.Entry, error) {
	handles, err := valuesOf[Handle](c.record, "metadata")
	if err != nil {
		return nil, err
	}
	entries := []gguf.Entry{{Key: ggufArchitectureKey}}
	isSet := map[string]bool{}
	for _, handle := range handles {
		f := c.fieldsOf(handle)
		entry := gguf.Entry{Key: single(f, "key", ""), Value: ggufValue(f)}
		switch err := f.done(); {
		case err != nil:
			return nil, fmt.Errorf("the metadata %.80q: %w", entry.Key, err)
		case isSet[entry.Key]:
			return nil, fmt.Errorf("it sets %.80q twice", entry.Key)
		case isHostsKey(entry.Key):
			return nil, fmt.Errorf("it cannot set the key %.80q", entry.Key)
		case entry.Key == ggufArchitectureKey:
			entries[0] = entry
		default:
			entries = append(entries, entry)
		}
		isSet[entry.Key] = true
	}
	if name, _ := entries[0].Value.(string); name == "" {
		return nil, fmt.Errorf("it must set %s to a name", ggufArchitectureKey)
	}
	return entries, nil
}

func isHostsKey(key string) bool {
	return key == "" || key == "general.alignment" || key == "general.file_type" || key == "general.name" ||
		strings.HasPrefix(key, "tokenizer.") || strings.HasPrefix(key, "split.")
}

func ggufValue(f *fields) any {
	isBool := f.flag("is_bool", false)
	switch kind, _ := describeField(f.record["value"]); {
	case kind == fieldAbsent:
		f.fail(errors.New("it has no value"))
		return nil
	case isBool:
		return f.flag("value", false)
	case kind == fieldFloat:
		return float32(single(f, "value", 0.0))
	case kind == fieldString:
		return single(f, "value", "")
	}
	whole := single[int64](f, "value", 0)
	if whole < 0 || whole > math.MaxUint32 {
		f.fail(fmt.Errorf("%d is no uint32", whole))
	}
	return uint32(whole)
}

func (c *call) ggufTensors(variables []*strategies.Variable) ([]GGUFTensor, error) {
	handles, err := valuesOf[Handle](c.record, "tensors")
	if err != nil {
		return nil, err
	}
	var tensors []GGUFTensor
	isNamed, copies := map[string]bool{}, map[*strategies.Variable]float64{}
	for _, handle := range handles {
		t, err := ggufTensor(c.fieldsOf(handle), variables)
		switch {
		case err != nil:
			return nil, fmt.Errorf("the tensor %.80q: %w", t.Name, err)
		case isNamed[t.Name]:
			return nil, fmt.Errorf("two tensors are named %.80q", t.Name)
		}
		isNamed[t.Name] = true
		tensors = append(tensors, t)
		if t.Variable != nil {
			copies[t.Variable] += float64(t.Shape.Size()) / float64(max(t.Variable.Shape.Size(), 1))
		}
	}
	for _, v := range variables {
		switch count, isPlaced := copies[v]; {
		case !isPlaced:
			return nil, fmt.Errorf("it leaves out the variable %s", v.Name)
		case count > mostGGUFCopies:
			return nil, fmt.Errorf("it writes the variable %s more than %d times", v.Name, mostGGUFCopies)
		}
	}
	return tensors, nil
}

func ggufTensor(f *fields, variables []*strategies.Variable) (GGUFTensor, error) {
	t := GGUFTensor{Name: single(f, "name", ""), Transpose: f.flag("transpose", false), Values: many[float64](f, "values")}
	source, rows := single(f, "variable", ""), many[int64](f, "rows")
	switch err := f.done(); {
	case err != nil:
		return t, err
	case t.Name == "":
		return t, errors.New("it has no name")
	case len(t.Values) > 0 && (source != "" || t.Transpose || f.has("rows")):
		return t, errors.New("it has values, so it cannot also be made from a variable")
	case len(t.Values) > 0:
		t.Shape = tensor.Shape{len(t.Values)}
		return t, nil
	}
	var names []string
	for _, v := range variables {
		names = append(names, v.Name)
	}
	at := slices.Index(names, source)
	if at < 0 {
		return t, fmt.Errorf("the model has no variable %.200q%s", source, suggest.Hint(source, names))
	}
	t.Variable = variables[at]
	t.Shape = slices.Clone(t.Variable.Shape)
	if !t.Variable.DType.IsFloat() || len(t.Shape) == 0 || (t.Transpose && len(t.Shape) != 2) {
		return t, fmt.Errorf("%s is %v, but it takes floats with an axis, and with two to transpose", source, t.Variable.Type)
	}
	if t.Transpose {
		slices.Reverse(t.Shape)
	}
	if !f.has("rows") {
		return t, nil
	}
	isOutside := func(row int64) bool { return row < 0 || row >= int64(t.Shape[0]) }
	if len(rows) == 0 || slices.ContainsFunc(rows, isOutside) {
		return t, fmt.Errorf("its rows must be some of the %d that %s has", t.Shape[0], source)
	}
	t.Rows = convertAll[int](rows)
	t.Shape[0] = len(rows)
	return t, nil
}
