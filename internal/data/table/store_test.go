package table

import (
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/trainhost/trainhost/internal/job"
)

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func randomDigits(random *rand.Rand, most int) string {
	digits := make([]byte, random.IntN(most+1))
	for i := range digits {
		digits[i] = pick(random, '0', '9', byte('0'+random.IntN(10)), byte('0'+random.IntN(10)))
	}
	return string(digits)
}

// cellMakers write the cells of different columns, with those that are nearly numbers.
var cellMakers = []func(random *rand.Rand) string{
	func(r *rand.Rand) string { return strconv.Itoa(r.IntN(300) - 100) },
	func(r *rand.Rand) string { return fmt.Sprintf("%.3f", 500*r.NormFloat64()) },
	func(r *rand.Rand) string { return fmt.Sprint(r.NormFloat64()) },
	func(r *rand.Rand) string { return fmt.Sprintf("%.18e", math.Exp(40*r.NormFloat64())) },
	func(r *rand.Rand) string { return strconv.FormatUint(1<<53+r.Uint64N(64)<<r.IntN(58), 10) },
	func(r *rand.Rand) string {
		return pick(r, "", "-") + randomDigits(r, 9) + pick(r, "", ".", ".", ",") + randomDigits(r, 14)
	},
	func(r *rand.Rand) string {
		exponent := pick(r, "", "e", "E-", "e+") + randomDigits(r, 3)
		return pick(r, "", "-", "+") + randomDigits(r, 4) + pick(r, "", ".", ",") + randomDigits(r, pick(r, 4, 45)) + exponent
	},
	func(r *rand.Rand) string {
		return pick(r, "", "NA", "-", ".", "red", "dark red",
			"a very dark red!", "a very dark red!!", "é", "$1,200.50", "5%", `5" disk`, `"`)
	},
	func(r *rand.Rand) string {
		return pick(r, "id-", "$", "") + strconv.Itoa(r.IntN(1e9)) + pick(r, "", "%")
	},
	func(r *rand.Rand) (cell string) {
		for range r.IntN(12) {
			cell += pick(r, "0", "1", "7", "1", ".", ",", "-", "/", ":", "e", "é", " ", "#")
		}
		return strings.TrimSpace(cell)
	},
}

// expectCells compares a field with what its spellings mean to parseNumber, one by one.
func expectCells(t *testing.T, table *Table, field int, cells []string) {
	t.Helper()
	if table.Rows() != len(cells) {
		t.Fatalf("got %d rows, want %d", table.Rows(), len(cells))
	}
	d, err := table.dictionary(field)
	if err != nil {
		t.Fatal(err)
	}
	counts := map[string]int{}
	for _, cell := range cells {
		counts[cell]++
	}
	for code, spelling := range d.spellings {
		if d.counts[code] != counts[spelling] {
			t.Fatalf("%q is counted %d times, want %d", spelling, d.counts[code], counts[spelling])
		}
	}
	var want profile
	values, bulk := make([]float64, 1), make([]float64, len(cells))
	filled := table.numbers(field, point, 0, bulk)
	for row, cell := range cells {
		want.add(cell)
		if got := table.cell(row, field); got != cell || d.spellings[d.code(row)] != cell {
			t.Fatalf("row %d: got %q and %q, want %q", row, got, d.spellings[d.code(row)], cell)
		}
		n := parseNumber(cell)
		if row < filled && n.valid != 0 && bulk[row] != n.withPoint {
			t.Fatalf("%q among others: got %v", cell, bulk[row])
		}
		for _, mark := range []marks{point, comma} {
			isRead, isNumber := table.numbers(field, mark, row, values) == 1, n.valid&mark != 0
			isRight := math.Float64bits(values[0]) == math.Float64bits(n.value(mark))
			if isRead != (isNumber || (n.valid == 0 && IsGap(cell))) || (isNumber && !isRight) {
				t.Fatalf("%q with %q: got %v, %v, want %+v", cell, decimalNames[mark], values[0], isRead, n)
			}
		}
	}
	if got := table.columns[field].profile; got != want {
		t.Errorf("field %d: got %+v, want %+v", field, got, want)
	}
}

func TestEveryCellKeepsItsSpellingAndValue(t *testing.T) {
	const rows = trialEntries + 4*pageRows
	random := rand.New(rand.NewPCG(1, 2))
	makers := append(slices.Clone(cellMakers), func(r *rand.Rand) string { return pick(r, cellMakers...)(r) })
	columns := make([][]string, len(makers))
	var text strings.Builder
	text.WriteString("a;b;c;d;e;f;g;h;i;j;k\n")
	for range rows {
		var line []string
		for field, maker := range makers {
			cell := maker(random)
			columns[field] = append(columns[field], cell)
			switch {
			case strings.HasPrefix(cell, `"`) || random.IntN(20) == 0:
				cell = `"` + strings.ReplaceAll(cell, `"`, `""`) + `"`
			case random.IntN(20) == 0:
				cell = pick(random, " ", "\u00a0", "") + cell + pick(random, "\t", "")
			}
			line = append(line, cell)
		}
		text.WriteString(strings.Join(line, ";") + "\n")
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for threads, footer := range map[int]string{1: "", 5: "Total;1e30;;;;;;;;;\n"} {
		runtime.GOMAXPROCS(threads)
		table, err := parse(text.String()+footer, Options{})
		if err != nil {
			t.Fatal(err)
		}
		for field, cells := range columns {
			expectCells(t, table, field, cells)
		}
		if table.lineOf(rows-1) != rows+1 {
			t.Errorf("the last row is on line %d", table.lineOf(rows-1))
		}
	}
}

func TestLongNumeralsRoundAsStrconvDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 50_000 {
		// The digits of a point halfway between two floats are the hardest.
		halfway := (2*(1<<52+random.Uint64N(1<<52)) + 1) << random.IntN(9)
		digits := pick(random, halfway, halfway+1, halfway-1, random.Uint64N(1e19)>>random.IntN(64))
		cell := fmt.Sprintf("%de%d", digits, pick(random, 0, random.IntN(199)-99))
		shape, read, ok := parseNumeral(cell)
		form := newForm(shape)
		if want, _ := strconv.ParseFloat(cell, 64); !ok || form.value(read) != want {
			t.Fatalf("%s: got %v, want %v", cell, form.value(read), want)
		}
	}
}

func TestPlainLinesAreCutAsEncodingCSVCutsThem(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	plain := 0
	for range 6000 {
		separator := pick(random, ",", "\t", "|")
		var text string
		for range 1 + random.IntN(12) {
			text += pick(random, separator, separator, separator, `"`, " ", "a", "\u00a0", "\t",
				`" `+separator+` "`, `"b`+separator+`c"`, strings.Repeat("d", 29))
		}
		in, _ := newInput(strings.NewReader(text), admitAll)
		s := newScanner(in, 0, separator)
		r, _ := s.lines.beginRecord()
		line := slices.Clone(s.lines.rest)
		r, err := s.cut(r)
		for width := 1; width < 6; width++ {
			l, _ := newLoader(&Table{width: width, separator: separator, options: Options{Admit: admitAll}})
			if !l.addPlain(line, func(*block, int) bool { return true }) {
				continue
			}
			plain++
			var cells []string
			for i := range width {
				cells = append(cells, l.filling.cell(i))
			}
			if err != nil || r.fields != width || !slices.Equal(trimCells(cells), r.cells) {
				t.Fatalf("%q: got %q, want %q, %v", text, cells, r.cells, err)
			}
		}
	}
	if plain < 500 {
		t.Errorf("only %d lines were plain", plain)
	}
}

func TestBytesAreFoundAlikeInAssemblyAndGo(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	for range 1000 {
		wanted := byte(random.IntN(256))
		var piece [64]byte
		var want uint64
		for i := range piece {
			piece[i] = wanted ^ pick[byte](random, 0, 1, 0x80, 0xff)
			if piece[i] == wanted {
				want |= 1 << i
			}
		}
		if findByte(&piece, wanted) != want || findByteGo(&piece, wanted) != want {
			t.Fatalf("%x in %x: got %x and %x", wanted, piece, findByte(&piece, wanted), findByteGo(&piece, wanted))
		}
	}
}

func TestALongTextIsNotHeld(t *testing.T) {
	const rows, mostBytes = 20_000, 8 << 20
	text := "note,size,label\n" + strings.Repeat(strings.Repeat("word ", 200)+",1.50,\"yes\"\n", rows)
	var most int64
	admit := func(bytes int64) error {
		most = max(most, bytes)
		return nil
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	table, err := Parse(strings.NewReader(text), Options{Table: job.Table{Separator: ","}, Admit: admit, Inform: quiet})
	runtime.ReadMemStats(&after)
	if err != nil || table.Rows() != rows {
		t.Fatalf("got %v", err)
	}
	if allocated := after.TotalAlloc - before.TotalAlloc; most > mostBytes || allocated > uint64(len(text)) {
		t.Errorf("%d bytes were asked for and %d allocated, for a text of %d", most, allocated, len(text))
	}
}

func TestRecordsMayCrossWindows(t *testing.T) {
	long := strings.Repeat("a line\n", windowBytes/3) + "end"
	rows := strings.Repeat("short,1\n\"two\nlines\",2\n", windowBytes/10)
	table, err := parse("note,label\n"+rows+`"`+long+"\",3\nlast,4", Options{})
	if err != nil {
		t.Fatal(err)
	}
	last := table.Rows() - 1
	if table.cell(last-1, 0) != long || table.cell(last, 0) != "last" || table.lineOf(last) != 3+strings.Count(rows+long, "\n") {
		t.Errorf("the last row is %q, on line %d", table.cell(last, 0), table.lineOf(last))
	}
}

func TestAFailedReadIsNoEndOfTheTable(t *testing.T) {
	failure := errors.New("cut short")
	for _, end := range []string{"", "1", "1,\"open\n"} {
		text := strings.NewReader("a,b\n" + strings.Repeat("1,2\n", windowBytes/2) + end)
		_, err := Parse(io.MultiReader(text, iotest.ErrReader(failure)), Options{Admit: admitAll, Inform: quiet})
		if !errors.Is(err, failure) {
			t.Errorf("after %q: got %v", end, err)
		}
	}
}

func TestShortRowsAreGapsOnlyByHabit(t *testing.T) {
	const head, short = "label,a,b\n0,1,2\n1,2,3\n0,3,4\n1,4,5\n0,5,6\n", "1,7\n0,8\n1,9\n"
	table, err := parse(head+short, Options{})
	if err != nil || table.checkReadable(2) != nil {
		t.Errorf("rows that are all written so are refused: %v", err)
	}
	expectRefusal(t, head+"1,7\n0,1,2\n", nil, "line 7", `column "b"`, "only 2 of 3 fields")
	expectRefusal(t, head+short+"0,1,\n", nil, "line 7", "only 2 of 3 fields")
	expectRefusal(t, head+short+"0,1", nil, "line 10", "cut short")
	if _, _, err := encode(head+"1,7\n", job.Table{DropColumns: []string{"b"}}, nil); err != nil {
		t.Error(err)
	}
}
