// Package share divides data among the ranks of a job, so that each holds only its share.
//
// Every rank runs the same code on its own copy of the source. An Array keeps this rank's stripes of what is written to it.
// While an encoding is fitted, a Reader brings each block of it to all ranks in turn, so they all compute what a single
// process would. In training, a Fetcher brings each rank the rows of its coming batches. A source that must be read to its
// end before any row has a meaning, such as a table, waits in a Scratch file until then.
//
// Reading and fetching are collectives: all ranks must make the same calls in the same order. They do if their jobs and
// their data are the same. Until that is known, each call starts with a meeting, at which they compare what they are about to do.
package share

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/tensor/heap"
)

// Smallest is the size from which data is divided. Only tests change it.
var Smallest = 8 << 20

// Advice ends the error for ranks whose jobs or files differ.
const Advice = "Start all ranks with the same command, and give every machine the same files."

// Ranks is the processes of a job. cluster.Group documents the methods.
type Ranks interface {
	Rank() int
	Size() int
	Gather(ctx context.Context, own []byte) ([][]byte, error)
	AllToAll(ctx context.Context, data []byte, send, receive [][2]int) error
	Fail(cause error)
}

// Group is one rank's part in sharing a job's data. A nil one is a single process, which divides nothing.
// Only one goroutine at a time may call its collectives.
type Group struct {
	// LeastMemory is the lowest of the ranks' memory limits, or 0 for none. A choice that all must make alike goes by it.
	LeastMemory int64

	ranks      Ranks
	rank, size int
	// ctx is that of the run or, if loading is set, of Together. It is kept here since reading a value can be a collective.
	ctx     context.Context
	loading bool
	// failure is the first of any collective, and is the result of all later ones.
	failure error
	scratch Scratch
}

// NewGroup returns a group whose collectives fail once ctx has ended.
func NewGroup(ctx context.Context, ranks Ranks) *Group {
	return &Group{ranks: ranks, rank: ranks.Rank(), size: ranks.Size(), ctx: ctx}
}

// Rank returns this process's number, from 0.
func (g *Group) Rank() int {
	if g == nil {
		return 0
	}
	return g.rank
}

// Size returns the number of ranks.
func (g *Group) Size() int {
	if g == nil {
		return 1
	}
	return g.size
}

// IsWorthDividing reports whether data of that size is divided.
func (g *Group) IsWorthDividing(bytes int64) bool {
	return g != nil && bytes > 0 && bytes >= int64(Smallest)
}

// Divides reports whether the rows of such an array are divided. One value a row is less than the lists of rows that every rank has.
func (g *Group) Divides(t tensor.Type) bool {
	return len(t.Shape) > 1 && t.Shape[1:].Size() > 1 && g.IsWorthDividing(int64(t.Bytes()))
}

// ShareOf returns the most bytes that any rank holds of such an array.
func (g *Group) ShareOf(t tensor.Type) int64 {
	if !g.Divides(t) {
		return int64(t.Bytes())
	}
	rows := t.Shape[0]
	return int64(t.Bytes() / rows * ((rows + g.size - 1) / g.size))
}

// Together calls load, which may use arrays, on all ranks. If it fails on some, the others wait for their caller to fail the job.
func (g *Group) Together(ctx context.Context, load func() error) error {
	if g == nil {
		return load()
	}
	outer := g.ctx
	g.ctx, g.loading = ctx, true
	defer func() { g.ctx, g.loading = outer, false }()
	defer heap.CollectOften()() // all of the data passes through, and must not linger
	err := load()
	if g.failure != nil { // load has gone on with zeros, so its own error means nothing
		return g.failure
	}
	err = cmp.Or(g.scratch.Err(), err)
	// Ranks that fail alike wait for each other here, so that each has its own error and not a report of another's.
	_, failure := g.meet(note{Data: "no more data to divide", HasFailed: err != nil})
	return cmp.Or(err, failure)
}

// note is what a rank brings to a meeting.
type note struct {
	// Data and Task say what it is about to work on, and how.
	Data, Task string
	HasFailed  bool
	Failures   []Failure
}

// Failure is an error about a row.
type Failure struct {
	Row     int
	Message string
}

// meet returns the failures that the ranks have brought, if all have come for the same task.
func (g *Group) meet(own note) ([]Failure, error) {
	text, _ := json.Marshal(own) // any note has a JSON form
	texts, err := g.gather(text)
	isOther := func(other []byte) bool { return !bytes.Equal(other, text) }
	if err != nil || own.HasFailed || !slices.ContainsFunc(texts, isOther) {
		return own.Failures, err
	}
	notes := make([]note, len(texts))
	var failures []Failure
	for rank := range notes {
		if json.Unmarshal(texts[rank], &notes[rank]) != nil {
			notes[rank].Data = "another job"
		}
		if notes[rank].HasFailed {
			return nil, g.awaitFailure()
		}
		failures = append(failures, notes[rank].Failures...)
	}
	for rank, n := range notes {
		if n.Data != notes[0].Data {
			return nil, g.failForDifference(rank, n.Data, notes[0].Data)
		}
		if n.Task != notes[0].Task {
			return nil, g.failForDifference(rank, n.Task+" "+n.Data, notes[0].Task+" "+n.Data)
		}
	}
	return failures, nil
}

func (g *Group) failForDifference(rank int, got, want string) error {
	if g.rank == 0 {
		g.ranks.Fail(fmt.Errorf("the ranks differ:\ndata: rank %d has `%.300s`, but rank 0 has `%.300s`\n%s", rank, got, want, Advice))
	}
	return g.awaitFailure()
}

// awaitFailure begins a collective that the rank which fails the job never joins.
func (g *Group) awaitFailure() error {
	_, err := g.gather(nil)
	g.failure = cmp.Or(err, errors.New("another rank could not read its data"))
	return g.failure
}

func (g *Group) gather(own []byte) (parts [][]byte, _ error) {
	g.failure = cmp.Or(g.failure, g.ctx.Err())
	if g.failure == nil {
		parts, g.failure = g.ranks.Gather(g.ctx, own)
	}
	return parts, g.failure
}

// confirm checks, while the ranks may still differ, that all have come for the same task.
func (g *Group) confirm(data, task string) error {
	if !g.loading {
		return g.failure
	}
	_, err := g.meet(note{Data: data, Task: task})
	return err
}

func (g *Group) allToAll(data []byte, send, receive [][2]int) error {
	if g.failure == nil {
		g.failure = g.ranks.AllToAll(g.ctx, data, send, receive)
	}
	return g.failure
}

// Gather returns what each rank has found in its share of some data, which all must describe alike.
func (g *Group) Gather(data string, own []byte) ([][]byte, error) {
	if err := g.confirm(data, "to gather"); err != nil {
		return nil, err
	}
	return g.gather(own)
}

// AllFailures returns those that any rank has found in its share of some data, in the order of their rows.
func (g *Group) AllFailures(data string, own []Failure) ([]Failure, error) {
	all, err := g.meet(note{Data: data, Task: "to check", Failures: own})
	slices.SortStableFunc(all, func(a, b Failure) int { return cmp.Compare(a.Row, b.Row) })
	return all, err
}

// FirstError takes the first error in this rank's share of some data, or nil. It returns the one that a single process would meet.
func (g *Group) FirstError(data string, row int, own error) error {
	if g == nil {
		return own
	}
	var failures []Failure
	if own != nil {
		failures = []Failure{{Row: row, Message: own.Error()}}
	}
	all, err := g.AllFailures(data, failures)
	if err != nil || len(all) == 0 {
		return err
	}
	return errors.New(all[0].Message)
}
