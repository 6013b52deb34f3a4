package job

import (
	"strings"
	"testing"
)

func TestDataSurvivesBeingWritten(t *testing.T) {
	for _, data := range []string{
		`{train: shapes, validation_split: 0.25, standardize: true, resize: 8, augment: {flip: both, crop_padding: 2}}`,
		`{train: shapes, standardize: {mean: [1, 2], std: 3, axis: 1}, window: 5, stride: 2}`,
		`{train: shapes, label: 3, separator: tab, decimal: ",", header: false, drop_columns: [a b, "no"], text_columns: zip}`,
		`{train: shapes, prompt: [a, b], completion: c, chat: false, max_length: 64}`,
		`{train: shapes, text: a, sample_by: line}`,
		`{train: shapes, messages: a}`,
		`{train: shapes, columns: {a b: {scale: 0.5, standardize: false}, "3": {standardize: {mean: 1, std: 2}, resize: 8}, c: {standardize: true}}}`,
	} {
		first := mustBind(t, small, Set("data="+data))
		second := mustBind(t, string(first.YAML(".")))
		second.Data.Train.Pos = first.Data.Train.Pos
		second.Data.TextRows.MaxLengthPos = first.Data.TextRows.MaxLengthPos
		for i, c := range first.Data.Columns {
			second.Data.Columns[i].Pos = c.Pos
		}
		equal(t, second.Data, first.Data)
	}
}

func TestDataMistakes(t *testing.T) {
	for set, want := range map[string]string{
		"data={train: shapes, test: shapes, validation_split: 0.1}": "keep one",
		"data.validation_split=20":                                  "must be below 1",
		"data.standardize={mean: 1}":                                "both mean and std",
		"data.resize=[1, 2, 3]":                                     "[HEIGHT, WIDTH]",
		"data.columns=[a]":                                          "must be a map",
		"data.columns.a.scal=2":                                     `did you mean "scale"?`,
		"data.columns.a.scale=0":                                    "would erase it",
		"data={train: shapes, text: a, prompt: b}":                  "keep the keys of one",
		"data={train: shapes, messages: a, completion: b}":          "keep the keys of one",
		"data.max_length=1":                                         "at least 2",
		"data.separator=comma":                                      "one character",
	} {
		if _, err := Parse("job.yaml", []byte(small), Set(set)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", set, err, want)
		}
	}
}
