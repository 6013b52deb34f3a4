package host

import (
	"context"

	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/job"
)

// Plugin is a module in memory. A run does not change Wasm, and the caller must not while one uses it.
type Plugin struct {
	// Name stands for the module in messages, and names its copy in the run directory.
	Name string
	Wasm []byte
}

// Dataset is rows that the program supplies. A run reads each row once, in order, before its first step, and keeps
// them all in memory. Runs that share a Dataset may call it at the same time.
type Dataset interface {
	// Shape returns the number of rows, and the shapes of one row's input and label. That of a class number is empty.
	Shape() (rows int, x, y []int)
	// ReadRow fills x and y, in row-major order, and must not keep them. Ids and class numbers are exact up to 2^24.
	ReadRow(ctx context.Context, row int, x, y []float32) error
}

// ColumnDataset is a [Dataset] with named columns, for a job that reads others than x and y, or no labels.
// Shape gives its number of rows. Its x and y come from ReadRow only if the job reads one that Columns does not list.
type ColumnDataset interface {
	Dataset
	// Columns returns the shape of one row of each column, by name.
	Columns() map[string][]int
	// ReadColumn fills values, as ReadRow does. It is called only for the columns that the job reads.
	ReadColumn(ctx context.Context, name string, row int, values []float32) error
}

func suppliedData(sets map[string]Dataset) map[string]data.Supplier {
	suppliers := map[string]data.Supplier{}
	for name, set := range sets {
		suppliers[name] = set
	}
	return suppliers
}

func suppliedPlugins(given []Plugin) (plugins []job.Plugin) {
	for _, p := range given {
		if p.Wasm == nil {
			p.Wasm = []byte{} // nil would make the name a path
		}
		if p.Name == "" {
			p.Name = "plugin"
		}
		plugins = append(plugins, job.Plugin{Path: p.Name, Wasm: p.Wasm})
	}
	return plugins
}
