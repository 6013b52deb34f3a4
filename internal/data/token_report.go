package data

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/trainhost/trainhost/internal/data/source"
	"github.com/trainhost/trainhost/internal/job"
)

// report gives a notice for each thing that befell some records, or an error if it must not have, or if no row is left.
func (m *rowMaker) report(results []tokenized, r request, inform func(format string, args ...any)) error {
	var counts, firsts [outcomes]int
	rows := 0
	for record, result := range slices.Backward(results) {
		counts[result.outcome]++
		firsts[result.outcome] = record
		rows += len(result.rows)
	}
	limit := fmt.Sprintf("data.max_length (%d tokens)", m.maxLength)
	texts := slices.DeleteFunc(m.fields.names(), func(name string) bool { return name == m.fields.Label })
	causes := [outcomes]string{
		lacksText:  "no text in " + source.Preview(texts),
		lacksLabel: fmt.Sprintf("no label (%.60q is empty, or -1)", m.fields.Label),
		lacksReply: "no reply by the assistant",
		lacksRoom:  "no reply within " + limit,
	}
	wayOut := map[outcome]string{lacksRoom: "raise that, or shorten the prompts", lacksLabel: "predict needs none, and the others do"}
	fate := "left out"
	if r.predicts {
		fate = "not predicted"
	}
	for o := outcomes - 1; o > cutOff; o-- {
		first := m.records.Place(firsts[o])
		switch {
		case counts[o] == 0:
		case rows == 0:
			return fmt.Errorf("no row is left: %d of %d %s %s; %s", counts[o], len(results), english.PluralWord(counts[o], "has", "have"),
				causes[o], cmp.Or(wayOut[o], "check the file, and the fields that the job names"))
		case r.config.Table.Missing == job.RefuseMissing && o != lacksRoom:
			return fmt.Errorf("%s has %s; fill that in, or remove data.missing to leave out such rows", first, causes[o])
		default:
			inform("%s of %d with %s: %s, first at %s", english.Plural(counts[o], "row", ""), len(results), causes[o], fate, first)
		}
	}
	if counts[cutOff] > 0 {
		first := m.records.Place(firsts[cutOff])
		inform("%s of %d cut at %s, first at %s", english.Plural(counts[cutOff], "row", ""), len(results), limit, first)
	}
	if m.records.SampleBy == job.ByDocument {
		inform("this is one text, in %s of up to %d tokens; data.sample_by: line or paragraph makes a row of each of those",
			english.Plural(rows, "window", ""), m.maxLength)
	}
	if m.addedEnds.Load() {
		inform("the chat template does not end a reply with a token at which the model stops, so each gets the end-of-text token")
	}
	return nil
}
