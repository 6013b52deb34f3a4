package data

// Ranks divide the work of tokenizing, and each keeps the ids of its own rows. All learn every row's length, class and place,
// since those decide which rows are held out and how batches are cut.

import (
	"context"
	"encoding/binary"
	"math"
	"slices"
	"sync"

	"github.com/trainhost/trainhost/internal/data/parallel"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// makeOwnRows fills results, and tokenizes only the records that are dealt to this rank.
func (m *rowMaker) makeOwnRows(ctx context.Context, results []tokenized) error {
	const recordsPerRound = 1 << 14 // bounds what is gathered, and how long a rank waits for a slower one
	for first := 0; first < len(results); first += recordsPerRound {
		round := results[first:min(first+recordsPerRound, len(results))]
		err := m.eachOwn(ctx, len(round), func(i int) (err error) {
			round[i], err = m.makeRows(ctx, first+i)
			return err
		})
		if err != nil {
			return err
		}
		if err := m.exchangeOutlines(round, first); err != nil {
			return err
		}
	}
	return nil
}

// tasksOf returns in order those of that many that are dealt to a rank. Each round of the deal starts at another rank,
// or a source whose long and short rows take turns would give one rank all the long ones.
func (m *rowMaker) tasksOf(rank, tasks int) (own []int) {
	size := m.ranks.Size()
	for first := 0; first < tasks; first += size {
		task := first + (rank+int(graph.Mix(uint64(first))%uint64(size)))%size
		if task < tasks {
			own = append(own, task)
		}
	}
	return own
}

// eachOwn does this rank's part of that many tasks, on all cores. It returns on all ranks the error of the first task that fails.
func (m *rowMaker) eachOwn(ctx context.Context, tasks int, do func(task int) error) error {
	own := m.tasksOf(m.ranks.Rank(), tasks)
	var lock sync.Mutex
	firstFailed := tasks
	err := parallel.Each(ctx, len(own), func(i int) error {
		task := own[i]
		err := do(task)
		if err != nil {
			lock.Lock()
			defer lock.Unlock()
			firstFailed = min(firstFailed, task)
		}
		return err
	})
	return m.ranks.FirstError(m.records.String(), firstFailed, err)
}

// exchangeOutlines completes the results of the other ranks' records, but for their ids. The first is that of that record.
func (m *rowMaker) exchangeOutlines(results []tokenized, first int) error {
	rank := m.ranks.Rank()
	own := []byte{0}
	if m.addedEnds.Load() {
		own[0] = 1
	}
	for _, i := range m.tasksOf(rank, len(results)) {
		own = results[i].appendOutline(own)
	}
	outlines, err := m.ranks.Gather(m.records.String(), own)
	if err != nil {
		return err
	}
	othersRows := 0
	for holder, outline := range outlines {
		m.addedEnds.CompareAndSwap(false, outline[0] == 1)
		outline = outline[1:]
		for _, i := range m.tasksOf(holder, len(results)) {
			if holder != rank {
				results[i], outline = readOutline(outline)
				othersRows += len(results[i].rows)
			}
			for j := range results[i].rows {
				results[i].rows[j].record, results[i].rows[j].holder = int32(first+i), int32(holder)
			}
		}
	}
	return m.ranks.FirstError(m.records.String(), rank, m.hold(othersRows*bytesPerTokenRow))
}

var littleEndian = binary.LittleEndian

func (t tokenized) appendOutline(outline []byte) []byte {
	outline = append(outline, byte(t.outcome))
	outline = littleEndian.AppendUint32(outline, uint32(len(t.rows)))
	for _, row := range t.rows {
		outline = littleEndian.AppendUint32(outline, uint32(len(row.ids)))
		outline = littleEndian.AppendUint32(outline, uint32(row.class))
		outline = littleEndian.AppendUint64(outline, math.Float64bits(row.place))
	}
	return outline
}

func readOutline(outline []byte) (t tokenized, rest []byte) {
	t.outcome, rest = outcome(outline[0]), outline[5:]
	for range littleEndian.Uint32(outline[1:]) {
		t.rows = append(t.rows, tokenRow{
			elsewhere: int32(littleEndian.Uint32(rest)),
			class:     int32(littleEndian.Uint32(rest[4:])),
			place:     math.Float64frombits(littleEndian.Uint64(rest[8:])),
		})
		rest = rest[16:]
	}
	return t, rest
}

// ownWindows is windows for a document that ranks divide. They tokenize some pieces at a time, show each other the ids,
// and keep the rows that are dealt to them.
func (m *rowMaker) ownWindows(ctx context.Context, record int) (tokenized, error) {
	text, field := m.records.Rows[record], m.byName[m.fields.Text]
	length := text.Len(field)
	bounds := []int{0}
	for at := 0; length-at > 2*pieceBytes; bounds = append(bounds, at) {
		at += firstPiece(text.Slice(field, at, at+2*pieceBytes+1))
	}
	bounds = append(bounds, length)

	before, after := m.Tokenizer.Wrap()
	cutter := windowCutter{maker: m, pending: slices.Clone(before)}
	const fewestPerRound = 64
	pieces, perRound := len(bounds)-1, max(fewestPerRound, m.ranks.Size())
	for first := 0; first < pieces; first += perRound {
		encoded := make([][]int32, min(perRound, pieces-first))
		err := m.eachOwn(ctx, len(encoded), func(i int) (err error) {
			encoded[i], err = m.encodePiece(text.Slice(field, bounds[first+i], bounds[first+i+1]), first+i == 0)
			return err
		})
		if err == nil {
			err = m.exchangePieces(encoded)
		}
		if err == nil {
			err = cutter.add(slices.Concat(encoded...), m.maxLength)
		}
		if err != nil {
			return tokenized{}, err
		}
	}
	if err := cutter.add(slices.Concat(after, m.stops[:1]), 2); err != nil {
		return tokenized{}, err
	}
	m.held.Add(int64(-cutter.held)) // makeRows counts them
	if cutter.rows == nil {
		return tokenized{outcome: lacksText}, nil
	}
	return tokenized{rows: cutter.rows}, nil
}

// exchangePieces adds the ids of the other ranks' pieces.
func (m *rowMaker) exchangePieces(encoded [][]int32) error {
	var own []int32
	for _, i := range m.tasksOf(m.ranks.Rank(), len(encoded)) {
		own = append(own, int32(len(encoded[i])))
		own = append(own, encoded[i]...)
	}
	parts, err := m.ranks.Gather(m.records.String(), bytesOf(own))
	for rank, part := range parts {
		rest := tensor.View[int32](part)
		for _, i := range m.tasksOf(rank, len(encoded)) {
			encoded[i], rest = rest[1:1+rest[0]], rest[1+rest[0]:]
		}
	}
	return err
}

// windowCutter makes the rows of a document from its ids as they come.
type windowCutter struct {
	maker   *rowMaker
	pending []int32
	rows    []tokenRow
	held    int
}

// add cuts rows for as long as they get at least the fewest ids.
func (c *windowCutter) add(ids []int32, fewest int) error {
	m := c.maker
	c.pending = append(c.pending, ids...)
	if err := m.checkIDs(c.pending); err != nil {
		return err
	}
	bytes := 0
	for len(c.pending) >= fewest {
		ids := c.pending[:min(m.maxLength, len(c.pending))]
		row := tokenRow{holder: int32(len(c.rows) % m.ranks.Size()), elsewhere: int32(len(ids)), place: placeOfIDs(ids)}
		if int(row.holder) == m.ranks.Rank() {
			row.ids, row.elsewhere = slices.Clone(ids), 0
		}
		c.rows = append(c.rows, row)
		bytes += row.bytes()
		c.pending = c.pending[len(ids)-1:]
	}
	c.held += bytes
	return m.ranks.FirstError(m.records.String(), m.ranks.Rank(), m.hold(bytes))
}
