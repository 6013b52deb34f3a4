package predictions

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// written takes cells that are separated by bars.
func written(name, cells string) table.Written {
	return table.Written{Name: name, At: func(row int) string { return strings.Split(cells, "|")[row] }}
}

func TestAKeptColumnGetsATypeThatLosesNothing(t *testing.T) {
	for want, columns := range map[parquet.Kind][]string{
		parquet.Int64:   {"1|-20||NA", "9223372036854775807|1"},
		parquet.Double:  {"1.5|2|3.0|1e-07|", "12.50|3.00", "0.30000000000000004|1"},
		parquet.Boolean: {"True|false|"},
		parquet.ByteArray: {
			"007|8", "+1|2", "1.10|1.1", "1,5|2", "5%|6%", "1|a", "NA|", "inf|1", "0x10|1", "1E5|2",
			"9223372036854775808|1", "9007199254740993|", "9007199254740993|0.5", "100000000000000000000000|1",
		},
	} {
		for _, cells := range columns {
			if got := keptKind(written("a", cells), strings.Count(cells, "|")+1); got != want {
				t.Errorf("%s has the type %v, want %v", cells, got, want)
			}
		}
	}
}

func TestParquetHasTheColumnsOfTheCSV(t *testing.T) {
	c := plain(data.Column{Labels: data.ClassNumbers, Classes: []string{"=b", "a"}}, 2)
	c.Outputs[0].Activation = model.Sigmoid
	c.Rows, c.Blank, c.Probabilities = 3, []int{1}, true
	c.Kept = []table.Written{written("zip", "007||NA"), written("id", "-4||9"), written("w", "0.5|NA|2"), written("ok", "True||false")}
	file, err := os.Create(filepath.Join(t.TempDir(), "out.parquet"))
	tooltest.Check(t, err)
	defer file.Close()
	write, err := startParquet(file, c)
	tooltest.Check(t, err)
	// Both probabilities of the last row round to 1, and its class is still the larger logit's.
	logits := tensor.FromFloat64s(tensor.Float32, tensor.Shape{3, 2}, []float64{0, -200, 1, 2, 50, 60})
	for _, batch := range []*tensor.Tensor{logits.Rows(0, 2), logits.Rows(2, 3)} {
		tooltest.Check(t, write([]*tensor.Tensor{batch}))
	}

	reader := parquet.NewReader(file)
	defer reader.Close()
	var got strings.Builder
	for _, field := range reader.Schema().Fields() {
		fmt.Fprintf(&got, "%s:%v ", field.Name(), field.Type().Kind())
	}
	rows := make([]parquet.Row, c.Rows+1)
	count, _ := reader.ReadRows(rows)
	fmt.Fprintf(&got, "%s", rows[:count])
	const want = "zip:BYTE_ARRAY id:INT64 w:DOUBLE ok:BOOLEAN class:BYTE_ARRAY y_=b:FLOAT y_a:FLOAT " +
		"[[007 -4 0.5 true =b 0.5 0] [<null> <null> <null> <null> <null> NaN NaN] [NA 9 2 false a 1 1]]"
	if got.String() != want {
		t.Errorf("got  %s\nwant %s", &got, want)
	}
}

func TestTooManyColumnsForParquet(t *testing.T) {
	outputs := plain(data.Column{Labels: data.Values}, mostParquetColumns).Outputs
	if _, err := FormatOf("out.parquet", outputs, 0); err != nil {
		t.Error(err)
	}
	if _, err := FormatOf("out.parquet", outputs, 1); err == nil || !strings.Contains(err.Error(), "8193 values") {
		t.Errorf("got %v", err)
	}
}
