package guest

import (
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"unicode"
)

func describeOptions(holder reflect.Value) ([]object, error) {
	options, err := optionsOf(orZero(holder))
	if err != nil {
		return nil, err
	}
	described := make([]object, len(options))
	for i, o := range options {
		if described[i], err = o.describe(); err != nil {
			return nil, fmt.Errorf("option %q: %w", o.name, err)
		}
	}
	return described, nil
}

func (o option) describe() (object, error) {
	kind := optionType(orZero(o.value).Type())
	if kind == "" {
		return nil, fmt.Errorf("its type is %v; use bool, int, float64, string, a slice of the last three, or a struct", o.Type)
	}
	described := object{{"name", o.name}, {"type", kind}, {"doc", o.Tag.Get("doc")}, {"choices", strings.Fields(o.Tag.Get("choices"))}}
	for _, key := range []string{"min", "max", "above", "below"} {
		text, given := o.Tag.Lookup(key)
		if !given {
			continue
		}
		bound, err := strconv.ParseFloat(text, 64)
		if err != nil || !allFinite(reflect.ValueOf(bound)) {
			return nil, fmt.Errorf("its tag %s:%q is not a finite number", key, text)
		}
		described = append(described, member{key, bound})
	}
	if text := o.Tag.Get("example"); text != "" {
		described = append(described, member{"example", exampleOf(text, kind)})
	}
	if text := o.Tag.Get("null"); text != "" {
		described = append(described, member{"null", exampleOf(text, kind)})
	}
	if kind == "record" {
		fields, err := describeOptions(o.value)
		if err != nil {
			return nil, err
		}
		described = append(described, member{"fields", fields})
	}
	switch _, modifier, _ := strings.Cut(o.Tag.Get("option"), ","); {
	case modifier == "required":
		return append(described, member{"required", true}), nil
	case modifier != "":
		return nil, fmt.Errorf("its tag has %q after the name, where only \"required\" can stand", modifier)
	case !allFinite(reflect.Indirect(o.value)):
		return nil, fmt.Errorf("its default is %v; for an option that may be left unset, use a nil pointer", orZero(o.value))
	}
	return append(described, member{"default", defaultOf(reflect.Indirect(o.value))}), nil
}

// optionType returns the ABI's name for a Go type, or "" if it has none.
func optionType(of reflect.Type) string {
	scalars := map[reflect.Kind]string{reflect.Int: "int", reflect.Float64: "float", reflect.String: "string"}
	switch kind := of.Kind(); {
	case of == reflect.TypeFor[IntsOrWord]():
		return "ints"
	case of == reflect.TypeFor[InnerLayer]():
		return "layer"
	case kind == reflect.Struct:
		return "record"
	case kind == reflect.Bool:
		return "bool"
	case kind == reflect.Slice && scalars[of.Elem().Kind()] != "":
		return scalars[of.Elem().Kind()] + "s"
	}
	return scalars[of.Kind()]
}

// exampleOf reads an example tag, which is JSON or a bare word.
func exampleOf(text, kind string) any {
	if kind != "bool" && unicode.IsLetter(rune(text[0])) {
		return text
	}
	return verbatim(text)
}

// defaultOf returns nil for an option without a default. A record's defaults are those of its fields.
func defaultOf(value reflect.Value) any {
	if !value.IsValid() {
		return nil
	}
	choice, isChoice := value.Interface().(IntsOrWord)
	switch {
	case isChoice && choice.Word != "":
		return choice.Word
	case isChoice:
		return choice.Ints
	case value.Kind() == reflect.Struct:
		return nil
	}
	return value.Interface()
}

// allFinite reports whether a number, or each of a slice, can be written as JSON.
func allFinite(value reflect.Value) bool {
	if value.Kind() == reflect.Slice {
		for i := range value.Len() {
			if !allFinite(value.Index(i)) {
				return false
			}
		}
	}
	return !value.CanFloat() || math.Abs(value.Float()) <= math.MaxFloat64
}
