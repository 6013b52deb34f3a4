package predictions

import (
	"bytes"
	"encoding/csv"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/format/parquet"
	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/job"
)

// How a file with only the output y starts.
var (
	// Several named quantities without a class could as well be a user's own y_true,y_pred.
	plainCSVHead = regexp.MustCompile(`^(file,)?(class,"?y_|y_0,y_1|y_[^,\n]*\n|"y_[^"]*"\n)`)
	// The header's length comes first, and y is the only tensor.
	plainSafetensorsHead = regexp.MustCompile(`(?s)^.{1,8}\{"y":\{[^{}]*\}\}`)
)

// Kind describes the earlier predictions that a model with those outputs, layers and columns may replace at path.
// The path's ending must be that of a Format.
func Kind(path string, outputs []model.Output, layers []job.Layer, columns []*data.Column) files.Kind {
	kind := files.Kind{Name: "a file of predictions", Extension: strings.ToLower(filepath.Ext(path))}
	switch kind.Extension {
	case ".csv":
		kind.Matches = func(head []byte) bool {
			return plainCSVHead.Match(head) || namesOwnLabels(head, columns) || namesOwnLayers(head, layers, columns) ||
				endsInOwnColumns(path, outputs)
		}
	case ".parquet":
		kind.Matches = func([]byte) bool { return parquet.IsOurs(path) }
	case ".safetensors":
		kind.Matches = func(head []byte) bool { return plainSafetensorsHead.Match(head) || isMarked(path) }
	default:
		// Only labels that were standardized can need float64, which is also the type of most of a user's own arrays.
		mayBeWide := slices.ContainsFunc(columns, func(c *data.Column) bool { return c.LabelScale != nil })
		kind.Matches = func(head []byte) bool {
			has := func(text string) bool { return bytes.Contains(head, []byte(text)) }
			return has("\x93NUMPY") && (has("'<f4'") || (mayBeWide && has("'<f8'")))
		}
	}
	return kind
}

func isMarked(path string) bool {
	metadata, err := safetensors.ReadMetadata(path)
	return err == nil && metadata[markKey] == markValue
}

// endsInOwnColumns reports whether a CSV file's header ends with exactly the columns of those outputs. Kept ones, which can
// have any names, may come before.
func endsInOwnColumns(path string, outputs []model.Output) bool {
	const mostHeaderBytes = 1 << 20
	head, err := files.ReadBounded(path, mostHeaderBytes)
	if err != nil {
		return false
	}
	names, isWhole := headerCells(head)
	for _, probabilities := range []bool{false, true} {
		own := allInert(Content{Outputs: outputs, Probabilities: probabilities}.ownNames())
		if isWhole && len(names) >= len(own) && slices.Equal(names[len(names)-len(own):], own) {
			return true
		}
	}
	return false
}

// firstHeaders returns the name of the first label column of each target that has some.
func firstHeaders(columns []*data.Column) []string {
	var headers []string
	for _, c := range columns {
		if c.Target && len(c.Headers) > 0 {
			headers = append(headers, c.Headers[0])
		}
	}
	return headers
}

// namesOwnLabels reports whether a CSV file starts with the output y for a target's first label column.
func namesOwnLabels(head []byte, columns []*data.Column) bool {
	head = bytes.TrimPrefix(head, []byte(`"`))
	return slices.ContainsFunc(firstHeaders(columns), func(header string) bool { return bytes.HasPrefix(head, []byte("y_"+header)) })
}

// namesOwnLayers reports whether a CSV file's columns come in runs, each of which starts as those of one layer's output do.
func namesOwnLayers(head []byte, layers []job.Layer, columns []*data.Column) bool {
	names, isWhole := headerCells(head)
	if len(names) > 0 && names[0] == fileColumn {
		names = names[1:]
	}
	starts := slices.Concat([]string{classColumn, "0"}, firstHeaders(columns))
	prefix := ""
	needsValues := false // we never write a class alone, but a user's labels may look so
	for _, name := range names {
		if prefix != "" && strings.HasPrefix(name, prefix) {
			needsValues = false
			continue
		}
		prefix = outputPrefix(name, layers, starts)
		if prefix == "" || needsValues {
			return false
		}
		needsValues = name == prefix+classColumn
	}
	return len(names) > 0 && (!needsValues || !isWhole)
}

// outputPrefix returns the "OUTPUT_" of a column that can be the first of a layer's output, or nothing.
func outputPrefix(name string, layers []job.Layer, starts []string) string {
	for _, start := range starts {
		output, ok := strings.CutSuffix(name, "_"+start)
		layer, _, _ := strings.Cut(output, ":")
		if ok && slices.ContainsFunc(layers, func(l job.Layer) bool { return inert(l.Name+"_") == layer+"_" }) {
			return output + "_"
		}
	}
	return ""
}

// headerCells returns the cells of a CSV file's first line, but for one that head cuts short.
func headerCells(head []byte) (cells []string, isWhole bool) {
	reader := csv.NewReader(bytes.NewReader(head))
	reader.LazyQuotes = true // head may end within quotes
	cells, err := reader.Read()
	if err != nil {
		return nil, false
	}
	if head[reader.InputOffset()-1] == '\n' {
		return cells, true
	}
	return cells[:len(cells)-1], false
}
