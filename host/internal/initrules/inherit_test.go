package initrules

import (
	"reflect"
	"testing"

	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

func TestEachColumnHasItsOwnEnd(t *testing.T) {
	layer := func(name string, inputs ...job.Ref) job.Layer { return job.Layer{Name: name, Inputs: inputs} }
	from := func(name string) job.Ref { return job.Ref{Layer: name} }
	j := &job.Job{
		Model: []job.Layer{
			layer("flat", job.Input("photo")), layer("left", from("flat")), layer("right", job.Input("x")),
			layer("trunk", from("left"), from("right")), layer("logits", from("trunk")), layer("estimate", from("trunk")),
		},
		Losses: []job.Loss{{Output: from("logits"), Target: "y"}, {Output: from("estimate"), Target: "price"}},
	}
	hasVariables := func(l job.Layer) bool { return l.Name != "flat" }
	for _, c := range []struct {
		loaded []string
		want   data.Ends
	}{
		{[]string{"left", "trunk", "logits"}, data.Ends{Inputs: []string{"photo"}, Targets: map[string]int{"y": 3}}},
		{[]string{"right", "estimate"}, data.Ends{Inputs: []string{"x"}, Targets: map[string]int{"price": 3}}},
		{[]string{"trunk"}, data.Ends{Targets: map[string]int{}}},
	} {
		tensors := map[string]*tensor.Tensor{}
		for _, name := range c.loaded {
			tensors[name+"/kernel"] = &tensor.Tensor{DType: tensor.Float32, Shape: tensor.Shape{2, 3}}
		}
		if got, err := loadedEnds(j, tensors, hasVariables); err != nil || !reflect.DeepEqual(got, c.want) {
			t.Errorf("with %q loaded: got %+v, %v", c.loaded, got, err)
		}
	}
}
