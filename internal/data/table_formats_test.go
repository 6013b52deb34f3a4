package data

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/xuri/excelize/v2"

	"github.com/trainhost/trainhost/internal/job"
)

// sale is a row of the table that these tests write in each format.
type sale struct {
	Price  *float64  `parquet:"price,optional"`
	Weight float32   `parquet:"weight"`
	Count  int64     `parquet:"count"`
	Shop   *string   `parquet:"shop,optional,dict"`
	Paid   bool      `parquet:"paid"`
	At     time.Time `parquet:"at,timestamp(millisecond:local)"`
	Kind   string    `parquet:"kind"`
}

var saleNames = []any{"price", "weight", "count", "shop", "paid", "at", "kind"}

func sales() (rows []sale) {
	for i := range 90 {
		row := sale{
			Weight: float32(i) / 7, Count: int64(i * i % 31), Paid: i%3 == 0, Kind: []string{"new", "used"}[i%2],
			At: time.Date(2021, 3, 4, 0, 0, 0, 0, time.UTC).Add(time.Duration(i*i) * 83 * time.Minute),
		}
		if i%7 != 0 { // so the first line of JSON lacks both
			row.Price = new(float64(1001+10*i) / 1000)
			row.Shop = new([]string{"Köln", `a, "b"`, "007"}[i%3])
		}
		rows = append(rows, row)
	}
	return rows
}

func (s sale) values() []any {
	values := []any{nil, s.Weight, s.Count, nil, s.Paid, s.At, s.Kind}
	if s.Price != nil {
		values[0], values[3] = *s.Price, *s.Shop
	}
	return values
}

func salesAsCSV() string {
	text := "price,weight,count,shop,paid,at,kind\n"
	for _, s := range sales() {
		price, shop := "", ""
		if s.Price != nil {
			price, shop = fmt.Sprint(*s.Price), `"`+strings.ReplaceAll(*s.Shop, `"`, `""`)+`"`
		}
		paid := map[bool]string{true: "True", false: "False"}[s.Paid]
		text += fmt.Sprintf("%s,%v,%d,%s,%s,%s,%s\n", price, s.Weight, s.Count, shop, paid, s.At.Format(time.DateTime), s.Kind)
	}
	return text
}

// salesAsJSON leaves out the keys of nulls.
func salesAsJSON(spellTime func(at time.Time) string) (text string) {
	for _, s := range sales() {
		var fields []string
		for i, value := range s.values() {
			switch value := value.(type) {
			case nil:
			case string:
				fields = append(fields, fmt.Sprintf("%q: %q", saleNames[i], value))
			case time.Time:
				fields = append(fields, fmt.Sprintf("%q: %s", saleNames[i], spellTime(value)))
			default:
				fields = append(fields, fmt.Sprintf("%q: %v", saleNames[i], value))
			}
		}
		text += "{" + strings.Join(fields, ", ") + "}\n"
	}
	return text
}

func quotedTime(at time.Time) string { return at.Format(`"` + time.DateTime + `"`) }

func asParquet[T any](t *testing.T, rows []T) []byte {
	var file bytes.Buffer
	if err := parquet.Write(&file, rows, parquet.MaxRowsPerRowGroup(40), parquet.Compression(&parquet.Snappy)); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

// tab is a sheet of a workbook, whose rows start at B2. A text that starts with = is a formula without a result.
type tab struct {
	name     string
	isHidden bool
	rows     [][]any
}

func asWorkbook(t *testing.T, tabs ...tab) string {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	book := excelize.NewFile() // its Sheet1 stays empty
	for _, sheet := range tabs {
		_, err := book.NewSheet(sheet.name)
		check(err)
		check(book.SetSheetVisible(sheet.name, !sheet.isHidden))
		for row, values := range sheet.rows {
			for column, value := range values {
				cell, _ := excelize.CoordinatesToCellName(column+2, row+2)
				text, _ := value.(string)
				if formula, ok := strings.CutPrefix(text, "="); ok {
					check(book.SetCellFormula(sheet.name, cell, formula))
				} else {
					check(book.SetCellValue(sheet.name, cell, value))
				}
			}
		}
	}
	file, err := book.WriteToBuffer()
	check(err)
	return file.String()
}

func salesInEachFormat(t *testing.T) map[string]job.Data {
	sheet := tab{name: "sales", rows: [][]any{{"Sales of the year"}, {}, saleNames}}
	for _, s := range sales() {
		sheet.rows = append(sheet.rows, s.values())
	}
	sheet.rows = append(sheet.rows, []any{"Total", "=SUM(C5:C94)", "=SUM(D5:D94)"})
	lines := salesAsJSON(quotedTime)
	configs := map[string]job.Data{"parts": {Scale: 1, Train: directory(t, map[string][]byte{
		"part.2.parquet": asParquet(t, sales()[:50]), "part.10.parquet": asParquet(t, sales()[50:]), "_SUCCESS": nil, "README.md": nil,
	})}}
	for name, content := range map[string]string{
		"a.csv": salesAsCSV(), "a.parquet": string(asParquet(t, sales())), "a.parquet.gzip": string(asParquet(t, sales())),
		"a.jsonl": lines, "a.ndjson.gz": string(gzipped([]byte("\ufeff" + strings.ReplaceAll(lines, "\n", "\r\n\r\n")))),
		"a.XLSX": asWorkbook(t, sheet),
	} {
		configs[name] = written(t, name, content)
	}
	return configs
}

func TestEachFormatIsTheSameTable(t *testing.T) {
	configs := salesInEachFormat(t)
	load := func(config job.Data) *Set {
		config.ValidationSplit = 0.3
		config.Standardize = &job.Standardize{Axis: -1}
		return loadSet(t, config, classes)
	}
	want := load(configs["a.csv"])
	wantEncoding, _ := want.Encoding.JSON()
	wantInputs := openWith(t, want.Encoding, configs["a.csv"].Train, "x")
	for name, config := range configs {
		got := load(config)
		if encoding, _ := got.Encoding.JSON(); !reflect.DeepEqual(encoding, wantEncoding) {
			t.Errorf("%s: got the encoding %s, want %s", name, encoding, wantEncoding)
		}
		if !reflect.DeepEqual(whole(got.Train), whole(want.Train)) || !reflect.DeepEqual(whole(got.Test), whole(want.Test)) {
			t.Errorf("%s: the splits have other rows", name)
		}
		if !reflect.DeepEqual(openWith(t, want.Encoding, config.Train, "x"), wantInputs) {
			t.Errorf("%s: a model of the CSV file gets other inputs", name)
		}
	}

	unixTimes := written(t, "a.jsonl", salesAsJSON(func(at time.Time) string { return fmt.Sprint(at.UnixMilli()) }))
	if !reflect.DeepEqual(openWith(t, want.Encoding, unixTimes.Train, "x"), wantInputs) {
		t.Error("milliseconds are other dates")
	}
	_, notices := loadTelling(t, unixTimes, classes)
	expectWords(t, notices, `column "at" is read as numbers`)
	seconds := written(t, "a.jsonl", salesAsJSON(func(at time.Time) string { return fmt.Sprint(at.Unix()) }))
	expectRefusal(t, want.Encoding, seconds.Train, "is not a date")
}

func TestADialectDoesNotChangeStoredNumbers(t *testing.T) {
	configs := salesInEachFormat(t)
	want := whole(loadSet(t, configs["a.csv"], classes).Train)
	delete(configs, "a.csv")
	for name, config := range configs {
		config.Table = job.Table{Separator: ";", Decimal: ","}
		set, notices := loadTelling(t, config, classes)
		expectWords(t, notices, "data.separator: this does not apply")
		if !reflect.DeepEqual(whole(set.Train), want) {
			t.Errorf("%s: got other rows", name)
		}
	}
}

func TestOnlyStringsCanHaveADecimalComma(t *testing.T) {
	type row struct {
		Size  string `parquet:"size"`
		Label int64  `parquet:"label"`
	}
	inJSONAndExcel := func(first, second any) []job.Data {
		text := fmt.Sprintf("{\"size\": %#v, \"label\": 0}\n{\"size\": %#v, \"label\": 1}\n", first, second)
		sheet := tab{name: "sizes", rows: [][]any{{"size", "label"}, {first, 0}, {second, 1}}}
		return []job.Data{written(t, "a.jsonl", text), written(t, "a.xlsx", asWorkbook(t, sheet))}
	}
	for _, config := range inJSONAndExcel(1.234, "2,5") {
		expectError(t, config, classes, "another decimal mark")
	}

	want := whole(loadSet(t, written(t, "a.csv", "size,label\n1500,0\n12000,1\n"), classes).Train)
	inParquet := written(t, "a.parquet", string(asParquet(t, []row{{"1.500", 0}, {"12.000", 1}})))
	for _, config := range append(inJSONAndExcel("1.500", "12.000"), inParquet) {
		config.Table.Decimal = ","
		if !reflect.DeepEqual(whole(loadSet(t, config, classes).Train), want) {
			t.Errorf("%v: data.decimal does not hold for its strings", config.Train)
		}
	}
}

func TestAColumnThatCannotBeReadIsAnErrorOnlyIfItIsUsed(t *testing.T) {
	type row struct {
		Size  int32    `parquet:"size"`
		Tags  []string `parquet:"tags,list"`
		Label string   `parquet:"label"`
	}
	plain := loadSet(t, written(t, "a.csv", "size,label\n1,a\n2,b\n"), classes)
	for name, content := range map[string]string{
		"a.parquet": string(asParquet(t, []row{{1, nil, "a"}, {2, []string{"x"}, "b"}})),
		"a.jsonl":   `{"size": 1, "tags": "x", "label": "a"}` + "\n" + `{"size": 2, "tags": ["x"], "label": "b"}`,
		"a.xlsx":    asWorkbook(t, tab{name: "a", rows: [][]any{{"size", "tags", "label"}, {1, 5, "a"}, {2, "=B4*2", "b"}}}),
	} {
		config := written(t, name, content)
		_, err := Load(t.Context(), config, Options{Needs: classes})
		expectWords(t, err, `column "tags"`, "data.drop_columns")
		expectError(t, config, []Need{input("tags"), classTarget("label")}, `column "tags"`)
		loadSet(t, config, []Need{input("size"), classTarget("label")})
		expect(t, openWith(t, plain.Encoding, config.Train, "x").x(), "float32[2, 1]", 1, 2)
		config.Table.DropColumns = []string{"tags"}
		expect(t, whole(loadSet(t, config, classes).Train).x(), "float32[2, 1]", 1, 2)
	}
}

func TestJSONLinesWhoseKeysDiffer(t *testing.T) {
	shuffled := written(t, "a.jsonl", `{"a":1,"b":2,"c":"x"}`+"\n"+`{"c":"y","b":4,"a":3}`+"\n{}\n"+`{"b":NaN,"c":"x","a":null}`)
	shuffled.Table.Missing = "drop"
	expect(t, whole(loadSet(t, shuffled, classes).Train).x(), "float32[2, 2]", 1, 2, 3, 4)

	objects := []string{`{"a":1,"d":0}`, `{"a":2,"c":5,"d":1}`, `{"b":1,"d":0}`, `{"b":2,"c":6,"d":1}`, `{"a":3,"b":3}`}
	sparse := written(t, "a.jsonl", strings.Join(objects, "\n"))
	if got := fieldNames(loadSet(t, sparse, classes).Encoding.Column("x")); !slices.Equal(got, []string{"a", "b", "c"}) {
		t.Errorf("got the inputs %v", got)
	}
	for content, want := range map[string]string{
		`{"a":1,"b":2}` + "\n\n" + `{"a":1,"b":2,"a":3}`:                         `line 3 has the key "a" twice`,
		`{"a":1,"b":0}` + "\n" + `{"a":2,"b":1}` + "\n\n" + `{"a":"many","b":1}`: `line 4 (row 3 of the data), column "a"`,
		`{"a":{"0":1,"1":2},"b":{"0":3,"1":4}}`:                                  "lines=True",
		`[{"a":1,"b":2}]`:                                                        "JSON array",
		"\n":                                                                     "no rows",
		"<html>":                                                                 "web page",
		lines(20_000, func(i int) string { return fmt.Sprintf(`{"k%d":1}`, i) }): "give every line the same keys",
	} {
		expectError(t, written(t, "a.json", content), classes, want)
	}
}

func TestTheSheetIsNeverGuessedAmongTables(t *testing.T) {
	table := func(name string, size int) tab {
		return tab{name: name, rows: [][]any{{"size", "label"}, {size, "a"}, {size + 1, "b"}}}
	}
	hidden := table("old", 50)
	hidden.isHidden = true
	notes := tab{name: "notes", rows: [][]any{{"About"}, {"Sizes are in cm."}}}

	set, notices := loadTelling(t, written(t, "a.xlsx", asWorkbook(t, notes, hidden, table("data", 10))), classes)
	expect(t, whole(set.Train).x(), "float32[2, 1]", 10, 11)
	expectWords(t, notices, `the sheet "data"`, "data.sheet")

	config := written(t, "a.xlsx", asWorkbook(t, table("2021", 10), table("Later", 30), hidden))
	expectError(t, config, classes, `several sheets with data, "2021", "Later"; choose one with data.sheet`)
	for sheet, size := range map[string]float64{"2021": 10, "later": 30, "3": 30, "old": 50} {
		config.Table.Sheet = sheet
		expect(t, whole(loadSet(t, config, classes).Train).x(), "float32[2, 1]", size, size+1)
	}
	config.Table.Sheet = "Lator"
	expectError(t, config, classes, `"Later"`)

	// New rows come from the sheet that the run names, if their workbook has it.
	config.Table.Sheet = "Later"
	for size, source := range map[float64]job.Source{30: config.Train, 70: written(t, "b.xlsx", asWorkbook(t, table("new", 70))).Train} {
		split, err := set.Encoding.OpenInputs(t.Context(), source, onlyX, config, Options{})
		if err != nil {
			t.Fatal(err)
		}
		expect(t, whole(split).x(), "float32[2, 1]", size, size+1)
	}
	expectError(t, written(t, "a.xlsx", asWorkbook(t)), classes, "no rows")
	expectError(t, written(t, "a.xlsx", asWorkbook(t, hidden)), classes, `hidden one with data.sheet: "old"`)
	expectError(t, written(t, "~$a.xlsx", "\x05Alice"), classes, "the workbook itself, a.xlsx")
	expectError(t, written(t, "a.xls", "\xd0\xcf\x11\xe0\xa1\xb1"), classes, "save it as .xlsx")
	loadSet(t, written(t, "text.xls", "a\tb\n1\t0\n2\t1\n"), classes)
}

func TestFoldersOfParquetFiles(t *testing.T) {
	type sized struct{ Size, Count int32 }
	type swapped struct{ Count, Size int32 }
	type other struct{ Size, Weight int32 }
	first := asParquet(t, []sized{{1, 2}})
	folder := func(contents map[string][]byte) job.Data { return job.Data{Train: directory(t, contents), Scale: 1} }

	set := loadSet(t, folder(map[string][]byte{
		"kind=a%2Fb/0.parquet": first, "kind=c/0.parquet": asParquet(t, []swapped{{4, 3}}), "kind=c/.0.parquet.crc": nil,
		"kind=__HIVE_DEFAULT_PARTITION__/0.parquet": first,
	}), classes)
	expect(t, whole(set.Train).x(), "float32[2, 2]", 1, 2, 3, 4)
	if got := set.Encoding.Column("y").Classes; !slices.Equal(got, []string{"a/b", "c"}) {
		t.Errorf("got the classes %q", got)
	}
	for want, contents := range map[string]map[string][]byte{
		`1.parquet: it lacks the column "Count"`: {"0.parquet": first, "1.parquet": asParquet(t, []other{{1, 2}})},
		`it has a column "kind"`:                 {"a.parquet": first, "kind=a/1.parquet": first},
		"1.parquet: the file is cut short":       {"0.parquet": first, "1.parquet": first[:40]},
		"several splits":                         {"train-00000.parquet": first, "test-00000.parquet": first},
		"Delta Lake":                             {"0.parquet": first, "_delta_log/0.json": nil},
	} {
		expectError(t, folder(contents), classes, want)
	}
	images := loadSet(t, folder(map[string][]byte{"a/1.png": whiteDot, "b/1.png": whiteDot, "index.parquet": first}), classes)
	if images.Encoding.Table != nil {
		t.Error("a folder of images was read as a table")
	}
}

func TestTablesOfEachFormatKeepToTheMemoryLimit(t *testing.T) {
	const limit, rows = 1 << 20, 40_000
	type row struct{ A, B int32 }
	sheet := tab{name: "a", rows: slices.Repeat([][]any{{1, 2}}, rows/4)}
	for name, content := range map[string]string{
		"a.parquet":  string(asParquet(t, make([]row, rows))),
		"a.jsonl.gz": string(gzipped([]byte(strings.Repeat(`{"a":1,"b":2}`+"\n", rows)))),
		"a.xlsx":     asWorkbook(t, sheet),
	} {
		config := written(t, name, content)
		_, err := Load(t.Context(), config, Options{Needs: classes, MostBytes: limit})
		expectWords(t, err, name, "--max-memory")
	}
}
