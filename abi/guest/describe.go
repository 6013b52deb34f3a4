package guest

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/trainhost/trainhost/abi/guest/raw"
)

func describe() {
	json, err := description(components)
	if err != nil {
		Fail("%v", err)
	}
	raw.Describe(json)
}

func description(components []*component) (string, error) {
	described := make([]object, len(components))
	for i, c := range components {
		var err error
		if described[i], err = c.describe(); err != nil {
			return "", fmt.Errorf("%s %q: %w", c.kind, c.name, err)
		}
	}
	var json strings.Builder
	writeJSON(&json, object{{"abi_minor", raw.Minor}, {"components", described}})
	return json.String(), nil
}

func (c *component) describe() (object, error) {
	options, err := describeOptions(reflect.ValueOf(c.prototype))
	if err = cmp.Or(err, c.check()); err != nil {
		return nil, err
	}
	var hooks []string
	if c.hooks[evaluationHook] != nil {
		hooks = []string{evaluationHook}
	}
	if c.hooks[ggufHook] != nil {
		hooks = append(hooks, ggufHook)
	}
	described := object{
		{"name", c.name}, {"kind", c.kind}, {"doc", c.info.Doc}, {"options", options},
		{"inputs", mapped(c.info.Inputs, Input.describe)}, {"outputs", c.info.Outputs}, {"variables", c.info.Variables},
		{"hooks", hooks}, {"sparse", c.sparse}, {"lazy_sparse", c.info.LazySparse}, {"learning_rate", c.info.LearningRate},
		{"per_replica_statistics", c.info.PerReplicaStatistics}, {"surrogate_gradient", c.info.SurrogateGradient},
	}
	if c.info.Better != "" {
		described = append(described, member{"better", c.info.Better})
	}
	if c.info.RandomInference {
		described = append(described, member{"random_inference", true})
	}
	if c.info.OwnLoss {
		described = append(described, member{"own_loss", true})
	}
	if c.info.ExampleJob != "" {
		described = append(described, member{"example_job", c.info.ExampleJob})
	}
	if c.kind == "architecture" {
		described = append(described, c.info.describeArchitecture()...)
	}
	if c.hooks[tallyHook] != nil {
		described = append(described, member{"tally", true}, member{"requires", []string{"tally"}})
	}
	return described, nil
}

// check finds what an author wrote that would otherwise be ignored.
func (c *component) check() error {
	for _, in := range c.info.Inputs {
		if in.Range != nil && (len(in.Range) != 2 || !allFinite(reflect.ValueOf(in.Range))) {
			return fmt.Errorf("the Range of input %q is %v; give two finite numbers", in.Name, in.Range)
		}
	}
	if c.isUnsupervised() && len(c.info.Inputs) > 1 {
		return errors.New("it is unsupervised, so list only the predictions in its Inputs")
	}
	if c.kind != "optimizer" && c.kind != "method" {
		return nil
	}
	pointer := copyOf(reflect.ValueOf(c.prototype)).Interface()
	_, sparse := pointer.(SparseOptimizer)
	_, averages := pointer.(Averager)
	if sparse != c.sparse || averages != (c.hooks[evaluationHook] != nil) {
		return errors.New("its UpdateSparse or EvaluationWeight has a pointer receiver, so register a pointer to it")
	}
	return nil
}

func (c *component) isUnsupervised() bool {
	_, isLoss := c.prototype.(UnsupervisedLoss)
	_, isMetric := c.prototype.(UnsupervisedMetric)
	return c.kind == "loss" && isLoss || c.kind == "metric" && isMetric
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
	case value == nil || (v.Kind() == reflect.Slice && v.IsNil()):
		json.WriteString("null")
	case v.Type() == reflect.TypeFor[object]():
		members := value.(object)
		writeList(json, "{", "}", len(members), func(i int) {
			writeJSON(json, members[i].key)
			json.WriteByte(':')
			writeJSON(json, members[i].value)
		})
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
	case v.CanInt(): // From here on, an option's type may have a String method, which must not be used.
		fmt.Fprint(json, v.Int())
	case v.CanFloat():
		fmt.Fprint(json, v.Float())
	case v.Kind() == reflect.Bool:
		fmt.Fprint(json, v.Bool())
	default:
		json.WriteString(v.String())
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
