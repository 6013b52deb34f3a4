package source

import (
	"context"
	"errors"
	"fmt"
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
	rows    int64
}

// openParquetParts reads the file at path, or those of the folder there.
func openParquetParts(ctx context.Context, path string, parts []parquetPart, r Request) (Contents, error) {
	r.informOfUnusedKeys(path, "Parquet", "separator", "header", "encoding", "sheet")
	options, limit := r.shareLimit(path)
	joined := &parquetTable{options: options, limit: limit}
	for _, part := range parts {
		if err := joined.add(ctx, part); err != nil {
			return Contents{}, fmt.Errorf("%s: %w", part.path, files.Cause(err))
		}
	}
	limit.reader = 0
	t, err := joined.builder.Table()
	return limit.finish(path, t, err)
}

func (p *parquetTable) add(ctx context.Context, part parquetPart) error {
	info, err := files.StatRegular(part.path)
	if err != nil {
		return err
	}
	content, err := os.Open(part.path)
	if err != nil {
		return err
	}
	defer content.Close()
	file, err := parquet.Open(content, info.Size(), p.limit.admitReader)
	if err != nil {
		return err
	}
	names := part.columnNames(file)
	least := table.LeastBytes(file.Rows, int64(len(names)))
	if err := p.limit.admit(p.limit.table + p.limit.reader + least); err != nil {
		return fmt.Errorf("with the %d rows that its footer claims, %w", file.Rows, err)
	}
	if p.builder == nil {
		p.start(names, file)
	}
	places, err := p.match(names)
	if err != nil {
		return err
	}
	p.rows += file.Rows
	for i, c := range file.Columns {
		err := file.Read(ctx, c, p.builder, places[i])
		if why, isUnreadable := errors.AsType[*parquet.UnreadableError](err); isUnreadable {
			p.builder.Unreadable(places[i], why)
			p.fill(places[i], unreadableCell)
		} else if err != nil {
			return err
		}
	}
	for i := len(file.Columns); i < len(names); i++ {
		p.fill(places[i], part.keys[names[i]])
	}
	return p.builder.Err()
}

func (p *parquetTable) start(names []string, first *parquet.File) {
	p.names = names
	p.builder = table.NewBuilder(names, p.options)
	if first.HasRowNames && p.options.Known == nil {
		p.options.Inform("the index that pandas stored is left out, since it has no name")
	}
}

// match returns for each of a file's columns its place in the table.
func (p *parquetTable) match(names []string) (places []int, err error) {
	free := map[string][]int{} // a name may occur twice
	for place, name := range p.names {
		free[name] = append(free[name], place)
	}
	const wayOut = "give one file, or a folder whose files have the same columns"
	for _, name := range names {
		if len(free[name]) == 0 {
			return nil, fmt.Errorf("it has a column %.60q, which the folder's first file lacks; %s", name, wayOut)
		}
		places = append(places, free[name][0])
		free[name] = free[name][1:]
	}
	lacking := slices.IndexFunc(p.names, func(name string) bool { return len(free[name]) > 0 })
	if lacking >= 0 {
		return nil, fmt.Errorf("it lacks the column %.60q, which the folder's first file has; %s", p.names[lacking], wayOut)
	}
	return places, nil
}

// fill gives a column that cell in the rows that it lacks.
func (p *parquetTable) fill(column int, cell string) {
	for int64(p.builder.Len(column)) < p.rows && p.builder.Err() == nil {
		p.builder.Text(column, cell)
	}
}
