package parquet

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	library "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
)

// readNested also checks that each row is JSON.
func readNested(t testing.TB, file *File, c *Column) (rows []string, err error) {
	err = file.ReadNested(t.Context(), c, func(row []byte) error {
		if !json.Valid(row) {
			t.Fatalf("column %q has the row %q", c.Name, row)
		}
		rows = append(rows, string(row))
		return nil
	})
	return rows, err
}

func readFirstNested(t *testing.T, content []byte) ([]string, error) {
	file, err := Open(bytes.NewReader(content), int64(len(content)), admitLittle)
	if err != nil {
		t.Fatal(err)
	}
	return readNested(t, file, file.Columns[0])
}

type call struct {
	Name  string  `json:"name"            parquet:"name,dict"`
	Sizes []int64 `json:"sizes,omitempty" parquet:"sizes"`
}

type turn struct {
	Content *string `json:"content,omitempty" parquet:"content,optional"`
	Score   float64 `json:"score"             parquet:"score"`
	IsLast  bool    `json:"last"              parquet:"last"`
	Calls   []call  `json:"calls"             parquet:"calls,list"`
}

type chat struct {
	Turns []turn `parquet:"turns,list"`
}

func randomChats(count int) (chats []chat) {
	random := rand.New(rand.NewPCG(1, 2))
	for range count {
		turns := make([]turn, random.IntN(4))
		for i := range turns {
			turns[i] = turn{Score: random.Float64(), IsLast: i == len(turns)-1, Calls: make([]call, random.IntN(3))}
			if random.IntN(3) > 0 {
				turns[i].Content = new(fmt.Sprintf(" é\"\n%d", random.IntN(100)))
			}
			for j := range turns[i].Calls {
				turns[i].Calls[j] = call{Name: fmt.Sprint(j), Sizes: [][]int64{nil, {-1}, {2, 3}}[random.IntN(3)]}
			}
		}
		chats = append(chats, chat{turns})
	}
	return chats
}

func TestNestedColumnsAreReadAsJSON(t *testing.T) {
	chats := randomChats(200)
	for _, version := range []int{1, 2} {
		rows, err := readFirstNested(t, writeStructs(t, chats, library.DataPageVersion(version), library.PageBufferSize(200),
			library.MaxRowsPerRowGroup(150), library.Compression(&library.Snappy)))
		if err != nil || len(rows) != len(chats) {
			t.Fatalf("got %d rows and %v", len(rows), err)
		}
		for i, row := range rows {
			var got []turn
			if err := json.Unmarshal([]byte(row), &got); err != nil || !reflect.DeepEqual(got, chats[i].Turns) {
				t.Fatalf("with pages of version %d, row %d is %s, want %+v", version, i, row, chats[i].Turns)
			}
		}
	}
}

func TestADamagedNestedColumnIsRefused(t *testing.T) {
	file := writeStructs(t, randomChats(20), library.DataPageVersion(1))
	for name, change := range map[string]func(meta *format.FileMetaData){
		"more rows":    func(meta *format.FileMetaData) { meta.NumRows, meta.RowGroups[0].NumRows = 21, 21 },
		"fewer values": func(meta *format.FileMetaData) { meta.RowGroups[0].Columns[1].MetaData.NumValues = 3 },
		"more values":  func(meta *format.FileMetaData) { meta.RowGroups[0].Columns[1].MetaData.NumValues = 1 << 40 },
	} {
		_, err := readFirstNested(t, withFooter(t, file, change))
		if _, isDamaged := errors.AsType[*damagedError](err); !isDamaged {
			t.Errorf("%s: got %v", name, err)
		}
	}
	type lists struct {
		Lists [][]string `parquet:"lists,list"`
	}
	file = unchecked(t, writeStructs(t, slices.Repeat([]lists{{[][]string{{"a", "b"}, {}, {"c"}}}, {}}, 10), library.DataPageVersion(1)))
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		changed := slices.Clone(file)
		changed[random.IntN(len(file))] = byte(random.Uint32())
		_, _ = readAll(t, changed) // which fails the test on a row that is no JSON
	}
}
