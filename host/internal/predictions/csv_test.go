package predictions

import (
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/tensor"
)

func TestCSV(t *testing.T) {
	type shape = tensor.Shape
	for want, c := range map[string]Content{
		"class,y_0,y_1\n1,-1,0.25\n0,3,3\n":            {Shape: shape{2, 2}, Target: &data.Column{Labels: data.ClassNumbers}},
		"y_0,y_1\n-1,0.25\n3,3\n":                      {Shape: shape{2, 2}, Target: &data.Column{Labels: data.Values}},
		"class,y_0,y_1\n0 1,-1,0.25\n1 1,3,3\n":        {Shape: shape{2, 2}, Target: &data.Column{Labels: data.Binary}},
		"class,y_0\n-1,-1\n-1,0.25\n1,3\n1,3\n":        {Shape: shape{4, 1}, Target: &data.Column{Labels: data.Binary, Classes: []string{"-1", "1"}}, Threshold: 0.5},
		"class,y_0,y_1,y_2,y_3\nba,-1,0.25,3,3\n":      {Shape: shape{1, 2, 2}, Target: &data.Column{Labels: data.ClassNumbers, Classes: []string{"a", "b"}, Text: true}},
		"file,y_0,y_1\n'@a.png,-1,0.25\n\"b,c\",3,3\n": {Shape: shape{2, 2}, Target: &data.Column{Labels: data.Values}, Files: []string{"@a.png", "b,c"}},
		"y_rent\n-1\n0.25\n3\n3\n":                     {Shape: shape{4}, Target: &data.Column{Labels: data.Values, Headers: []string{"rent"}}},
	} {
		var out strings.Builder
		write, err := startCSV(&out, c)
		outputs := tensor.FromFloat64s(tensor.Float32, c.Shape, []float64{-1, 0.25, 3, 3})
		for row := 0; row < c.Shape[0] && err == nil; row++ {
			err = write(outputs.Rows(row, row+1))
		}
		if err != nil || out.String() != want {
			t.Errorf("got %q, %v; want %q", out.String(), err, want)
		}
	}
}

func TestCSVNamesOneHotColumnsAndLeavesBlankRows(t *testing.T) {
	var out strings.Builder
	c := Content{Shape: tensor.Shape{3, 2}, Blank: []int{1}, Target: &data.Column{Labels: data.OneHot, Headers: []string{"cat", "dog"}}}
	write, err := startCSV(&out, c)
	if err == nil {
		err = write(tensor.FromFloat64s(tensor.Float32, c.Shape, []float64{1, 2, 3, 4, 6, 5}))
	}
	if want := "class,y_cat,y_dog\ndog,1,2\n,NaN,NaN\ncat,6,5\n"; err != nil || out.String() != want {
		t.Errorf("got %q, %v; want %q", out.String(), err, want)
	}
}

func TestInert(t *testing.T) {
	for text, want := range map[string]string{
		"=1+1": "'=1+1", "+a": "'+a", "-2+3": "'-2+3", " @x": "' @x", "\t=x": "\t'=x", "a;=b": "a;'=b", "＝x": "'＝x",
		"-1.5": "-1.5", "t-shirt": "t-shirt", "": "",
		"+": "+", "-": "-", "=": "=", "@": "@", "++": "++", "+/-": "+/-", "+ - -": "+ - -", "a;-": "a;-",
		"-1e-05": "-1e-05", "-.5": "-.5", "-1,5": "-1,5", "+10%": "+10%", "-$1,000.50": "-$1,000.50", "-Inf": "-Inf", "-1 1 -1": "-1 1 -1",
		"-A1": "'-A1", "= 1 + 1": "'= 1 + 1", "-1+cmd|' /C calc'!A0": "'-1+cmd|' /C calc'!A0", "- SUM(1)": "'- SUM(1)", "-\n=x": "-\n'=x",
	} {
		if got := inert(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}
