package compare

import (
	"cmp"
	"math"
	"slices"

	"github.com/trainhost/trainhost/host/internal/rundir"
)

// row is the runs that differ only in their seed.
type row struct {
	// runs has one for each seed, in order. repeats are the other runs of those seeds, which would shrink the spread if they counted.
	runs, repeats []*run
	// rank counts from 1 within the table. It is 0 for a row that has no place in the order.
	rank int
}

// first stands for the row's settings.
func (r *row) first() *run {
	if i := slices.IndexFunc(r.runs, func(r *run) bool { return !r.isStandIn }); i >= 0 {
		return r.runs[i]
	}
	return r.runs[0]
}

func (r *row) finished() []*run { return filter(r.runs, (*run).isFinished) }

// values returns a score of each finished seed.
func (r *row) values(name string) (values []float64) {
	for _, member := range r.finished() {
		values = append(values, member.score(name))
	}
	return values
}

// isBroken reports whether a seed has diverged or failed. The mean of the others would flatter the row.
func (r *row) isBroken() bool {
	return slices.ContainsFunc(r.runs, func(r *run) bool { return r.state == rundir.StateDiverged || r.state == rundir.StateFailed })
}

// mean is NaN for a row that is broken, has no finished seed, or has one without the score.
func (r *row) mean(name string) float64 {
	if r.isBroken() {
		return math.NaN()
	}
	return mean(r.values(name))
}

// testRows is nil for a row without a test split.
func (r *row) testRows() *testRows { return r.first().testRows }

func (r *row) moduleSums() string { return keyOf(r.first().moduleSums()) }

func (r *run) moduleSums() (sums []string) {
	for _, m := range r.modules {
		sums = append(sums, m.sha256)
	}
	return sums
}

func groupSeeds(runs []*run) (rows []*row) {
	allButSeed := func(r *run) string {
		testRows := 0
		if r.testRows != nil {
			testRows = r.testRows.number
		}
		return keyOf([]any{r.settings, r.layers, r.moduleSums(), testRows})
	}
	for _, group := range groupBy(runs, allButSeed) {
		r := &row{}
		for _, same := range groupBy(group, func(r *run) int64 { return r.seed }) {
			counted := max(slices.IndexFunc(same, (*run).isFinished), 0)
			r.runs = append(r.runs, same[counted])
			r.repeats = append(r.repeats, slices.Delete(same, counted, counted+1)...)
		}
		slices.SortFunc(r.runs, func(a, b *run) int { return cmp.Compare(a.seed, b.seed) })
		rows = append(rows, r)
	}
	return rows
}

func runsOf(rows []*row) (runs []*run) {
	for _, r := range rows {
		runs = append(runs, r.runs...)
	}
	return runs
}

// table is rows whose scores mean the same, best first. Or it is the rest: rows that have no such peer, and so no ranks.
type table struct {
	rows   []*row
	isRest bool
	score  score
	// isFallback says that the score was chosen because the losses differ in kind.
	isFallback bool
	columns    []column
	// target is nil if there is none.
	target *target
	// omitsSeconds leaves out all that depends on the clock.
	omitsSeconds bool
}

func (t *table) runs() []*run { return runsOf(t.rows) }

func (t *table) ranked() []*row { return filter(t.rows, func(r *row) bool { return r.rank > 0 }) }

// rank returns the tables, the largest first.
func rank(rows []*row, options Options) (tables []*table, err error) {
	asked, err := askedScore(options, runsOf(rows))
	if err != nil {
		return nil, err
	}
	sameRows := groupBy(rows, (*row).testRows)
	if asked.name == trainLoss {
		sameRows = [][]*row{rows}
	}
	for _, group := range sameRows {
		runs := runsOf(group)
		s := cmp.Or(asked, usualScore(runs))
		isFallback := asked.name == "" && s.name != testLoss && runs[0].testRows != nil && !meansTheSame(runs, testLoss)
		for _, peers := range groupByKind(group, s.name) {
			tables = append(tables, &table{rows: peers, score: s, isFallback: isFallback})
		}
	}
	if len(tables) > 1 {
		tables = gatherRest(tables, asked)
	}
	for _, t := range tables {
		if !t.isRest {
			t.order()
		}
	}
	return tables, nil
}

// groupByKind leaves a row that does not measure the score with the first that do, where its status says so.
func groupByKind(rows []*row, name string) [][]*row {
	kinds, isMeasured := map[*row]string{}, map[string]bool{}
	usual := ""
	for _, r := range rows {
		kinds[r] = r.first().kindOf(name)
		if slices.ContainsFunc(r.runs, func(r *run) bool { return r.measures(name) }) {
			isMeasured[kinds[r]] = true
			usual = cmp.Or(usual, kinds[r])
		}
	}
	return groupBy(rows, func(r *row) string {
		if isMeasured[kinds[r]] {
			return kinds[r]
		}
		return usual
	})
}

func gatherRest(all []*table, asked score) (tables []*table) {
	rest := &table{isRest: true, score: asked}
	for _, t := range all {
		if len(t.rows) == 1 {
			rest.rows = append(rest.rows, t.rows[0])
		} else {
			tables = append(tables, t)
		}
	}
	slices.SortStableFunc(tables, func(a, b *table) int { return cmp.Compare(len(b.rows), len(a.rows)) })
	if len(rest.rows) > 0 {
		tables = append(tables, rest)
	}
	return tables
}

// order sorts the rows and gives them their ranks. Equal scores share one. Of the rows without any, the broken come last.
func (t *table) order() {
	badness := map[*row]float64{}
	for _, r := range t.rows {
		badness[r] = t.score.badness(r.mean(t.score.name))
	}
	class := func(r *row) int {
		switch {
		case r.isBroken():
			return 2
		case math.IsNaN(badness[r]):
			return 1
		}
		return 0
	}
	slices.SortStableFunc(t.rows, func(a, b *row) int { return cmp.Or(class(a)-class(b), cmp.Compare(badness[a], badness[b])) })
	for i, r := range t.rows {
		switch {
		case class(r) > 0:
		case i > 0 && badness[r] == badness[t.rows[i-1]]:
			r.rank = t.rows[i-1].rank
		default:
			r.rank = i + 1
		}
	}
}
