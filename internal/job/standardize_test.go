package job

import "testing"

func TestRobustStandardizationIsWrittenAsItIsRead(t *testing.T) {
	parse := func(value string) (*Job, error) {
		return Parse("job.yaml", []byte("model: [relu]\nloss: mse\noptimizer: sgd\ndata: {train: shapes, standardize: "+value+"}"))
	}
	for value, axis := range map[string]int{"robust": -1, "{robust: true, axis: 1}": 1} {
		first, err := parse(value)
		if err != nil {
			t.Fatal(err)
		}
		again, err := Parse("job.yaml", first.YAML("."))
		if err != nil || !again.Data.Standardize.Robust || again.Data.Standardize.Axis != axis {
			t.Errorf("%s: got %+v, %v", value, again, err)
		}
	}
	if _, err := parse("{robust: true, mean: 0, std: 1}"); err == nil {
		t.Error("a stated mean was accepted with robust")
	}
}
