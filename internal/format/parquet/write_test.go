package parquet_test

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"

	library "github.com/parquet-go/parquet-go"

	"github.com/trainhost/trainhost/internal/format/parquet"
)

type writtenRow struct {
	Name  *string  `parquet:"name"`
	Share *float32 `parquet:"share"`
	Price *float64 `parquet:"price"`
	Count *int64   `parquet:"count"`
	Sold  *bool    `parquet:"sold"`
}

var writtenFields = []parquet.Field{
	{Name: "name", Type: parquet.String}, {Name: "share", Type: parquet.Float32}, {Name: "price", Type: parquet.Float64},
	{Name: "count", Type: parquet.Int64}, {Name: "sold", Type: parquet.Bool},
}

func TestTheLibraryReadsWhatIsWritten(t *testing.T) {
	for rows, wantGroups := range map[int]int{0: 0, 1: 1, 21: 1, 3000: 2} {
		var file bytes.Buffer
		w := parquet.NewWriter(&file, writtenFields)
		want := []writtenRow{}
		for i := range rows {
			var row writtenRow
			if i%7 == 3 {
				for range writtenFields {
					w.Null()
				}
			} else {
				row = writtenRow{new(strings.Repeat("é", i+i/3)), new(float32(i) / 3), new(float64(i) / 7), new(int64(-i) << 40), new(i%3 == 1)}
				w.String(*row.Name)
				w.Float32(*row.Share)
				w.Float64(*row.Price)
				w.Int64(*row.Count)
				w.Bool(*row.Sold)
			}
			want = append(want, row)
			if err := w.EndRow(); err != nil {
				t.Fatal(err)
			}
		}
		if err := w.Close(); err != nil {
			t.Fatal(err)
		}
		content := bytes.NewReader(file.Bytes())
		got, err := library.Read[writtenRow](content, content.Size())
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%d rows: got %d others, %v", rows, len(got), err)
		}
		opened, _ := library.OpenFile(content, content.Size())
		if len(opened.RowGroups()) != wantGroups {
			t.Errorf("%d rows: got %d row groups, want %d", rows, len(opened.RowGroups()), wantGroups)
		}
	}
}

func TestAFailedWriteIsReported(t *testing.T) {
	reader, closed := io.Pipe()
	reader.Close()
	if err := parquet.NewWriter(closed, writtenFields).Close(); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}
