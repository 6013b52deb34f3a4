package source

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"

	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/format/parquet"
)

func openParquet(ctx context.Context, path string, r Request) (Contents, error) {
	return openParquetParts(ctx, path, []parquetPart{{path: path}}, r)
}

// parquetTable joins the rows of Parquet files that have the same columns.
type parquetTable struct {
	options table.Options
	limit   *sharedLimit
	// builder and names are set by the first file.
	builder *table.Builder
	names   []string
	rows    int
}

// openParquetParts reads the file at path, or those of the folder there.
func openParquetParts(ctx context.Context, path string, parts []parquetPart, r Request) (Contents, error) {
	r.informOfUnusedKeys(path, "Parquet", "separator", "header", "encoding", "sheet")
	options, limit := r.shareLimit(path)
	joined := &parquetTable{options: options, limit: limit}
	for _, part := range parts {
		err := part.read(limit.admitReader, func(file *parquet.File) error { return joined.add(ctx, part, file) })
		if err != nil {
			return Contents{}, fmt.Errorf("%s: %w", part.path, files.Cause(err))
		}
	}
	limit.reader.Store(0)
	t, err := joined.builder.Table()
	return limit.finish(path, t, err)
}

// read calls use with the file open. admit is asked for the reader's memory.
func (part parquetPart) read(admit func(bytes int64) error, use func(*parquet.File) error) error {
	info, err := files.StatRegular(part.path)
	if err != nil {
		return err
	}
	content, err := os.Open(part.path)
	if err != nil {
		return err
	}
	defer content.Close()
	file, err := parquet.Open(content, info.Size(), admit)
	if err != nil {
		return err
	}
	return use(file)
}

func (p *parquetTable) add(ctx context.Context, part parquetPart, file *parquet.File) error {
	names := part.columnNames(file)
	least := table.LeastBytes(file.Rows, int64(len(names)), p.options.Ranks.Size())
	if err := p.limit.admitMore(least); err != nil {
		return fmt.Errorf("with the %d rows that its footer claims, %w", file.Rows, err)
	}
	if p.builder == nil {
		p.start(names, file)
	}
	order, err := p.match(names)
	if err != nil {
		return err
	}
	p.rows += int(min(file.Rows, math.MaxInt32))
	return p.builder.FillColumns(p.rows, func(column int, cells *table.ColumnBuilder) error {
		i := order[column]
		if i >= len(file.Columns) {
			return p.fill(cells, part.keys[names[i]])
		}
		err := file.Read(ctx, file.Columns[i], cells)
		if why, ok := errors.AsType[*parquet.UnreadableError](err); ok {
			cells.Unreadable(why)
			return p.fill(cells, unreadableCell)
		}
		return err
	})
}

func (p *parquetTable) start(names []string, first *parquet.File) {
	p.names = names
	p.builder = table.NewBuilder(names, p.options)
	if first.HasRowNames && p.options.Known == nil {
		p.options.Inform("the index that pandas stored is left out, since it has no name")
	}
}

// match returns for each of the table's columns its index among a file's names.
func (p *parquetTable) match(names []string) (order []int, err error) {
	unmatched := map[string][]int{} // a name may occur twice
	for i, name := range names {
		unmatched[name] = append(unmatched[name], i)
	}
	const wayOut = "give one file, or a folder whose files have the same columns"
	for _, name := range p.names {
		if len(unmatched[name]) == 0 {
			return nil, fmt.Errorf("it lacks the column %.60q, which the folder's first file has; %s", name, wayOut)
		}
		order = append(order, unmatched[name][0])
		unmatched[name] = unmatched[name][1:]
	}
	extra := slices.IndexFunc(names, func(name string) bool { return len(unmatched[name]) > 0 })
	if extra >= 0 {
		return nil, fmt.Errorf("it has a column %.60q, which the folder's first file lacks; %s", names[extra], wayOut)
	}
	return order, nil
}

// fill gives a column that cell in the rows that it lacks.
func (p *parquetTable) fill(cells *table.ColumnBuilder, cell string) error {
	for cells.Len() < p.rows && cells.Err() == nil {
		cells.Text(cell)
	}
	return cells.Err()
}
