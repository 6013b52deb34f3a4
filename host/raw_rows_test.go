package host_test

import (
	"database/sql"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// salesTable is written as in Germany, where 1.250 is over a thousand.
func salesTable(t *testing.T, header string) string {
	text := header
	for i := range 40 {
		text += fmt.Sprintf("%d,5;%s;%02d.03.2021;%t;%d\n", i, []string{"Nord", "Süd", ""}[i%3], i%28+1, i%2 == 0, 100+i)
	}
	return write(t, filepath.Join(t.TempDir(), "sales.csv"), text)
}

func TestRawRowsGiveWhatAFileGives(t *testing.T) {
	for header, names := range map[string][]string{"size;area;day;new;price\n": {"size", "area", "day", "new"}, "": {"1", "2", "3", "4"}} {
		run := train(t, salesTable(t, header), "model=[{type: dense, units: 1}]", "loss=mse", "data.standardize_labels=true")
		model := open(t, run.Dir, 2)
		if !slices.Equal(model.TableColumns(), names) {
			t.Fatalf("got the columns %q", model.TableColumns())
		}
		var rows []host.Row
		for _, values := range [][]any{
			{1.125, "süd", time.Date(2021, 3, 4, 0, 0, 0, 0, time.UTC), true},
			{nil, sql.NullString{}, time.Time{}, nil},
			{new(uint8(7)), "West", "05.03.2021", "FALSE"},
			{math.NaN(), []byte("Nord"), "2021-03-06", false},
		} {
			rows = append(rows, host.Row{names[0]: values[0], names[1]: values[1], names[2]: values[2], names[3]: values[3], "other": t})
		}
		got, err := model.PredictRows(t.Context(), rows)
		tooltest.Check(t, err)

		const same = "1,125;Süd;04.03.2021;true;0\n;;;;0\n7;West;05.03.2021;false;0\n;Nord;06.03.2021;false;0\n"
		output := filepath.Join(t.TempDir(), "y.safetensors")
		_, err = model.PredictFile(t.Context(), write(t, filepath.Join(t.TempDir(), "new.csv"), header+same), output)
		tooltest.Check(t, err)
		isSame := func(p host.Prediction, want float64) bool { return math.Abs(p.Values[0]-want) < 1e-4 && p.Class == "" }
		if want := read(t, output)["y"].Float64s(); !slices.EqualFunc(got["y"], want, isSame) {
			t.Errorf("got %v, want %v", got, want)
		}

		// Alone, a number has no neighbours that show its decimal mark.
		alone, err := model.PredictRows(t.Context(), rows[:1])
		if err != nil || !isSame(alone["y"][0], got["y"][0].Values[0]) {
			t.Errorf("alone, the first row gives %v, %v", alone, err)
		}
	}
}

func TestARawRowIsReadAsInTrainingWhateverItsNeighbours(t *testing.T) {
	run := train(t, salesTable(t, "size;area;day;new;price\n"), "model=[{type: dense, units: 1}]", "loss=mse")
	model := open(t, run.Dir, 0)
	row := func(size any, day string) host.Row {
		return host.Row{"size": size, "area": "Nord", "day": day, "new": true}
	}
	first := func(rows ...host.Row) float64 {
		got, err := model.PredictRows(t.Context(), rows)
		tooltest.Check(t, err)
		return got["y"][0].Values[0]
	}
	want := first(row(1250, "2021-03-04"))
	written := row("1.250", "04.03.2021")
	for _, others := range [][]host.Row{nil, {row("2,5", "")}, {row("2.5", ""), row(0.5, "")}} {
		got := first(append([]host.Row{written}, others...)...)
		if math.Abs(got-want) > 1e-4*math.Abs(want) {
			t.Errorf("beside %v the row gives %v, want %v", others, got, want)
		}
	}
	_, err := model.PredictRows(t.Context(), []host.Row{written, row(1, "03.25.2021")})
	wantJobError(t, err, `row 2, column "day"`, "no date in the order dmy")
}

func TestRawRowsThatCannotBeRead(t *testing.T) {
	run := train(t, salesTable(t, "size;area;day;new;price\n"), "model=[{type: dense, units: 1}]", "loss=mse", "data.missing=drop")
	model := open(t, run.Dir, 0)
	predict := func(name string, size any) ([]host.Prediction, error) {
		got, err := model.PredictRows(t.Context(), []host.Row{{name: size, "area": "Nord", "day": "2021-03-04", "new": true}})
		return got["y"], err
	}
	_, err := predict("sizes", 1)
	wantJobError(t, err, `row 1 has no column "size"`, `"sizes"`)
	for _, value := range []any{"big", math.Inf(1), []int{1}, strings.NewReader("")} {
		_, err = predict("size", value)
		wantJobError(t, err, `row 1, column "size"`)
	}
	if got, err := predict("size", nil); err != nil || len(got) != 1 || got[0].Values != nil {
		t.Errorf("a gap under drop gives %v, %v", got, err)
	}
}
