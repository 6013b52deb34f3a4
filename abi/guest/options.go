package guest

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/trainhost/trainhost/abi/guest/raw"
)

// IntsOrWord is an option that is either integers or one of the words in its choices tag.
type IntsOrWord struct {
	Ints []int
	Word string
}

// option is a tagged field of a struct, or of a struct that it embeds.
type option struct {
	name string
	reflect.StructField
	value reflect.Value
}

// optionsOf lists the options that a value holds. It is an error to write one that the host could not set.
func optionsOf(holder reflect.Value) ([]option, error) {
	if holder.Kind() != reflect.Struct {
		return nil, nil
	}
	var options []option
	for i := range holder.NumField() {
		field := holder.Type().Field(i)
		name, _, _ := strings.Cut(field.Tag.Get("option"), ",")
		switch {
		case name != "" && !field.IsExported():
			return nil, fmt.Errorf("the field %s holds an option, so its name must start with a capital letter", field.Name)
		case name != "":
			options = append(options, option{name, field, holder.Field(i)})
		case strings.Contains(string(field.Tag), "option:") || field.Tag.Get("doc") != "":
			return nil, fmt.Errorf(`the field %s has no option name; start its tag with option:"NAME"`, field.Name)
		case field.Anonymous:
			embedded, err := optionsOf(orZero(holder.Field(i)))
			if err != nil {
				return nil, err
			}
			if len(embedded) > 0 && field.Type.Kind() == reflect.Pointer {
				return nil, fmt.Errorf("the embedded *%s holds options; embed it without the *", field.Name)
			}
			options = append(options, embedded...)
		}
	}
	return options, nil
}

// orZero follows a pointer. A nil one stands for the zero value.
func orZero(value reflect.Value) reflect.Value {
	if value.Kind() == reflect.Pointer && value.IsNil() {
		return reflect.Zero(value.Type().Elem())
	}
	return reflect.Indirect(value)
}

// copyOf returns a pointer to a copy of the value, or of what it points to.
func copyOf(value reflect.Value) reflect.Value {
	fresh := reflect.New(orZero(value).Type())
	fresh.Elem().Set(orZero(value))
	return fresh
}

// configured returns a copy of the prototype with the values in the field "options" of r.
func (c *component) configured(r record) any {
	prototype := reflect.ValueOf(c.prototype)
	fresh := copyOf(prototype)
	readOptions(fresh.Elem(), r.record("options"))
	if prototype.Kind() == reflect.Pointer {
		return fresh.Interface()
	}
	return fresh.Elem().Interface()
}

func readOptions(holder reflect.Value, r record) {
	options, err := optionsOf(holder)
	if err != nil {
		Fail("%v", err)
	}
	for _, o := range options {
		if r.has(o.name) {
			readOption(o.value, r, o.name, 0)
		}
	}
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
		field.Set(copyOf(field))
		readOption(field.Elem(), r, name, index)
	case reflect.Slice:
		count := int(raw.Count(r.handle, name))
		field.Set(reflect.MakeSlice(field.Type(), count, count))
		for i := range count {
			readOption(field.Index(i), r, name, int32(i))
		}
	default:
		if field.Type() == reflect.TypeFor[InnerLayer]() {
			field.Set(reflect.ValueOf(InnerLayer{r.record(name)}))
			return
		}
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
