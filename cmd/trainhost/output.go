package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf16"

	"github.com/dustin/go-humanize"

	"github.com/trainhost/trainhost/internal/safetext"
)

// printJSON also escapes the control and invisible characters that JSON allows, since the text may reach a terminal.
func printJSON(w io.Writer, value any) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	var out strings.Builder
	for _, r := range string(text) {
		if r == '\n' || strconv.IsGraphic(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	_, err = fmt.Fprintln(w, &out)
	return err
}

// table aligns rows of untrusted text.
type table struct{ *tabwriter.Writer }

func newTable(w io.Writer) table { return table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)} }

func (t table) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = safetext.Line(cell)
	}
	fmt.Fprintln(t, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
}

// writeSection writes an indented table under a title, with a dash in each empty cell.
func writeSection(out *bytes.Buffer, title string, rows [][]string) {
	fmt.Fprintf(out, "\n%s\n", title)
	t := newTable(out)
	for _, row := range rows {
		cells := []string{""}
		for _, cell := range row {
			cells = append(cells, cmp.Or(cell, "-"))
		}
		t.row(cells...)
	}
	_ = t.Flush() // a buffer takes every write
}

func formatBytes(size int) string { return humanize.IBytes(uint64(size)) }

func formatLoss(loss float64) string {
	if size := math.Abs(loss); size >= 1e5 || (size < 1e-3 && size > 0) {
		return fmt.Sprintf("%.2e", loss)
	}
	return fmt.Sprintf("%.4f", loss)
}

func formatDuration(d time.Duration) string {
	if d < 10*time.Second {
		return fmt.Sprintf("%.1fs", d.Seconds())
	}
	return d.Round(time.Second).String()
}
