package predictions

import (
	"io"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/internal/tensor"
)

const (
	// rowGroupCells bounds what is held in memory before it is written.
	rowGroupCells = 1 << 22
	// mostParquetColumns keeps the footer small, which describes each column of each row group and is held to the end.
	mostParquetColumns = 1 << 13
)

func startParquet(file io.WriterAt, c Content) (func([]*tensor.Tensor) error, error) {
	kinds := c.parquetKinds()
	out := parquet.NewWriter(io.NewOffsetWriter(file, 0),
		parquetSchema(c.header(), kinds),
		parquet.CreatedBy("trainhost", "1", ""), // which is how Kind knows the file
		parquet.Compression(&parquet.Snappy),
		parquet.MaxRowsPerRowGroup(int64(rowGroupCells/len(kinds))),
	)
	var cells parquet.Row
	return c.eachRow(func(row int, predictions []prediction) error {
		cells = cells[:0]
		for i, kept := range c.Kept {
			cells = append(cells, keptValue(kinds[i], kept.At(row)))
		}
		if c.Files != nil {
			cells = append(cells, textValue(c.Files[row]))
		}
		for i, output := range c.Outputs {
			cells = appendValues(cells, output, predictions[i])
		}
		for column, cell := range cells {
			definitionLevel := 1
			if cell.IsNull() {
				definitionLevel = 0
			}
			cells[column] = cell.Level(0, definitionLevel, column)
		}
		if _, err := out.WriteRows([]parquet.Row{cells}); err != nil || row < c.Rows-1 {
			return err
		}
		return out.Close()
	}), nil
}

// parquetKinds returns the type of each column.
func (c Content) parquetKinds() (kinds []parquet.Kind) {
	for _, kept := range c.Kept {
		kinds = append(kinds, keptKind(kept, c.Rows))
	}
	if c.Files != nil {
		kinds = append(kinds, parquet.ByteArray)
	}
	for _, output := range c.Outputs {
		if output.HasClasses() {
			kinds = append(kinds, parquet.ByteArray)
		}
		kind := parquet.Float
		if output.DType() == tensor.Float64 {
			kind = parquet.Double
		}
		kinds = append(kinds, slices.Repeat([]parquet.Kind{kind}, output.Shape.Size())...)
	}
	return kinds
}

// orderedGroup keeps its columns in the order of the list, where a parquet.Group sorts them by name.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func (g orderedGroup) Fields() []parquet.Field { return g.fields }

func parquetSchema(names []string, kinds []parquet.Kind) *parquet.Schema {
	leaves := map[parquet.Kind]parquet.Node{
		parquet.ByteArray: parquet.String(),
		parquet.Boolean:   parquet.Leaf(parquet.BooleanType),
		parquet.Int64:     parquet.Leaf(parquet.Int64Type),
		parquet.Float:     parquet.Leaf(parquet.FloatType),
		parquet.Double:    parquet.Leaf(parquet.DoubleType),
	}
	root := orderedGroup{Group: parquet.Group{}}
	for i, name := range names {
		root.Group[name] = parquet.Optional(leaves[kinds[i]])
		root.fields = append(root.fields, parquet.Group{name: root.Group[name]}.Fields()...)
	}
	return parquet.NewSchema("predictions", root)
}

func appendValues(cells parquet.Row, output model.Output, p prediction) parquet.Row {
	if output.HasClasses() {
		cells = append(cells, textValue(classCell(output, output.Classify(p.raw))))
	}
	isWide := output.DType() == tensor.Float64
	for _, value := range p.values {
		if isWide {
			cells = append(cells, parquet.DoubleValue(value))
		} else {
			cells = append(cells, parquet.FloatValue(float32(value)))
		}
	}
	return cells
}

// textValue mends what is not UTF-8, as a file's name may be, since readers would refuse the whole column.
func textValue(text string) parquet.Value {
	if text == "" {
		return parquet.NullValue()
	}
	return parquet.ByteArrayValue([]byte(strings.ToValidUTF8(text, "\uFFFD")))
}
