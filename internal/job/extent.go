package job

import (
	"bytes"

	"github.com/goccy/go-yaml/token"
)

// The YAML library's time or memory grows with the square of each of these, so they are counted before it parses.
const (
	maxDepth       = 64
	maxBlockKeys   = 20_000 // in a map without braces
	maxEmptyValues = 5_000
	maxPathBytes   = 1024 // of the keys that lead to a value
	maxMarkers     = 64   // --- and ...
	maxTabs        = 256  // on a line
)

// checkTabs runs before the lexer, which looks to the end of the line at each tab within quotes.
func (c *converter) checkTabs(text []byte) error {
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if bytes.Count(line, []byte("\t")) > maxTabs {
			return c.atLine(number).Errorf(`this line has more than %d tabs; write spaces, or \t within double quotes`, maxTabs)
		}
	}
	return nil
}

// level is a map or a list that has not ended.
type level struct {
	// column is that of its keys or dashes, or 0 within brackets.
	column int
	isList bool
	keys   int
	// path is the length of the keys that lead to it, and key that of its latest one.
	path, key int
	// hasKey says that the latest entry within braces had a colon.
	hasKey bool
}

// extent follows the nesting of a file through its tokens.
type extent struct {
	levels []level
	// keyPairs sums the squares of the block maps' sizes.
	keyPairs, emptyValues, markers int
}

func (c *converter) checkExtent(all token.Tokens) error {
	tokens := withoutProperties(all)
	e := extent{levels: []level{{column: -1}}}
	for i, t := range tokens {
		previous, next := tokens[max(i-1, 0)], tokens[min(i+1, len(tokens)-1)]
		e.add(previous, t, next)
		switch top := e.top(); {
		case len(e.levels)-1 > maxDepth:
			return c.position(t).Errorf("values are nested more than %d deep", maxDepth)
		case e.keyPairs > maxBlockKeys*maxBlockKeys:
			return c.position(t).Errorf("the job has too many keys; put a map of over %d in braces, as {a: 1, b: 2}", maxBlockKeys)
		case e.emptyValues > maxEmptyValues:
			return c.position(t).Errorf("the job has more than %d empty values; leave them out, or write null", maxEmptyValues)
		case top.path+top.key > maxPathBytes:
			return c.position(t).Errorf("the keys that lead here have more than %d bytes together; shorten them", maxPathBytes)
		case e.markers > maxMarkers:
			return c.position(t).Errorf("the file has many YAML documents; a job file has one")
		}
	}
	return nil
}

// withoutProperties drops comments, tags and anchors, which may stand before a value or in the place of one.
func withoutProperties(all token.Tokens) (tokens token.Tokens) {
	for i, t := range all {
		isAnchor := t.Type == token.AnchorType || (i > 0 && all[i-1].Type == token.AnchorType)
		if !isAnchor && t.Type != token.CommentType && t.Type != token.TagType {
			tokens = append(tokens, t)
		}
	}
	return tokens
}

func (e *extent) top() *level { return &e.levels[len(e.levels)-1] }

func (e *extent) inBrackets() bool { return e.top().column == 0 }

func (e *extent) push(column int, isList bool) {
	e.levels = append(e.levels, level{column: column, isList: isList, path: e.top().path + e.top().key})
}

func (e *extent) pop() { e.levels = e.levels[:len(e.levels)-1] }

func (e *extent) add(previous, t, next *token.Token) {
	switch t.Type {
	case token.SequenceStartType, token.MappingStartType:
		e.push(0, t.Type == token.SequenceStartType)
	case token.CollectEntryType:
		e.endEntry(previous)
	case token.SequenceEndType, token.MappingEndType:
		e.endEntry(previous)
		if e.inBrackets() {
			e.pop()
		}
	case token.SequenceEntryType, token.MappingKeyType:
		e.enterBlock(t.Position.Column, t.Type == token.SequenceEntryType, next)
	case token.MappingValueType:
		if !e.inBrackets() {
			e.enterBlock(keyColumn(previous, t), false, next)
		}
		e.top().key, e.top().hasKey = len(previous.Value), true
	case token.DocumentHeaderType, token.DocumentEndType:
		e.markers++
	}
}

// keyColumn returns where the key of a colon starts, with its anchor or its tag.
func keyColumn(key, colon *token.Token) int {
	if key.Position.Line != colon.Position.Line {
		return colon.Position.Column
	}
	for key.Prev != nil && key.Prev.Position.Line == key.Position.Line && key.Prev.Indicator != token.BlockStructureIndicator {
		key = key.Prev
	}
	return key.Position.Column
}

// endEntry counts {a} and {a: } as empty.
func (e *extent) endEntry(last *token.Token) {
	top := e.top()
	isBareKey := !top.isList && !top.hasKey && last.Type != token.MappingStartType && last.Type != token.CollectEntryType
	if e.inBrackets() && (isBareKey || last.Type == token.MappingValueType) {
		e.emptyValues++
	}
	top.hasKey = false
}

// enterBlock takes a key or a dash at that column.
func (e *extent) enterBlock(column int, isDash bool, next *token.Token) {
	column = max(column, 1)
	// A list may stand at the column of the key that holds it.
	for e.top().column > column || (e.top().column == column && e.top().isList && !isDash) {
		e.pop()
	}
	if e.top().column != column || e.top().isList != isDash {
		e.push(column, isDash)
	}
	if !isDash {
		e.keyPairs += 2*e.top().keys + 1
		e.top().keys++
	}
	startsList := !isDash && next.Type == token.SequenceEntryType && next.Position.Column == column
	if next.Position.Column <= column && !startsList {
		e.emptyValues++
	}
}
