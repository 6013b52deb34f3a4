package guest

import (
	"encoding/json"
	"math"
	"reflect"
	"testing"

	"github.com/trainhost/trainhost/abi"
)

type level int

func (level) String() string { return "not a number" }

type bounds struct {
	Low *float64 `option:"low" below:".5"`
}

type everything struct {
	Units   int         `option:"units,required" min:"1" max:"1e3" example:"3" doc:"A \"quote\", a \\ and é."`
	Level   level       `option:"level"`
	Rate    float64     `option:"rate" above:"0"`
	On      bool        `option:"on" example:"true"`
	Mode    string      `option:"mode" choices:"fast exact" example:"exact"`
	Sizes   []int       `option:"sizes" example:"[3, 3]"`
	Scales  []float64   `option:"scales"`
	Words   []string    `option:"words"`
	Padding IntsOrWord  `option:"padding" choices:"same"`
	Crop    *IntsOrWord `option:"crop"`
	Clip    *bounds     `option:"clip"`
	bounds
	NotAnOption chan int
}

func describeOne(c component) (abi.Component, error) {
	text, err := description([]*component{&c})
	if err != nil {
		return abi.Component{}, err
	}
	var module abi.Description
	if err := json.Unmarshal([]byte(text), &module); err != nil {
		return abi.Component{}, err
	}
	return module.Components[0], nil
}

func TestOptionsAreDescribed(t *testing.T) {
	low := abi.Option{Name: "low", Type: abi.TypeFloat, Below: new(0.5)}
	want, _ := json.Marshal([]abi.Option{
		{Name: "units", Type: abi.TypeInt, Required: true, Min: new(1.0), Max: new(1000.0), Example: 3, Doc: `A "quote", a \ and é.`},
		{Name: "level", Type: abi.TypeInt, Default: 2},
		{Name: "rate", Type: abi.TypeFloat, Default: 1e-7, Above: new(0.0)},
		{Name: "on", Type: abi.TypeBool, Default: false, Example: true},
		{Name: "mode", Type: abi.TypeString, Default: "fast", Choices: []string{"fast", "exact"}, Example: "exact"},
		{Name: "sizes", Type: abi.TypeInts, Example: []int{3, 3}},
		{Name: "scales", Type: abi.TypeFloats, Default: []float64{0.5, 2}},
		{Name: "words", Type: abi.TypeStrings, Default: []string{"a\nb"}},
		{Name: "padding", Type: abi.TypeInts, Default: "same", Choices: []string{"same"}},
		{Name: "crop", Type: abi.TypeInts},
		{Name: "clip", Type: abi.TypeRecord, Fields: []abi.Option{low}},
		low,
	})
	defaults := everything{Level: 2, Rate: 1e-7, Mode: "fast", Scales: []float64{0.5, 2}, Words: []string{"a\nb"}, Padding: IntsOrWord{Word: "same"}}
	for _, prototype := range []any{defaults, &defaults} {
		described, err := describeOne(component{prototype: prototype})
		if got, _ := json.Marshal(described.Options); err != nil || string(got) != string(want) {
			t.Errorf("%T: %v\n got %s\nwant %s", prototype, err, got, want)
		}
	}
}

type halfPointer struct{}

func (halfPointer) Update(Variable, Tensor, Tensor)        {}
func (*halfPointer) UpdateSparse(Variable, Sparse, Tensor) {}
func (*halfPointer) EvaluationWeight(Variable) Tensor      { return Tensor{} }

func TestAnOptimizersMethodsAreFound(t *testing.T) {
	t.Cleanup(func() { components = nil })
	RegisterOptimizer("whole", &halfPointer{}, Info{LearningRate: 0.5})
	got, err := describeOne(*components[0])
	if err != nil || !got.Sparse || got.LearningRate != 0.5 || !reflect.DeepEqual(got.Hooks, []string{abi.HookEvaluationWeights}) {
		t.Errorf("got %+v, %v", got, err)
	}
	RegisterOptimizer("half", halfPointer{}, Info{})
	want := `optimizer "half": its UpdateSparse or EvaluationWeight has a pointer receiver, so register a pointer to it`
	if _, err := description(components); err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

// withField makes a struct at run time, since go vet refuses some of these tags in source.
func withField(tag string, value any) any {
	holder := reflect.New(reflect.StructOf([]reflect.StructField{{Name: "Size", Tag: reflect.StructTag(tag), Type: reflect.TypeOf(value)}})).Elem()
	holder.Field(0).Set(reflect.ValueOf(value))
	return holder.Interface()
}

func TestMistakesInOptionsAreNamed(t *testing.T) {
	const types = "; use bool, int, float64, string, a slice of the last three, or a struct"
	type hidden struct {
		size int `option:"size"`
	}
	for _, c := range []struct {
		prototype any
		want      string
	}{
		{hidden{size: 1}, "the field size holds an option, so its name must start with a capital letter"},
		{struct{ *bounds }{}, "the embedded *bounds holds options; embed it without the *"},
		{withField(`option:size`, 1), `the field Size has no option name; start its tag with option:"NAME"`},
		{withField(`doc:"How big."`, 1), `the field Size has no option name; start its tag with option:"NAME"`},
		{withField(`option:"size,optional"`, 1), `option "size": its tag has "optional" after the name, where only "required" can stand`},
		{withField(`option:"size" min:"one"`, 1), `option "size": its tag min:"one" is not a finite number`},
		{withField(`option:"size" max:"inf"`, 1), `option "size": its tag max:"inf" is not a finite number`},
		{withField(`option:"size"`, float32(1)), `option "size": its type is float32` + types},
		{withField(`option:"size"`, []bool{}), `option "size": its type is []bool` + types},
		{withField(`option:"size"`, math.Inf(1)), `option "size": its default is +Inf; for an option that may be left unset, use a nil pointer`},
		{withField(`option:"outer"`, withField(`option:"size" min:""`, 1)), `option "outer": option "size": its tag min:"" is not a finite number`},
	} {
		if _, err := describeOne(component{kind: "layer", name: "x", prototype: c.prototype}); err == nil || err.Error() != `layer "x": `+c.want {
			t.Errorf("%T:\n got %v\nwant %s", c.prototype, err, c.want)
		}
	}
	_, err := describeOne(component{kind: "layer", name: "x", prototype: LayerFunc(nil), info: Info{Inputs: []Input{{Name: "ids", Range: []float64{9}}}}})
	if want := `layer "x": the Range of input "ids" is [9]; give two finite numbers`; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}
