package data

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/trainhost/trainhost/internal/data/parallel"
	"github.com/trainhost/trainhost/internal/data/share"
	"github.com/trainhost/trainhost/internal/data/source"
	"github.com/trainhost/trainhost/internal/format/jsonl"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/job"
)

// tokenRow is a row of a split of tokens.
type tokenRow struct {
	ids []int32
	// counts says of each id whether a causal model is trained to write it. Nil is all.
	counts []bool
	// record is the source's row that it was made of, and class that row's.
	record, class int32
	// holder is the rank that has the ids, if ranks divide the split. On the others ids is nil, and elsewhere is their number.
	holder, elsewhere int32
	// place lies from 0 to 1, and follows from the text. See held_out.go.
	place float64
}

// bytesPerTokenRow covers a row in the lists that are made of a split, and in its batches' order.
const bytesPerTokenRow = 3*int(unsafe.Sizeof(tokenRow{})) + 32

func (r tokenRow) length() int { return len(r.ids) + int(r.elsewhere) }

func (r tokenRow) bytes() int { return bytesPerTokenRow + 4*len(r.ids) + len(r.counts) }

// outcome is what became of a record.
type outcome uint8

const (
	taken outcome = iota
	cutOff
	lacksText
	lacksLabel
	lacksReply
	lacksRoom
	outcomes
)

// tokenized is the rows of one record.
type tokenized struct {
	rows    []tokenRow
	outcome outcome
}

// rowMaker tokenizes the records of one source. Several goroutines use it.
type rowMaker struct {
	*Tokens
	records   *source.Records
	fields    TextFields
	maxLength int
	// byName has the source's field for each name in fields, and those that a chat may have.
	byName map[string]*source.Field
	// classes is nil unless the rows need their labels.
	classes []int32
	// keepsEmptyTexts keeps the rows' places in their batches, at the price of rows that teach nothing.
	keepsEmptyTexts bool
	// holdsOut says that the rows need their places.
	holdsOut bool
	// stops are the ids that end a reply. The first is the end-of-text id.
	stops []int32
	// anchor is the ids of anchorText.
	anchor []int32
	// held is the memory of the rows so far, and of the texts that are being tokenized.
	held atomic.Int64
	// addedEnds says that some reply lacked a token that ends it.
	addedEnds atomic.Bool
	// ranks is set if they divide the rows.
	ranks *share.Group
}

// tokenize makes a split of a source's records, in their order.
func (e *Encoding) tokenize(ctx context.Context, records *source.Records, from job.Source, r request) (*Split, error) {
	inform := r.about(from)
	m, err := e.newRowMaker(records, r, inform)
	if err != nil {
		return nil, err
	}
	if err := m.hold(len(records.Rows) * int(unsafe.Sizeof(tokenized{}))); err != nil {
		return nil, err
	}
	results := make([]tokenized, len(records.Rows))
	if m.ranks != nil && records.SampleBy != job.ByDocument {
		err = m.makeOwnRows(ctx, results)
	} else {
		err = parallel.Each(ctx, len(results), func(record int) (err error) {
			results[record], err = m.makeRows(ctx, record)
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	rows := &tokenRows{isCausal: e.Text.Task == CausalLM, hasTarget: !r.predicts, maxLength: m.maxLength, ranks: m.ranks}
	rows.hasCounts = m.fields.Form == Chats || m.fields.Form == Completions
	split := &Split{Name: from.String(), tokens: rows}
	for record, result := range results {
		if r.predicts && result.rows == nil {
			split.Blank = append(split.Blank, record)
			result.rows = []tokenRow{{ids: []int32{0}, record: int32(record)}}
		}
		rows.rows = append(rows.rows, result.rows...)
	}
	return split, m.report(results, r, inform)
}

func (e *Encoding) newRowMaker(records *source.Records, r request, inform func(format string, args ...any)) (*rowMaker, error) {
	fields, err := e.Text.fieldsIn(records, r, inform)
	if err != nil {
		return nil, err
	}
	m := &rowMaker{Tokens: r.Tokens, records: records, fields: fields, maxLength: e.Text.MaxLength, byName: map[string]*source.Field{}}
	if r.Ranks.IsWorthDividing(records.Size()) {
		m.ranks = r.Ranks
	}
	m.holdsOut = r.training && e.HeldOut != nil
	m.keepsEmptyTexts = r.training && !r.config.Shuffle
	for _, name := range fields.names() {
		m.byName[name] = records.Field(name)
	}
	for _, name := range []string{systemField, toolsField} {
		if records.Field(name) == nil || !fields.mayBeChats(records) {
			continue
		}
		m.byName[name], err = fieldOf(records, name)
		if err != nil {
			return nil, err
		}
	}
	if m.Task == Classification {
		if !r.predicts {
			m.classes, err = e.numberTextLabels(records, fields.Label)
		}
		return m, err
	}
	if end, hasEnd := m.Tokenizer.EOS(); hasEnd {
		m.stops = []int32{end}
	}
	m.stops = append(m.stops, m.Stops...)
	if m.stops == nil {
		return nil, errors.New("the model names no end-of-text token, so it could not learn to stop; " +
			"set eos_token in the tokenizer_config.json of a copy")
	}
	m.anchor, _ = m.Tokenizer.EncodePlain(anchorText) // without it, a continuation is tokenized as any text
	return m, nil
}

func (m *rowMaker) hold(bytes int) error { return m.records.Admit(m.held.Add(int64(bytes))) }

// tokenizerBytesPerByte is the memory that tokenizing a text takes for a while.
const tokenizerBytesPerByte = 64

// within calls a function that tokenizes that many bytes, if there is room for that.
func (m *rowMaker) within(bytes int, tokenize func() error) error {
	defer m.held.Add(int64(-tokenizerBytesPerByte * bytes))
	if err := m.hold(tokenizerBytesPerByte * bytes); err != nil {
		return err
	}
	return tokenize()
}

func (m *rowMaker) value(record int, name string) source.Value {
	return m.records.Rows[record].Value(m.byName[name])
}

// makeRows has the record's place in its errors.
func (m *rowMaker) makeRows(ctx context.Context, record int) (result tokenized, err error) {
	size := 0
	for _, name := range m.fields.names() {
		size += m.records.Rows[record].Len(m.byName[name])
	}
	switch {
	case m.records.SampleBy == job.ByDocument && m.ranks != nil:
		result, err = m.ownWindows(ctx, record)
	case m.records.SampleBy != "" && m.Task == CausalLM:
		result, err = m.windows(ctx, m.value(record, m.fields.Text).Text)
	default:
		err = m.within(size, func() (err error) {
			result, err = m.tokenizeRecord(ctx, record)
			return err
		})
	}
	var place float64
	if m.holdsOut && result.rows != nil && m.records.SampleBy != job.ByDocument {
		place = m.placeOf(record)
	}
	for i := range result.rows {
		row := &result.rows[i]
		row.record = int32(record)
		if m.records.SampleBy != job.ByDocument {
			row.place = place
		} else if m.ranks == nil {
			row.place = placeOfIDs(row.ids)
		}
		err = cmp.Or(err, m.checkIDs(row.ids), m.hold(row.bytes()))
	}
	if err == nil {
		return result, nil
	}
	name := cmp.Or(m.fields.Text, m.fields.Messages, m.fields.Completion)
	if about, ok := errors.AsType[*job.ColumnError](err); ok {
		name = about.Column
		err = about.Err
	}
	return result, fieldError(m.records, record, m.byName[name], err)
}

// placeOf hashes a record's texts, without its label. Messages count by their roles and contents, however the file spells them.
func (m *rowMaker) placeOf(record int) float64 {
	content := fnv.New64a()
	add := func(text []byte) { _, _ = content.Write(append(text, 0)) } // a hash takes any
	for _, name := range m.fields.names() {
		value := m.value(record, name)
		switch {
		case name == m.fields.Label:
		case name == m.fields.Messages || value.Kind == jsonl.Nested:
			messages, _ := parseMessages(value.Text) // they have been tokenized
			for _, message := range messages {
				add(message.keys["role"])
				add(message.keys["content"])
			}
		default:
			add([]byte(value.Text))
		}
	}
	return unitInterval(graph.Mix(content.Sum64()))
}

func placeOfIDs(ids []int32) float64 {
	var sum uint64
	for _, id := range ids {
		sum = graph.Mix(sum + uint64(id) + 1)
	}
	return unitInterval(sum)
}

func (m *rowMaker) checkIDs(ids []int32) error {
	at := slices.IndexFunc(ids, func(id int32) bool { return id < 0 || (m.Vocabulary > 0 && int(id) >= m.Vocabulary) })
	if at < 0 {
		return nil
	}
	return fmt.Errorf("the token %.40q has the id %d, and the model has embeddings for %d tokens; "+
		"remove it from the text, or use a model that its tokenizer fits", m.Tokenizer.Decode(ids[at:at+1]), ids[at], m.Vocabulary)
}

// text returns a field of a record. A number or a bool is the text that the file has for it.
func (m *rowMaker) text(record int, name string) (text string, isSet bool, err error) {
	value := m.value(record, name)
	if value.Kind == jsonl.Nested {
		err := errors.New("this is a list or an object, and not a text; if it holds a chat, name it with data.messages")
		return "", false, &job.ColumnError{Column: name, Err: err}
	}
	return value.Text, value.Kind != jsonl.Null, nil
}

func (m *rowMaker) tokenizeRecord(ctx context.Context, record int) (tokenized, error) {
	switch m.fields.Form {
	case Chats:
		return m.chatRows(ctx, record)
	case Completions:
		return m.completionRows(ctx, record)
	case PlainText, LabelledText:
	}
	text, isSet, err := m.text(record, m.fields.Text)
	switch {
	case err != nil || !isSet:
		return tokenized{outcome: lacksText}, err
	case m.Task == Classification:
		return m.labelledRow(text, record)
	}
	ids, err := m.Tokenizer.Encode(text)
	if err != nil || (len(ids) == 0 && !m.keepsEmptyTexts) {
		return tokenized{outcome: lacksText}, err
	}
	ids = append(ids, m.stops[0])
	result := tokenized{rows: []tokenRow{{ids: slices.Clone(ids[:min(len(ids), m.maxLength)])}}}
	if len(ids) > m.maxLength {
		result.outcome = cutOff
	}
	return result, nil
}

func (m *rowMaker) labelledRow(text string, record int) (tokenized, error) {
	var row tokenRow
	if m.classes != nil {
		row.class = m.classes[record]
	}
	if row.class == noLabel {
		return tokenized{outcome: lacksLabel}, nil
	}
	encoded, err := m.Tokenizer.EncodeCut(text, "", m.maxLength)
	if err != nil || len(encoded.IDs) == 0 {
		return tokenized{outcome: lacksText}, err
	}
	row.ids = slices.Clone(encoded.IDs)
	if encoded.Cut {
		return tokenized{rows: []tokenRow{row}, outcome: cutOff}, nil
	}
	return tokenized{rows: []tokenRow{row}}, nil
}

// anchorText is what few tokenizers join with the text after it.
const anchorText = "\n"

// continuation tokenizes a text that follows another. On its own it would get the space that some tokenizers start a text with.
func (m *rowMaker) continuation(text string) ([]int32, error) {
	ids, err := m.Tokenizer.EncodePlain(anchorText + text)
	if err == nil && hasPrefix(ids, m.anchor) {
		return ids[len(m.anchor):], nil
	}
	return m.Tokenizer.EncodePlain(text)
}

func hasPrefix(ids, prefix []int32) bool {
	return len(ids) >= len(prefix) && slices.Equal(ids[:len(prefix)], prefix)
}
