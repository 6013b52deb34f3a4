package guest

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/trainhost/trainhost/abi/guest/raw"
)

func describe() {
	var json strings.Builder
	writeJSON(&json, object{{"abi_minor", raw.Minor}, {"components", mapped(components, (*component).describe)}})
	raw.Describe(json.String())
}

func (c *component) describe() object {
	var hooks []string
	if c.hooks[evaluationHook] != nil {
		hooks = []string{evaluationHook}
	}
	return object{
		{"name", c.name}, {"kind", c.kind}, {"doc", c.info.Doc},
		{"options", describeOptions(reflect.Indirect(reflect.ValueOf(c.prototype)))},
		{"inputs", mapped(c.info.Inputs, Input.describe)}, {"outputs", c.info.Outputs}, {"variables", c.info.Variables},
		{"hooks", hooks}, {"sparse", c.sparse}, {"learning_rate", c.info.LearningRate},
		{"per_replica_statistics", c.info.PerReplicaStatistics}, {"surrogate_gradient", c.info.SurrogateGradient},
	}
}

func (in Input) describe() object {
	described := object{{"name", in.Name}, {"dtype", in.DType}, {"shape", in.Shape}, {"variadic", in.Variadic}, {"optional", in.Optional}}
	if len(in.Range) == 2 {
		described = append(described, member{"min", in.Range[0]}, member{"max", in.Range[1]})
	}
	return described
}

// These few lines of JSON keep encoding/json, and its start-up time, out of every plugin.
type (
	object   []member
	verbatim string
	member   struct {
		key   string
		value any
	}
)

func writeJSON(json *strings.Builder, value any) {
	switch v := reflect.ValueOf(value); {
	case v.Type() == reflect.TypeFor[object]():
		members := value.(object)
		writeList(json, "{", "}", len(members), func(i int) {
			json.WriteString(`"` + members[i].key + `":`)
			writeJSON(json, members[i].value)
		})
	case v.Kind() == reflect.Slice && v.IsNil():
		json.WriteString("null")
	case v.Kind() == reflect.Slice:
		writeList(json, "[", "]", v.Len(), func(i int) { writeJSON(json, v.Index(i).Interface()) })
	case v.Kind() == reflect.String && v.Type() != reflect.TypeFor[verbatim]():
		json.WriteByte('"')
		for _, b := range []byte(v.String()) {
			if b < ' ' || b == '"' || b == '\\' {
				fmt.Fprintf(json, `\u%04x`, b)
			} else {
				json.WriteByte(b)
			}
		}
		json.WriteByte('"')
	default:
		fmt.Fprint(json, value)
	}
}

func writeList(json *strings.Builder, open, shut string, length int, item func(int)) {
	json.WriteString(open)
	for i := range length {
		if i > 0 {
			json.WriteByte(',')
		}
		item(i)
	}
	json.WriteString(shut)
}
