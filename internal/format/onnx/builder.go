package onnx

import (
	"fmt"
	"maps"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

// String is the dtype of ONNX's text, which no tensor of ours has.
const String = tensor.DType(255)

// Builder collects an ONNX graph. Its methods take and return the names of ONNX values.
type Builder struct {
	// Scope starts the names of the next ops.
	Scope string

	// rest holds the inputs, the outputs and the initializers.
	nodes, rest message
	// batch is the length of the first axis of Input and Output.
	batch      length
	inputNames []string
	taken      map[string]bool
	constants  map[string]string
	usesML     bool
}

func newBuilder(source Source) *Builder {
	b := &Builder{batch: length{perRow: 1}, taken: map[string]bool{}, constants: map[string]string{}}
	if source.Fixed {
		b.batch = length{base: source.Rows}
	}
	for _, name := range source.Outputs {
		b.taken[name] = true
	}
	for name := range source.Weights {
		b.taken[name] = true
	}
	return b
}

// Input declares one with a value for each row. All must come before the first op, whose name could else be theirs.
func (b *Builder) Input(name string, dtype tensor.DType) { b.input(name, dtype, []length{b.batch}) }

func (b *Builder) input(name string, dtype tensor.DType, shape []length) {
	b.rest.embed(graphInputs, valueInfoProto(name, dtype, shape))
	b.inputNames = append(b.inputNames, name)
	b.taken[name] = true
}

// Output gives a value, whose rows have that type, one of the names in Source.Outputs.
func (b *Builder) Output(name, value string, row tensor.Type) {
	shape := []length{b.batch}
	for _, l := range row.Shape {
		shape = append(shape, length{base: l})
	}
	b.output(name, value, row.DType, shape)
}

func (b *Builder) output(name, value string, dtype tensor.DType, shape []length) {
	b.rename(name, value, dtype)
	b.rest.embed(graphOutputs, valueInfoProto(name, dtype, shape))
}

// rename gives a value the name of an output. A float gets a Cast that changes nothing: ONNX Runtime 1.32 would remove
// an Identity, and lose the value for a product that it has fused with a transpose and a sum.
func (b *Builder) rename(name, value string, dtype tensor.DType) {
	if dtype == tensor.Float32 {
		b.nodes.embed(graphNodes, nodeProto("Cast", Attrs{"to": dtypeCodes[dtype]}, []string{value}, name))
	} else {
		b.nodes.embed(graphNodes, nodeProto("Identity", nil, []string{value}, name))
	}
}

func (b *Builder) newName(stem string) string {
	for number := len(b.taken); ; number++ {
		name := fmt.Sprintf("%s_%d", stem, number)
		if !b.taken[name] {
			b.taken[name] = true
			return name
		}
	}
}

// Call adds an op that has one result.
func (b *Builder) Call(op string, a Attrs, inputs ...string) string {
	name := b.newName(b.Scope + "/" + op)
	b.nodes.embed(graphNodes, nodeProto(op, a, inputs, name))
	return name
}

// Op is Call without attributes.
func (b *Builder) Op(op string, inputs ...string) string { return b.Call(op, nil, inputs...) }

// Cast converts x.
func (b *Builder) Cast(x string, dtype tensor.DType) string {
	return b.Call("Cast", Attrs{"to": dtypeCodes[dtype]}, x)
}

// Extend gives x, which has that rank, extra last axes of length 1.
func (b *Builder) Extend(x string, rank, extra int) string {
	if extra == 0 {
		return x
	}
	return b.Op("Unsqueeze", x, b.Ints(count(rank + extra)[rank:]...))
}

// initializer stores t once for each key.
func (b *Builder) initializer(key string, t *tensor.Tensor, name func() string) string {
	if b.constants[key] == "" {
		if t.DType.IsHalf() {
			t = t.Cast(tensor.Float32)
		}
		b.constants[key] = name()
		b.rest.embed(graphInitializers, tensorProto(b.constants[key], t))
	}
	return b.constants[key]
}

// Constant stores a tensor, whose memory the model then shares.
func (b *Builder) Constant(t *tensor.Tensor) string {
	return b.initializer(t.Type().String()+string(t.Data), t, func() string { return b.newName("constant") })
}

// Scalar returns a constant without axes.
func (b *Builder) Scalar(dtype tensor.DType, x float64) string {
	return b.Constant(tensor.Scalar(held(dtype), x))
}

// Ints returns a constant int64 vector.
func (b *Builder) Ints(values ...int) string {
	t := tensor.New(tensor.Int64, tensor.Shape{len(values)})
	for i, value := range values {
		t.Set(i, float64(value))
	}
	return b.Constant(t)
}

// Doubles returns a constant float64 vector.
func (b *Builder) Doubles(values ...float64) string {
	return b.Constant(tensor.FromFloat64s(tensor.Float64, tensor.Shape{len(values)}, values))
}

// Texts returns a constant vector of strings.
func (b *Builder) Texts(values ...string) string {
	key := fmt.Sprintf("texts %q", values)
	if b.constants[key] == "" {
		b.constants[key] = b.newName("constant")
		b.rest.embed(graphInitializers, textsProto(b.constants[key], values))
	}
	return b.constants[key]
}

// Lookup replaces each string of x by its int64 in a table, or by otherwise.
func (b *Builder) Lookup(x string, table map[string]int, otherwise int) string {
	keys := slices.Sorted(maps.Keys(table))
	values := make([]int, len(keys))
	for i, key := range keys {
		values[i] = table[key]
	}
	name := b.newName(b.Scope + "/LabelEncoder")
	node := nodeProto("LabelEncoder", Attrs{"keys_strings": keys, "values_int64s": values, "default_int64": otherwise}, []string{x}, name)
	node.text(nodeDomain, mlDomain)
	b.nodes.embed(graphNodes, node)
	b.usesML = true
	return name
}

// Split cuts each string of x at a delimiter, at most that many times, and puts the parts along a new last axis.
// Empty strings pad it to the same length. An empty delimiter stands for any run of spaces.
func (b *Builder) Split(x, delimiter string, mostCuts int) string {
	parts := b.newName(b.Scope + "/StringSplit")
	counts := b.newName(b.Scope + "/counts")
	b.nodes.embed(graphNodes, nodeProto("StringSplit", Attrs{"delimiter": delimiter, "maxsplit": mostCuts}, []string{x}, parts, counts))
	return parts
}

// Fold combines the strings of each row of a matrix from left to right. start is a vector with the first total of each row.
// The step must not end in StringConcat: ONNX Runtime's appends to its output, which here still holds an earlier total.
func (b *Builder) Fold(start, matrix string, step func(total, next string) string) string {
	total, next := b.newName(b.Scope+"/total"), b.newName(b.Scope+"/next")
	outer := b.nodes
	b.nodes = message{}
	result := step(total, next)
	body := b.nodes
	b.nodes = outer

	vector := []length{b.batch}
	body.text(graphName, result)
	body.embed(graphInputs, valueInfoProto(total, String, vector))
	body.embed(graphInputs, valueInfoProto(next, String, vector))
	body.embed(graphOutputs, valueInfoProto(result, String, vector))
	return b.Call("Scan", Attrs{"body": body, "num_scan_inputs": 1, "scan_input_axes": []int{1}}, start, matrix)
}
