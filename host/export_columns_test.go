package host_test

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// cellsByName is a table's columns.
type cellsByName map[string][]string

func (c cellsByName) rows() int { return len(c[slices.Min(slices.Collect(maps.Keys(c)))]) }

func (c cellsByName) save(t *testing.T) string {
	names := slices.Sorted(maps.Keys(c))
	records := [][]string{names}
	for row := range c.rows() {
		var record []string
		for _, name := range names {
			record = append(record, c[name][row])
		}
		records = append(records, record)
	}
	var text strings.Builder
	tooltest.Check(t, csv.NewWriter(&text).WriteAll(records))
	return write(t, filepath.Join(t.TempDir(), "cells.csv"), text.String())
}

// varied repeats the first row, each time with one of the given cells in its place.
func (c cellsByName) varied(changes cellsByName) cellsByName {
	all := cellsByName{}
	for _, changed := range slices.Sorted(maps.Keys(changes)) {
		for _, cell := range changes[changed] {
			for name, cells := range c {
				all[name] = append(all[name], cells[0])
			}
			all[changed][len(all[changed])-1] = cell
		}
	}
	return all
}

// columnResult is what testdata/run_columns.py prints for a run.
type columnResult struct {
	Types, Metadata map[string]string
	Outputs         []string
	Values          map[string][][]string
}

// columnRuns collects runs of exported models, so that Python starts once.
type columnRuns struct {
	*testing.T
	python tooltest.Python
	runs   []map[string]any
	checks []func(columnResult)
}

func newColumnRuns(t *testing.T) *columnRuns {
	return &columnRuns{T: t, python: tooltest.NeedPython(t, "onnx", "onnxruntime")}
}

func (r *columnRuns) add(model *host.Model, batchSize int, cells cellsByName, check func(columnResult)) {
	path := filepath.Join(r.TempDir(), "columns.onnx")
	tooltest.Check(r, model.Export(r.Context(), path, host.ExportOptions{Columns: true, BatchSize: batchSize}))
	r.runs = append(r.runs, map[string]any{"Model": path, "Cells": cells})
	r.checks = append(r.checks, check)
}

func (r *columnRuns) finish() {
	list, err := json.Marshal(r.runs)
	tooltest.Check(r, err)
	var results []columnResult
	printed := r.python.Run(r, "testdata/run_columns.py", write(r.T, filepath.Join(r.TempDir(), "runs.json"), string(list)))
	tooltest.Check(r, json.Unmarshal(printed, &results))
	for i, check := range r.checks {
		check(results[i])
	}
}

// matches returns a check that the named outputs, side by side, are the cells that predict writes for a table.
func (r *columnRuns) matches(model *host.Model, cells cellsByName, outputs ...string) func(columnResult) {
	predicted := predictCSV(r.T, model, cells.save(r.T))
	return func(result columnResult) {
		for row, want := range predicted {
			var got []string
			for _, name := range outputs {
				got = append(got, result.Values[name][row]...)
			}
			if !slices.EqualFunc(got, want, isSameCell) {
				r.Errorf("row %d: the outputs %v are %v, and predict gives %v", row, result.Outputs, got, want)
			}
		}
	}
}

func isSameCell(a, b string) bool {
	x, errX := strconv.ParseFloat(a, 64)
	y, errY := strconv.ParseFloat(b, 64)
	if errX != nil || errY != nil {
		return a == b
	}
	return math.Abs(x-y) <= 1e-4 || (math.IsNaN(x) && math.IsNaN(y))
}

// expectNoPredictions is a check for rows that cannot be read.
func (r *columnRuns) expectNoPredictions(result columnResult) {
	for row, values := range result.Values["probabilities"] {
		if class := result.Values["class"][row][0]; values[0] != "nan" || class != "" {
			r.Errorf("row %d has the class %q and the probabilities %v", row, class, values)
		}
	}
}

// mixedTable has every kind of column, with gaps in some.
func mixedTable(rows int) cellsByName {
	source := rand.New(rand.NewPCG(3, 4))
	pick := func(choices ...string) string { return choices[source.IntN(len(choices))] }
	cells := cellsByName{}
	for row := range rows {
		moment := time.Unix(1.5e9+source.Int64N(2e8), 0).UTC()
		for name, cell := range map[string]string{
			"âge (years)":   fmt.Sprintf("%.2f", 40+9*source.NormFloat64()),
			"dense/kernel":  fmt.Sprintf("%.3f", source.Float64()),
			"stamp":         fmt.Sprintf("%.2f", 1.7e9+60*source.Float64()),
			"class":         pick("New York", "Zürich", "МОСКВА", "two\nlines", "St.", "None", "東京（北）"),
			"probabilities": pick("True", "False"),
			"code":          pick("AA", "Aa", "aa"),
			"zip":           pick("007", "7", "12", "NA"),
			"shop":          fmt.Sprint("shop ", int(150*source.Float64()*source.Float64())),
			"when":          moment.Format("2006-01-02 15:04:05"),
			"born":          moment.AddDate(-50, 0, 0).Format("02/01/2006"),
			"opens":         moment.Format("3:04 PM"),
			"label":         pick("cat", "dog", "eel"),
			"price":         fmt.Sprintf("%.2f", 3e9+source.NormFloat64()),
		} {
			if row%7 == 6 && slices.Contains([]string{"âge (years)", "class", "born", "shop"}, name) {
				cell = ""
			}
			cells[name] = append(cells[name], cell)
		}
	}
	return cells
}

func TestExportedColumnsMatchPredict(t *testing.T) {
	t.Parallel()
	runs, training := newColumnRuns(t), mixedTable(400)
	dir := train(t, training.save(t), "data.standardize=true", "data.scale=2", "data.text_columns=[zip]", "data.drop_columns=[price]",
		`model=[{type: embedding, input_dim: 160, output_dim: 3, inputs: ["input:shop"],
				embeddings_initializer: random_normal},
			{type: flatten, name: shops}, {type: concat, inputs: [shops, input]}, layer_norm, {type: dense, units: 3}]`).Dir
	model, _ := openWith(t, dir, host.OpenOptions{Probabilities: true})
	outputs := []string{"class_output", "probabilities_output"}

	matchesTraining := runs.matches(model, training, outputs...)
	runs.add(model, 0, training, func(result columnResult) {
		matchesTraining(result)
		types := map[string]string{"âge (years)": "float", "stamp": "double", "zip": "string", "when": "string", "label": ""}
		for name, want := range types {
			if got := strings.TrimSuffix(strings.TrimPrefix(result.Types[name], "tensor("), ")"); got != want {
				t.Errorf("the input %q is %q, want %q", name, got, want)
			}
		}
		if classes := result.Metadata["trainhost.classes"]; classes != `["cat","dog","eel"]` {
			t.Errorf("the classes are %s", classes)
		}
	})
	spellings := training.varied(cellsByName{
		"class": {
			"  new   YORK. ", "new\u00a0york", "ZÜRICH", "zu\u0308rich", "Москва", "москва", "two \r\n\tlines", "st", "none", "東京(北)",
			"Paris", "New York New York New York", "NA", "n/a", " ", "?", ".",
		},
		"probabilities": {"true", "FALSE", ""},
		"code":          {"aA", "Aa ", "AA.", "NULL"},
		"zip":           {"7.0", "12.000", "007.0", "07", "na", "", "null"},
		"shop":          {"SHOP 1", "shop 149", "shop 999", ""},
		"dense/kernel":  {"", "1e6"},
		"stamp":         {""},
		"when": {
			"", "NaT", "2020-02-29", "2019-12-31T23:59:59.75Z", "2018-03-04 10:11:12+05:30", "2018-03-04T10:11-0800", " 2016-1-2 3:04 ",
			"1969-12-31 23:00:00", "2000-02-29", "1900-03-01",
		},
		"born":  {"13/01/1970", "1/2/1971", "1972-02-01"},
		"opens": {"12:00 AM", "12:30 PM", "23:59:58", "07:05", ""},
	})
	runs.add(model, 0, spellings, runs.matches(model, spellings, outputs...))

	fromPandas := training.varied(cellsByName{"shop": {"nan", "None", "<NA>"}, "born": {"None"}, "zip": {"nan"}})
	asGaps := training.varied(cellsByName{"shop": {"", "", ""}, "born": {""}, "zip": {""}})
	runs.add(model, fromPandas.rows(), fromPandas, runs.matches(model, asGaps, outputs...))
	onlyGap := training.varied(cellsByName{"class": {""}})
	runs.add(model, 0, onlyGap, runs.matches(model, onlyGap, outputs...))
	runs.finish()
}

func TestExportedColumnsNeverGuess(t *testing.T) {
	t.Parallel()
	runs := newColumnRuns(t)
	training := cellsByName{
		"size": {"1", "2", "3", "4"}, "kind": {"a", "b", "a", "b"}, "label": {"no", "yes", "no", "yes"},
		"day":   {"13/01/2020", "14/02/2020", "15/03/2021", "16/04/2022"},
		"year":  {"01/01/2020", "01/01/2021", "01/01/2022", "01/01/2023"},
		"month": {"01/2020", "05/2020", "12/2021", "03/2023"},
	}
	// The relu would turn a NaN into 0.
	dir := train(t, training.save(t), "data.missing=error", "data.label=label", "loss=sigmoid_cross_entropy",
		"model=[{type: dense, units: 4}, relu, {type: dense, units: 1}]").Dir
	model, _ := openWith(t, dir, host.OpenOptions{Probabilities: true})
	runs.add(model, 0, training, runs.matches(model, training, "class", "probabilities"))
	runs.add(model, 0, cellsByName{"size": {}, "kind": {}, "day": {}, "year": {}, "month": {}}, func(result columnResult) {
		if classes, isGiven := result.Values["class"]; !isGiven || len(classes) > 0 {
			t.Errorf("no rows gave %v", result.Values)
		}
	})
	runs.add(model, 0, training.varied(cellsByName{
		"size": {"", "inf"},
		"kind": {"", "NA"},
		"day":  {"", "soon", "01/13/2020", "30/02/2020", "29/02/1900", "2021-04-31", "2021-04-30 25:00", "1577836800", "4 March 2021"},
		"year": {"02/03/2020"},
	}), runs.expectNoPredictions)
	runs.finish()
}

func TestExportedColumnsThatAreAllText(t *testing.T) {
	t.Parallel()
	runs := newColumnRuns(t)
	training := cellsByName{"vote": {"y", "n", "", "y"}, "kind": {"a", "b", "a", "b"}, "label": {"no", "yes", "no", "yes"}}
	dir := train(t, training.save(t), "model=[{type: dense, units: 2}]").Dir
	model, _ := openWith(t, dir, host.OpenOptions{Probabilities: true})
	runs.add(model, 0, training, runs.matches(model, training, "class", "probabilities"))
	runs.finish()
}

func TestExportedColumnsOfSeveralOutputs(t *testing.T) {
	t.Parallel()
	runs, training := newColumnRuns(t), mixedTable(40)
	dir := train(t, training.save(t), testLayers(t), "data.standardize=true", "data.standardize_labels=true",
		`model=[{type: concat, name: both, inputs: ["input:stamp", "input:code"]}, {type: dense, units: 3}, {type: own_softmax, name: kind},
			{type: dense, name: cost, units: 1, inputs: [both]}]`,
		`loss=[{type: softmax_cross_entropy, host: {output: kind, target: label}}, {type: mse, host: {output: cost, target: price}}]`).Dir
	model, _ := openWith(t, dir, host.OpenOptions{Probabilities: true})
	matches := runs.matches(model, training, "kind_class", "kind_probabilities", "cost")
	runs.add(model, 0, training, func(result columnResult) {
		matches(result)
		if len(result.Types) != 5 || result.Metadata["trainhost.classes.kind_probabilities"] != `["cat","dog","eel"]` {
			t.Errorf("the model has %v, and the metadata has %v", result.Types, slices.Collect(maps.Keys(result.Metadata)))
		}
	})
	runs.finish()
}

func TestOnlyATablesValuesCanBeExportedAsColumns(t *testing.T) {
	t.Parallel()
	source := table(t, "photo,label", 4, func(row int) string { return fmt.Sprint("a.png,", row%3) })
	file, err := os.Create(filepath.Join(filepath.Dir(source), "a.png"))
	tooltest.Check(t, err)
	tooltest.Check(t, png.Encode(file, image.NewGray(image.Rect(0, 0, 2, 2))))
	tooltest.Check(t, file.Close())
	const readsPhotos = `model=[{type: flatten, inputs: ["input:photo"]}, {type: dense, units: 3}]`
	for want, dir := range map[string]string{
		"not trained on a table":          train(t, "random:4:3").Dir,
		`image files that column "photo"`: train(t, source, readsPhotos).Dir,
	} {
		err := open(t, dir, 0).Export(t.Context(), filepath.Join(t.TempDir(), "m.onnx"), host.ExportOptions{Columns: true})
		wantJobError(t, err, "--columns", want)
	}
}
