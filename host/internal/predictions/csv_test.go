package predictions

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// writeCSV gives every output the same values, a row at a time.
func writeCSV(t *testing.T, c Content, values ...float64) string {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "out.csv"))
	tooltest.Check(t, err)
	defer file.Close()
	c.Rows = len(values) / c.Outputs[0].Shape.Size()
	write, err := startCSV(file, c)
	tooltest.Check(t, err)
	for row := range c.Rows {
		var batch []*tensor.Tensor
		for _, output := range c.Outputs {
			batch = append(batch, tensor.FromFloat64s(tensor.Float32, c.typeOf(output).Shape, values).Rows(row, row+1))
		}
		tooltest.Check(t, write(batch))
	}
	text, err := os.ReadFile(file.Name())
	tooltest.Check(t, err)
	return string(text)
}

// plain returns the content of a model's only output.
func plain(target data.Column, shape ...int) Content {
	return Content{Outputs: []model.Output{{Name: "y", Shape: shape, Target: &target}}}
}

func TestCSV(t *testing.T) {
	signs := plain(data.Column{Labels: data.Binary, Classes: []string{"-1", "1"}}, 1)
	signs.Outputs[0].Threshold = 0.5
	images := plain(data.Column{Labels: data.Values}, 2)
	images.Files = []string{"@a.png", "b,c"}
	text := plain(data.Column{Labels: data.ClassNumbers, Classes: []string{"a", "b"}, Text: true}, 2, 2)
	for want, c := range map[string]Content{
		"class,y_0,y_1\n1,-1,0.25\n0,3,3\n":            plain(data.Column{Labels: data.ClassNumbers}, 2),
		"y_0,y_1\n-1,0.25\n3,3\n":                      plain(data.Column{Labels: data.Values}, 2),
		"class,y_0,y_1\n0 1,-1,0.25\n1 1,3,3\n":        plain(data.Column{Labels: data.Binary}, 2),
		"class,y_0\n-1,-1\n-1,0.25\n1,3\n1,3\n":        signs,
		"class,y_0,y_1,y_2,y_3\nba,-1,0.25,3,3\n":      text,
		"file,y_0,y_1\n'@a.png,-1,0.25\n\"b,c\",3,3\n": images,
		"y_rent\n-1\n0.25\n3\n3\n":                     plain(data.Column{Labels: data.Values, Headers: []string{"rent"}}),
	} {
		if got := writeCSV(t, c, -1, 0.25, 3, 3); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestCSVNamesOneHotColumnsAndLeavesBlankRows(t *testing.T) {
	c := plain(data.Column{Labels: data.OneHot, Headers: []string{"cat", "dog"}}, 2)
	c.Blank = []int{1}
	const want = "class,y_cat,y_dog\ndog,1,2\n,NaN,NaN\ncat,6,5\n"
	if got := writeCSV(t, c, 1, 2, 3, 4, 6, 5); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEachOutputHasItsOwnClassesThresholdAndUnit(t *testing.T) {
	pair := tensor.Shape{2}
	dollars := &data.LabelScale{Mean: []float64{100, 200}, Std: []float64{10, 20}}
	c := Content{Outputs: []model.Output{
		{Name: "kind", Shape: pair, Target: &data.Column{Labels: data.ClassNumbers, Classes: []string{"class", "=b"}}},
		{Name: "flags", Shape: pair, Target: &data.Column{Labels: data.Binary}, Threshold: 1.5},
		{Name: "cost", Shape: pair, Target: &data.Column{Labels: data.Values, Headers: []string{"net", "tax"}, LabelScale: dollars}},
		{Name: "=hidden", Shape: pair},
	}}
	const want = "kind_class,kind_class_,kind_=b,flags_class,flags_0,flags_1,cost_net,cost_tax,'=hidden_0,'=hidden_1\n" +
		"'=b,1,2,0 1,1,2,110,240,1,2\n"
	if got := writeCSV(t, c, 1, 2); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestInert(t *testing.T) {
	for text, want := range map[string]string{
		"=1+1": "'=1+1", "+a": "'+a", "-2+3": "'-2+3", " @x": "' @x", "\t=x": "\t'=x", "a;=b": "a;'=b", "＝x": "'＝x",
		"-1.5": "-1.5", "t-shirt": "t-shirt", "": "",
		"+": "+", "-": "-", "=": "=", "@": "@", "++": "++", "+/-": "+/-", "+ - -": "+ - -", "a;-": "a;-",
		"-1e-05": "-1e-05", "-.5": "-.5", "-1,5": "-1,5", "+10%": "+10%", "-$1,000.50": "-$1,000.50", "-Inf": "-Inf", "-1 1 -1": "-1 1 -1",
		"-5 €": "-5 €", "-1'000.50": "-1'000.50",
		"-A1": "'-A1", "= 1 + 1": "'= 1 + 1", "-1+cmd|' /C calc'!A0": "'-1+cmd|' /C calc'!A0", "- SUM(1)": "'- SUM(1)", "-\n=x": "-\n'=x",
	} {
		if got := inert(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}
