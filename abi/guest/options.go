package guest

import (
	"reflect"
	"strings"

	"github.com/trainhost/trainhost/abi/guest/raw"
)

// IntsOrWord is an option that is either integers or one of the words in its choices tag.
type IntsOrWord struct {
	Ints []int
	Word string
}

// eachOption visits the tagged fields of a struct, and of the structs that it embeds.
func eachOption(options reflect.Value, visit func(name string, tag reflect.StructTag, field reflect.Value)) {
	if options.Kind() != reflect.Struct {
		return
	}
	for i := range options.NumField() {
		field := options.Type().Field(i)
		name, _, _ := strings.Cut(field.Tag.Get("option"), ",")
		switch {
		case name != "" && !field.IsExported():
			Fail("the field %s holds an option, so its name must start with a capital letter", field.Name)
		case name != "":
			visit(name, field.Tag, options.Field(i))
		case field.Anonymous:
			eachOption(options.Field(i), visit)
		}
	}
}

// configured returns a copy of the prototype with the values in the field "options" of r.
func (c *component) configured(r record) any {
	prototype := reflect.ValueOf(c.prototype)
	fresh := reflect.New(reflect.Indirect(prototype).Type())
	fresh.Elem().Set(reflect.Indirect(prototype))
	readOptions(fresh.Elem(), r.record("options"))
	if prototype.Kind() == reflect.Pointer {
		return fresh.Interface()
	}
	return fresh.Elem().Interface()
}

func readOptions(options reflect.Value, r record) {
	eachOption(options, func(name string, _ reflect.StructTag, field reflect.Value) {
		if r.has(name) {
			readOption(field, r, name, 0)
		}
	})
}

func readOption(field reflect.Value, r record, name string, index int32) {
	switch field.Kind() {
	case reflect.Bool:
		field.SetBool(raw.GetInt(r.handle, name, index) != 0)
	case reflect.Int:
		field.SetInt(raw.GetInt(r.handle, name, index))
	case reflect.Float64:
		field.SetFloat(raw.GetFloat(r.handle, name, index))
	case reflect.String:
		field.SetString(getString(r.handle, name, index))
	case reflect.Pointer:
		field.Set(reflect.New(field.Type().Elem()))
		readOption(field.Elem(), r, name, index)
	case reflect.Slice:
		count := int(raw.Count(r.handle, name))
		field.Set(reflect.MakeSlice(field.Type(), count, count))
		for i := range count {
			readOption(field.Index(i), r, name, int32(i))
		}
	default:
		if field.Type() != reflect.TypeFor[IntsOrWord]() {
			readOptions(field, r.record(name))
			return
		}
		var choice IntsOrWord
		if raw.FieldType(r.handle, name) == raw.FieldString {
			choice.Word = r.string(name)
		} else {
			readOption(reflect.ValueOf(&choice.Ints).Elem(), r, name, 0)
		}
		field.Set(reflect.ValueOf(choice))
	}
}

// describeOptions returns the descriptions of a struct's options.
func describeOptions(options reflect.Value) []object {
	var described []object
	eachOption(options, func(name string, tag reflect.StructTag, field reflect.Value) {
		of := field.Type()
		if of.Kind() == reflect.Pointer {
			of = of.Elem()
		}
		option := object{{"name", name}, {"type", optionType(name, of)}, {"doc", tag.Get("doc")}, {"choices", strings.Fields(tag.Get("choices"))}}
		for _, key := range []string{"min", "max", "above", "below", "example"} {
			if text := tag.Get(key); text != "" {
				option = append(option, member{key, verbatim(text)})
			}
		}
		switch value := reflect.Indirect(field); {
		case strings.HasSuffix(tag.Get("option"), ",required"):
			option = append(option, member{"required", true})
		case of == reflect.TypeFor[IntsOrWord]():
			if choice := field.Interface().(IntsOrWord); choice.Word != "" {
				option = append(option, member{"default", choice.Word})
			} else {
				option = append(option, member{"default", choice.Ints})
			}
		case value.IsValid() && of.Kind() != reflect.Struct:
			option = append(option, member{"default", value.Interface()})
		}
		if optionType(name, of) == "record" {
			fields := reflect.Indirect(field)
			if !fields.IsValid() {
				fields = reflect.Zero(of)
			}
			option = append(option, member{"fields", describeOptions(fields)})
		}
		described = append(described, option)
	})
	return described
}

func optionType(name string, of reflect.Type) string {
	scalars := map[reflect.Kind]string{reflect.Int: "int", reflect.Float64: "float", reflect.String: "string"}
	switch kind := of.Kind(); {
	case of == reflect.TypeFor[IntsOrWord]():
		return "ints"
	case kind == reflect.Struct:
		return "record"
	case kind == reflect.Bool:
		return "bool"
	case kind == reflect.Slice && scalars[of.Elem().Kind()] != "":
		return scalars[of.Elem().Kind()] + "s"
	case scalars[kind] == "":
		Fail("option %q is a %v; use bool, int, float64, string, a slice of the last three, or a struct", name, of)
	}
	return scalars[of.Kind()]
}
