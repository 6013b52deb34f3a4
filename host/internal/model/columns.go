package model

import (
	"maps"
	"slices"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// ColumnInput returns the name of a column among a graph's inputs. The prefix keeps users' names apart from the host's.
func ColumnInput(column string) string { return "column:" + column }

func maskInput(column string) string { return "mask:" + column }

// column is a column of one replica's shard, in a trace.
type column struct {
	values *graph.Value
	// mask is nil, or false where there is no value.
	mask *graph.Value
}

// shard is one replica's part of a batch, in a trace.
type shard map[string]column

func batchOf(row tensor.Type, rows int) tensor.Type {
	return tensor.Type{DType: row.DType, Shape: slices.Concat(tensor.Shape{rows}, row.Shape)}
}

func maskOf(values tensor.Type) tensor.Type {
	return tensor.Type{DType: tensor.Bool, Shape: values.Shape}
}

// feedShard adds an input for each column and each mask.
func feedShard(t *trace.Tracer, columns []data.ColumnType) shard {
	fed := shard{}
	for _, c := range columns {
		of := batchOf(c.Row, t.Rows())
		own := column{values: t.Input(ColumnInput(c.Name), of, true)}
		if c.Masked {
			own.mask = t.Input(maskInput(c.Name), maskOf(of), true)
		}
		fed[c.Name] = own
	}
	return fed
}

// inputs returns the columns that a function takes, with 0 where they have no value.
func (s shard) inputs(t *trace.Tracer, f *Function) map[job.Ref]*graph.Value {
	values := map[job.Ref]*graph.Value{}
	for _, name := range slices.Sorted(maps.Keys(s)) {
		if _, isInput := f.Inputs[name]; !isInput {
			continue
		}
		c := s[name]
		if c.mask != nil {
			c.values = maskedInput(t, c)
		}
		values[job.Input(name)] = c.values
	}
	return values
}

// shardViews is what a replica is fed of a batch. Its tensors point into the batch's memory.
type shardViews []data.BatchColumn

func newShardViews(feed devices.Feed, columns []data.ColumnType, rows int) shardViews {
	view := func(name string, of tensor.Type) *tensor.Tensor {
		feed[name] = &tensor.Tensor{DType: of.DType, Shape: of.Shape}
		return feed[name]
	}
	views := make(shardViews, len(columns))
	for i, c := range columns {
		of := batchOf(c.Row, rows)
		views[i].Values = view(ColumnInput(c.Name), of)
		if c.Masked {
			views[i].Mask = view(maskInput(c.Name), maskOf(of))
		}
	}
	return views
}

// point makes the views show the batch's rows from first on, which its columns must have.
func (views shardViews) point(batch *data.Batch, first int) {
	pointAt := func(view, whole *tensor.Tensor) {
		rowBytes := whole.Shape[1:].Size() * whole.DType.Size()
		view.Data = whole.Data[(first-batch.First)*rowBytes:][:view.Shape[0]*rowBytes]
	}
	for i, view := range views {
		pointAt(view.Values, batch.Columns[i].Values)
		if view.Mask != nil {
			pointAt(view.Mask, batch.Columns[i].Mask)
		}
	}
}
