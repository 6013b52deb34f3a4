package hlo

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/trainhost/trainhost/internal/tensor"
)

// value is a named tensor in the text.
type value struct {
	tensor.Type
	name string
}

// writer writes ops in MLIR's generic form, which is the same for all of them.
type writer struct {
	text  strings.Builder
	names int
	depth int
	Hardware
}

var elementNames = map[tensor.DType]string{
	tensor.Float32: "f32", tensor.Float16: "f16", tensor.BFloat16: "bf16",
	tensor.Int32: "i32", tensor.Int64: "i64", tensor.Uint8: "ui8", tensor.Uint64: "ui64", tensor.Bool: "i1",
}

func typed(dtype tensor.DType, shape tensor.Shape) tensor.Type {
	return tensor.Type{DType: dtype, Shape: shape}
}

func typeText(t tensor.Type) string {
	var dims strings.Builder
	for _, dim := range t.Shape {
		fmt.Fprintf(&dims, "%dx", dim)
	}
	return "tensor<" + dims.String() + elementNames[t.DType] + ">"
}

func join[T any](items []T, text func(T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = text(item)
	}
	return strings.Join(parts, ", ")
}

func nameOf(v value) string      { return v.name }
func typeOf(v value) string      { return typeText(v.Type) }
func declaration(v value) string { return v.name + ": " + typeOf(v) }
func list(numbers []int) string  { return "[" + join(numbers, strconv.Itoa) + "]" }

func array(numbers ...int) string {
	if len(numbers) == 0 {
		return "array<i64>"
	}
	return "array<i64: " + join(numbers, strconv.Itoa) + ">"
}

// span lists the numbers from begin up to end.
func span(begin, end int) (numbers []int) {
	for n := begin; n < end; n++ {
		numbers = append(numbers, n)
	}
	return numbers
}

func (w *writer) line(format string, args ...any) {
	w.text.WriteString(strings.Repeat("  ", 2+w.depth))
	fmt.Fprintf(&w.text, format, args...)
	w.text.WriteByte('\n')
}

func (w *writer) fresh(t tensor.Type) value {
	w.names++
	return value{t, "%" + strconv.Itoa(w.names)}
}

// region is a function of scalars that an op applies.
type region struct {
	parameters []tensor.DType
	body       func(in []value) value
}

// combiner is the region that applies a binary op. "update" keeps the second operand.
func (w *writer) combiner(op string, dtype tensor.DType) region {
	return region{[]tensor.DType{dtype, dtype}, func(in []value) value {
		if op == "update" {
			return in[1]
		}
		return w.apply(op, in...)
	}}
}

// block is a region whose parameters and results can have any type.
type block struct {
	parameters []tensor.Type
	body       func(in []value) []value
}

func (r region) block() block {
	b := block{body: func(in []value) []value { return []value{r.body(in)} }}
	for _, dtype := range r.parameters {
		b.parameters = append(b.parameters, typed(dtype, nil))
	}
	return b
}

func (w *writer) emitAll(op string, types []tensor.Type, attrs string, operands []value, regions ...region) []value {
	var blocks []block
	for _, r := range regions {
		blocks = append(blocks, r.block())
	}
	return w.emitBlocks(op, types, attrs, operands, blocks...)
}

func (w *writer) emitBlocks(op string, types []tensor.Type, attrs string, operands []value, blocks ...block) []value {
	results := make([]value, len(types))
	for i, t := range types {
		results[i] = w.fresh(t)
	}
	if !strings.Contains(op, ".") {
		op = "stablehlo." + op
	}
	pending := fmt.Sprintf("%s = %q(%s)", join(results, nameOf), op, join(operands, nameOf))
	for i, b := range blocks {
		if i == 0 {
			w.line("%s ({", pending)
		} else {
			w.line("}, {")
		}
		w.writeBlock(b)
		pending = "})"
	}
	if attrs != "" {
		pending += " {" + attrs + "}"
	}
	w.line("%s : (%s) -> (%s)", pending, join(operands, typeOf), join(results, typeOf))
	return results
}

func (w *writer) writeBlock(b block) {
	var parameters []value
	for _, t := range b.parameters {
		parameters = append(parameters, w.fresh(t))
	}
	w.line("^bb0(%s):", join(parameters, declaration))
	w.depth++
	results := b.body(parameters)
	w.line("stablehlo.return %s : %s", join(results, nameOf), join(results, typeOf))
	w.depth--
}

func (w *writer) emit(op string, t tensor.Type, attrs string, operands ...value) value {
	return w.emitWith(op, t, attrs, operands)
}

func (w *writer) emitWith(op string, t tensor.Type, attrs string, operands []value, regions ...region) value {
	return w.emitAll(op, []tensor.Type{t}, attrs, operands, regions...)[0]
}

// apply emits an op whose result has the type of its last operand.
func (w *writer) apply(op string, operands ...value) value {
	return w.emit(op, operands[len(operands)-1].Type, "", operands...)
}

func (w *writer) constant(t tensor.Type, elements string) value {
	v := w.fresh(t)
	w.line("%s = stablehlo.constant dense<%s> : %s", v.name, elements, typeOf(v))
	return v
}

// fill returns a tensor of x, converted as the reference converts it.
func (w *writer) fill(t tensor.Type, x float64) value {
	x = t.DType.Convert(x)
	var text string
	switch {
	case t.DType == tensor.Bool:
		text = strconv.FormatBool(x != 0)
	case t.DType.IsInt():
		text = strconv.FormatInt(int64(x), 10)
	case math.IsNaN(x) || math.IsInf(x, 0): // which MLIR takes only as bits
		bits := tensor.Scalar(t.DType, x).Data
		slices.Reverse(bits)
		text = fmt.Sprintf("0x%X", bits)
	default:
		text = strconv.FormatFloat(x, 'e', 8, 64)
	}
	return w.broadcast(w.constant(typed(t.DType, nil), text), t.Shape)
}

func (w *writer) like(v value, x float64) value { return w.fill(v.Type, x) }

func (w *writer) literal(t *tensor.Tensor) value {
	switch {
	case t.Shape.Size() == 1 && t.DType != tensor.Int64: // which float64 cannot always hold
		return w.fill(t.Type(), t.At(0))
	case t.DType == tensor.Bool: // which MLIR would read as packed bits
		return w.cast(w.literal(&tensor.Tensor{DType: tensor.Uint8, Shape: t.Shape, Data: t.Data}), tensor.Bool)
	}
	return w.constant(t.Type(), fmt.Sprintf(`"0x%X"`, t.Data))
}

func (w *writer) iota(t tensor.Type, axis int) value {
	return w.emit("iota", t, fmt.Sprintf("iota_dimension = %d : i64", axis))
}

// compare takes a direction such as EQ or LT.
func (w *writer) compare(x value, direction string, y value) value {
	return w.emit("compare", typed(tensor.Bool, x.Shape), "comparison_direction = #stablehlo<comparison_direction "+direction+">", x, y)
}

// where is x where condition holds, and otherwise elsewhere.
func (w *writer) where(condition, x value, otherwise float64) value {
	return w.apply("select", condition, x, w.like(x, otherwise))
}
