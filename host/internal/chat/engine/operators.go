package engine

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"
)

// maxRepeated bounds what one multiplication makes of a string or a list.
const maxRepeated = 1 << 26

func operate(operator string, a, b value) value {
	switch operator {
	case "~":
		return jinja.NewString(text(a) + text(b))
	case "==", "!=", "<", "<=", ">", ">=", "in", "not in":
		return jinja.NewBool(holds(operator, a, b))
	}
	isSequence := func(v value) bool { return v.IsString() || v.IsList() }
	switch {
	case operator == "+" && a.IsString() && b.IsString():
		return jinja.NewString(a.AsString() + b.AsString())
	case operator == "+" && a.IsList() && b.IsList():
		return newLike(a, slices.Concat(a.AsList().Items, b.AsList().Items))
	case operator == "*" && isSequence(a) && isInteger(b):
		return repeat(a, needInt(b))
	case operator == "*" && isInteger(a) && isSequence(b):
		return repeat(b, needInt(a))
	case operator == "%" && a.IsString() && isTuple(b):
		return jinja.NewString(formatPercent(a.AsString(), b.AsList().Items))
	case operator == "%" && a.IsString():
		return jinja.NewString(formatPercent(a.AsString(), []value{b}))
	case !isNumber(a) || !isNumber(b):
		fail("it applies %s to %s and %s", operator, typeName(a), typeName(b))
	case (operator == "/" || operator == "//" || operator == "%") && needFloat(b) == 0:
		fail("it divides by zero")
	case isInteger(a) && isInteger(b) && operator != "/" && (operator != "**" || needInt(b) >= 0):
		return jinja.NewInt(operateOnIntegers(operator, needInt(a), needInt(b)))
	}
	return jinja.NewFloat(operateOnFloats(operator, needFloat(a), needFloat(b)))
}

// add is + for two or more terms.
func add(terms []value) value {
	size := 0
	for _, term := range terms {
		if !term.IsString() {
			return addInTurn(terms)
		}
		size += len(term.AsString())
	}
	var joined strings.Builder
	joined.Grow(size)
	for _, term := range terms {
		joined.WriteString(term.AsString())
	}
	return jinja.NewString(joined.String())
}

func addInTurn(terms []value) value {
	total := terms[0]
	for _, term := range terms[1:] {
		total = operate("+", total, term)
	}
	return total
}

func repeat(sequence value, times int64) value {
	count := int(min(max(times, 0), maxRepeated+1))
	if length(sequence)*count > maxRepeated {
		fail("it repeats %s to more than %d elements", typeName(sequence), maxRepeated)
	}
	if sequence.IsString() {
		return jinja.NewString(strings.Repeat(sequence.AsString(), count))
	}
	return newLike(sequence, slices.Repeat(sequence.AsList().Items, count))
}

func operateOnIntegers(operator string, a, b int64) int64 {
	if math.Abs(operateOnFloats(operator, float64(a), float64(b))) >= math.MaxInt64 {
		unsupported("an integer of over 64 bits")
	}
	switch operator {
	case "+":
		return a + b
	case "-":
		return a - b
	case "*":
		return a * b
	case "**":
		power := int64(1)
		for ; b > 0; b >>= 1 {
			if b&1 == 1 {
				power *= a
			}
			a *= a
		}
		return power
	}
	// Python rounds a quotient down, and Go towards zero.
	quotient, remainder := a/b, a%b
	if remainder != 0 && (remainder < 0) != (b < 0) {
		quotient--
		remainder += b
	}
	if operator == "//" {
		return quotient
	}
	return remainder
}

func operateOnFloats(operator string, a, b float64) float64 {
	switch operator {
	case "+":
		return a + b
	case "-":
		return a - b
	case "*":
		return a * b
	case "/":
		return a / b
	case "**":
		return math.Pow(a, b)
	}
	remainder := math.Mod(a, b)
	if remainder != 0 && (remainder < 0) != (b < 0) {
		remainder += b
	}
	if operator == "//" {
		return math.Round((a - remainder) / b)
	}
	return remainder
}

func holds(operator string, a, b value) bool {
	switch operator {
	case "==":
		return equal(a, b, 0)
	case "!=":
		return !equal(a, b, 0)
	case "in":
		return contains(b, a)
	case "not in":
		return !contains(b, a)
	case "<":
		return compare(a, b) < 0
	case "<=":
		return compare(a, b) <= 0
	case ">":
		return compare(a, b) > 0
	}
	return compare(a, b) >= 0
}

func checkDepth(depth int) {
	if depth > maxDepth {
		fail("a value nests more than %d deep", maxDepth)
	}
}

func equal(a, b value, depth int) bool {
	checkDepth(depth)
	switch {
	case isNumber(a) && isNumber(b):
		return compare(a, b) == 0
	case a.IsList() && b.IsList():
		equalWithin := func(x, y value) bool { return equal(x, y, depth+1) }
		return isTuple(a) == isTuple(b) && slices.EqualFunc(a.AsList().Items, b.AsList().Items, equalWithin)
	case isMapping(a) && isMapping(b):
		differs := func(key string) bool {
			other, found := b.AsDict().Get(key)
			return !found || !equal(a.AsDict().Data[key], other, depth+1)
		}
		return a.AsDict().Len() == b.AsDict().Len() && !slices.ContainsFunc(a.AsDict().Keys, differs)
	case a.IsDict() && b.IsDict():
		return a.AsDict() == b.AsDict()
	}
	return a.Equals(b)
}

func compare(a, b value) int {
	switch {
	case isInteger(a) && isInteger(b):
		return cmp.Compare(needInt(a), needInt(b))
	case isNumber(a) && isNumber(b):
		return cmp.Compare(needFloat(a), needFloat(b))
	case a.IsString() && b.IsString():
		return strings.Compare(a.AsString(), b.AsString())
	case !a.IsList() || !b.IsList():
		fail("it compares %s with %s", typeName(a), typeName(b))
	}
	return slices.CompareFunc(a.AsList().Items, b.AsList().Items, func(x, y value) int {
		if equal(x, y, 0) {
			return 0
		}
		return compare(x, y)
	})
}

func contains(container, v value) bool {
	switch {
	case container.IsString():
		return strings.Contains(container.AsString(), needString(v))
	case isMapping(container):
		return v.IsString() && container.AsDict().Has(v.AsString())
	case !isIterable(container):
		fail("it looks for something in %s", typeName(container))
	}
	return slices.ContainsFunc(iterate(container), func(element value) bool { return equal(element, v, 0) })
}

// applyTest is v is TEST, where a.function names the test.
func applyTest(v value, a arguments) bool {
	if operator, found := comparisonTests[a.function]; found {
		return holds(operator, v, a.bind(1, "other")[0])
	}
	switch a.function {
	case "divisibleby":
		return needFloat(operate("%", v, a.bind(1, "num")[0])) == 0
	case "sameas":
		other := a.bind(1, "other")[0]
		if !other.IsNone() && !other.IsBool() {
			unsupported("sameas with %s", typeName(other))
		}
		return v.Equals(other)
	}
	test, found := typeTests[a.function]
	if !found {
		unsupported("the test %.100q", a.function)
	}
	a.bind(0)
	return test(v)
}

var comparisonTests = map[string]string{
	"==": "==", "eq": "==", "equalto": "==", "!=": "!=", "ne": "!=", "<": "<", "lt": "<", "lessthan": "<", "<=": "<=", "le": "<=",
	">": ">", "gt": ">", "greaterthan": ">", ">=": ">=", "ge": ">=", "in": "in",
}

var typeTests = map[string]func(value) bool{
	"defined":   func(v value) bool { return !v.IsUndefined() },
	"undefined": value.IsUndefined,
	"none":      value.IsNone,
	"boolean":   value.IsBool,
	"integer":   value.IsInt,
	"float":     value.IsFloat,
	"string":    value.IsString,
	"number":    isNumber,
	"mapping":   isMapping,
	"iterable":  isIterable,
	"sequence":  func(v value) bool { return isIterable(v) && !isGenerator(v) },
	"callable":  func(v value) bool { return v.IsUndefined() || (v.IsCallable() && !isGenerator(v)) },
	"true":      func(v value) bool { return v.IsBool() && v.AsBool() },
	"false":     func(v value) bool { return v.IsBool() && !v.AsBool() },
	"odd":       func(v value) bool { return needFloat(operate("%", v, newInt(2))) == 1 },
	"even":      func(v value) bool { return needFloat(operate("%", v, newInt(2))) == 0 },
	"lower":     func(v value) bool { return text(v) == lower(text(v)) && text(v) != upper(text(v)) },
	"upper":     func(v value) bool { return text(v) == upper(text(v)) && text(v) != lower(text(v)) },
}
