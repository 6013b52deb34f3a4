package xlsx

import (
	"archive/zip"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"maps"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/flate"
)

// TestMain limits the fuzzer's tries at shrinking an input, which has hardly a byte to spare.
func TestMain(m *testing.M) {
	if err := flag.Set("test.fuzzminimizetime", "20x"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

const (
	namespace = `xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"`
	relation  = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
	sheetPart = "xl/worksheets/sheet1.xml"
	testLimit = 32 << 20
)

type parts = map[string]string

// workbookWith returns the part that lists the one sheet, with settings before and after that list.
func workbookWith(before, after string) parts {
	sheets := `<sheets><sheet name="data" sheetId="1" r:id="rId1"/></sheets>`
	return parts{workbookPart: `<workbook ` + namespace + ` xmlns:r="` + relation + `">` + before + sheets + after + `</workbook>`}
}

// styleFormats has the number format of each style of a test's workbook.
var styleFormats = []string{
	"0", "14", "22", "21", "10", `yyyy\-mm`, `[$-409]h:mm AM/PM`, `[h]:mm`, `0.00 &quot;days&quot;;[Red]\d0`, "General", "mmm",
}

func usualParts() parts {
	var custom, styles strings.Builder
	for i, format := range styleFormats {
		if strings.Trim(format, "0123456789") != "" {
			fmt.Fprintf(&custom, `<numFmt numFmtId="%d" formatCode="%s"/>`, 164+i, format)
			format = fmt.Sprint(164 + i)
		}
		fmt.Fprintf(&styles, `<xf numFmtId="%s"/>`, format)
	}
	usual := workbookWith("", "")
	usual[relationsPart] = `<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">` +
		`<Relationship Id="rId1" Type="` + relation + `/worksheet" Target="worksheets/sheet1.xml"/></Relationships>`
	usual[stylesPart] = `<styleSheet ` + namespace + `><numFmts>` + custom.String() + `</numFmts><cellXfs>` + styles.String() +
		`</cellXfs></styleSheet>`
	usual[stringsPart] = sharedTexts(`<si><t>007</t></si><si><r><t>a_x000D_</t></r><r><t>b</t></r><rPh><t>c</t></rPh></si>`)
	return usual
}

func sharedTexts(items string) string { return `<sst ` + namespace + `>` + items + `</sst>` }

func sheetOf(rows, after string) parts {
	const start = `<worksheet ` + namespace + `><dimension ref="A1:XFD1048576"/>`
	return parts{sheetPart: start + `<sheetData>` + rows + `</sheetData>` + after + `</worksheet>`}
}

// pack returns a workbook of the usual parts and those others. It is compressed only where it must be to be small.
func pack(t testing.TB, others ...parts) []byte {
	all := usualParts()
	for _, other := range others {
		maps.Copy(all, other)
	}
	var file bytes.Buffer
	w := zip.NewWriter(&file)
	w.RegisterCompressor(zip.Deflate, func(out io.Writer) (io.WriteCloser, error) { return flate.NewWriter(out, 1) })
	for _, name := range slices.Sorted(maps.Keys(all)) {
		header := &zip.FileHeader{Name: name}
		if len(all[name]) > smallPart {
			header.Method = zip.Deflate
		}
		member, err := w.CreateHeader(header)
		if err != nil {
			t.Fatal(err)
		}
		_, _ = io.WriteString(member, all[name])
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

var errLimit = errors.New("over the limit")

// readAll returns the first sheet's rows, each with its number.
func readAll(t testing.TB, file []byte) (lines []string, err error) {
	book, err := Open(bytes.NewReader(file), int64(len(file)), func(bytes int64) error {
		if bytes > testLimit {
			return errLimit
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	rows, err := book.Rows(t.Context(), book.Sheets[0])
	for err == nil {
		var row int
		var cells []string
		if row, cells, err = rows.Next(t.Context()); err == nil {
			lines = append(lines, fmt.Sprintf("%d: %s", row, strings.Join(cells, "|")))
		}
	}
	if errors.Is(err, io.EOF) {
		return lines, nil
	}
	return nil, err
}

func expectRows(t *testing.T, file []byte, want ...string) {
	t.Helper()
	got, err := readAll(t, file)
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestCellsAreTheirStoredValues(t *testing.T) {
	for cell, want := range map[string]string{
		`<c><v>0.10000000000000001</v></c>`:                "0.1",
		`<c><v>0.30000000000000004</v></c>`:                "0.30000000000000004",
		`<c><v>12345678901234567890</v></c>`:               "12345678901234567890",
		`<c><v>1.5E-7</v></c>`:                             "1.5e-07",
		`<c s="4"><v>0.12345</v></c>`:                      "0.12345",
		`<c t="b"><v>1</v></c>`:                            "True",
		`<c t="b"><v>0</v></c>`:                            "False",
		`<c t="e"><f>1/0</f><v>#DIV/0!</v></c>`:            "#DIV/0!",
		`<c t="s" s="1"><v>0</v></c>`:                      "007",
		`<c t="s"><v>1</v></c>`:                            "a\rb",
		`<c t="inlineStr"><is><t>1.50</t></is></c>`:        "1.50",
		`<c t="d"><v>2021-03-04T10:11:12</v></c>`:          "2021-03-04T10:11:12",
		`<c><f>1+1</f><v>2</v></c>`:                        "2",
		`<c><f>1-1</f><v>0</v></c>`:                        "0",
		`<c t="str"><f>""</f><v></v></c>`:                  "",
		`<c><f>1+1</f><v></v></c>`:                         Uncalculated,
		`<c t="str"><f>1+1</f></c>`:                        Uncalculated,
		`<c s="1"><v>44259</v></c>`:                        "2021-03-04",
		`<c s="1"><v>44259.5</v></c>`:                      "2021-03-04 12:00:00",
		`<c s="2"><v>44259.424450231484</v></c>`:           "2021-03-04 10:11:12.5",
		`<c s="2"><v>44258.999999999993</v></c>`:           "2021-03-04",
		`<c s="5"><v>1</v></c>`:                            "1900-01-01",
		`<c s="10"><v>61</v></c>`:                          "1900-03-01",
		`<c s="1"><v>-1.25</v></c>`:                        "1899-12-28 18:00:00",
		`<c s="1"><v>1E+300</v></c>`:                       "1e+300",
		`<c s="3"><v>0.75</v></c>`:                         "18:00:00",
		`<c s="6"><v>0</v></c>`:                            "00:00:00",
		`<c s="7"><v>1.5</v></c>`:                          "1.5",
		`<c s="8"><v>3</v></c><c s="9"><v>4</v></c>`:       "3|4",
		`<c s="99"><v>3</v></c><c/><c r="D1"><v>4</v></c>`: "3|||4",
	} {
		expectRows(t, pack(t, sheetOf("<row>"+cell+"</row>", "")), "1: "+want)
	}
}

func TestDatesAreSpelledAlikeInAColumn(t *testing.T) {
	sheet := sheetOf(`<row><c s="2"><v>2</v></c><c s="2"><v>2</v></c></row><row><c s="2"><v>42797.5</v></c></row>`, "")
	from1904 := workbookWith(`<workbookPr date1904="1"/>`, "")
	expectRows(t, pack(t, sheet, from1904), "1: 1904-01-03 00:00:00|1904-01-03", "2: 2021-03-04 12:00:00")
}

func TestZerosThatAwaitExcelAreNoResults(t *testing.T) {
	recalculates := workbookWith("", `<calcPr fullCalcOnLoad="1"/>`)
	const zero, two = `<c><f>1-1</f><v>0</v></c>`, `<c><f>1+1</f><v>2</v></c>`
	expectRows(t, pack(t, recalculates, sheetOf(`<row>`+zero+`<c><v>0</v></c></row>`, "")), "1: "+Uncalculated+"|0")
	expectRows(t, pack(t, recalculates, sheetOf(`<row>`+zero+two+`</row>`, "")), "1: 0|2")
}

func TestRowsKeepTheirPlacesAndMergedCellsTheirValue(t *testing.T) {
	rows := `<row r="2"><c r="B2"><v>1</v></c></row><row r="3"><c s="1"/></row>` +
		`<row r="5"><c><v>2</v></c><c><v>3</v></c></row><row><c><v>4</v></c></row><row><c><v>5</v></c></row>` +
		`<row r="1048576"><c r="C1048576"><v>6</v></c></row>`
	merges := `<mergeCells><mergeCell ref="B5:B6"/><mergeCell ref="B2:D2"/><mergeCell ref="A1:XFD1048576"/></mergeCells>`
	expectRows(t, pack(t, sheetOf(rows, merges)), "2: |1", "5: 2|3", "6: 4|3", "7: 5", "1048576: ||6")
}

func TestBadWorkbooksAreRefused(t *testing.T) {
	const row = `<row><c><v>1</v></c></row>`
	good := pack(t, sheetOf(row, ""))
	manyTags := strings.Repeat("<a/>", 20_000)
	escapes := `<si><t>` + strings.Repeat("_x0041_", 30_000) + `</t></si>`
	for want, file := range map[string][]byte{
		"empty":                     nil,
		"cut short":                 good[:len(good)-30],
		"web page":                  []byte("<!DOCTYPE html>"),
		"not an Excel workbook":     []byte("a,b\n1,2\n"),
		"a password, or the old":    []byte(oldMagic + "\xa1\xb1\x1a\xe1"),
		"no Excel workbook":         bytes.ReplaceAll(good, []byte(workbookPart), []byte("ab/document.xml")),
		"not supported":             bytes.ReplaceAll(good, []byte(workbookPart), []byte("xl/workbook.bin")),
		"checksum":                  bytes.Replace(good, []byte("<v>1"), []byte("<v>2"), 1),
		"it lacks xl/worksheets":    pack(t),
		"unexpected EOF":            pack(t, parts{sheetPart: `<worksheet><sheetData>` + row}),
		"is no sheet":               pack(t, parts{sheetPart: `<worksheet/>`}),
		"the row after row 1":       pack(t, sheetOf(row+`<row r="1"/>`, "")),
		"the row after row 0":       pack(t, sheetOf(`<row r="2000000000"/>`, "")),
		"past Excel's last column":  pack(t, sheetOf(`<row>`+strings.Repeat("<c/>", 20_000)+`</row>`, "")),
		"a cell of row 1":           pack(t, sheetOf(`<row><c r="ZZZZZZ1"/></row>`, "")),
		"far to the right":          pack(t, sheetOf(strings.Repeat(`<row><c r="XFD1"><v>1</v></c></row>`, 1000), "")),
		"out of its place":          pack(t, sheetOf(`<row><row/></row>`, "")),
		"nests too deeply":          pack(t, sheetOf(strings.Repeat("<a>", 1000), "")),
		"A1 refers to a text":       pack(t, sheetOf(`<row><c t="s"><v>2</v></c></row>`, "")),
		"a text is longer than 1":   pack(t, sheetOf(strings.Repeat(" ", 2<<20), "")),
		"over 200 times its size":   pack(t, sheetOf(strings.Repeat(row, 1<<20), "")),
		errLimit.Error():            pack(t, sheetOf(row, ""), parts{stringsPart: sharedTexts(strings.Repeat("<si/>", 1<<19))}),
		"a thousand times its size": pack(t, sheetOf(`<row><c t="s"><v>0</v></c></row>`, ""), parts{stringsPart: sharedTexts(escapes)}),
		"too many sheets and names": pack(t, workbookWith(manyTags, ""), parts{relationsPart: manyTags}),
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := readAll(t, file)
		runtime.ReadMemStats(&after)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > testLimit {
			t.Errorf("%s: allocated %d bytes", want, allocated)
		}
	}
}

func FuzzParts(f *testing.F) {
	sheet := sheetOf(`<row r="2"><c r="B2" s="1"><v>1.5</v></c><c t="s"><v>1</v></c></row><row><c t="inlineStr"><is><t>a</t></is></c>`+
		`<c><f>1</f></c></row>`, `<mergeCells><mergeCell ref="B2:B3"/></mergeCells>`)
	names := []string{sheetPart, workbookPart, relationsPart, stylesPart, stringsPart}
	for i, name := range names {
		f.Add(uint8(i), usualParts()[name]+sheet[name])
	}
	f.Fuzz(func(t *testing.T, part uint8, content string) {
		_, _ = readAll(t, pack(t, sheet, parts{names[int(part)%len(names)]: content}))
	})
}
