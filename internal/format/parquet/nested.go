package parquet

// A nested column is stored as its leaves. Each entry of a leaf has two levels: the definition level says how many of
// the optional and repeated nodes on the leaf's path are there, and the repetition level says which of the repeated ones
// starts a new item, or with 0 that a new row starts. So each entry names one path through its row. The leaves are read one
// after the other, each entry adds what is missing of its path to the row's tree, and the trees are then written as JSON.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"unicode/utf8"
	"unsafe"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"
)

// mostNesting is how deep a column's schema may be. A list takes two levels.
const mostNesting = 64

type levelPair struct{ definition, repetition int32 }

// shape is a node of a column's schema.
type shape struct {
	element  format.SchemaElement
	children []*shape
	// index is its place among its parent's children, and levels are those of an entry that has it.
	index  int
	levels levelPair
}

func (s *shape) isRepeated() bool { return s.element.RepetitionType.V == format.Repeated }

// tree is a value: the JSON of a leaf, the items of a repeated node, or the members of a group. Nil is null.
type tree struct {
	text  []byte
	parts []*tree
}

// IsNested reports whether the column is one for ReadNested.
func (c *Column) IsNested() bool { return c.unreadable == errNested } //nolint:errorlint // it is never wrapped

// ReadNested visits each row of a nested column as JSON, which is valid for the call. A struct lacks its members that are null.
func (f *File) ReadNested(ctx context.Context, c *Column, visit func(row []byte) error) error {
	a := &assembler{file: f, leaf: c.leaf}
	defer func() { f.held.Add(-a.held) }()
	root, _, err := parseShape(c.schema, levelPair{}, 0)
	if err == nil {
		err = a.readLeaves(ctx, []*shape{root})
	}
	if _, ok := errors.AsType[*damagedError](err); ok {
		return fmt.Errorf("column %.60q: %w", c.Name, err)
	}
	var text []byte
	for row := 0; row < len(a.rows) && err == nil; row++ {
		text = root.appendField(text[:0], a.rows[row])
		err = visit(text)
	}
	return err
}

// parseShape returns the node that starts a schema, and the elements after its last descendant. listColumns has counted them.
func parseShape(schema []format.SchemaElement, levels levelPair, depth int) (_ *shape, rest []format.SchemaElement, err error) {
	if depth > mostNesting {
		return nil, nil, &UnreadableError{Holds: fmt.Sprintf("values nested over %d deep", mostNesting), WayOut: "store them as JSON"}
	}
	s := &shape{element: schema[0], levels: levels}
	if s.isRepeated() {
		s.levels.repetition++
	}
	if s.element.RepetitionType.V != format.Required {
		s.levels.definition++
	}
	rest = schema[1:]
	for i := range int(s.element.NumChildren.V) {
		var child *shape
		child, rest, err = parseShape(rest, s.levels, depth+1)
		if err != nil {
			return nil, nil, err
		}
		child.index = i
		s.children = append(s.children, child)
	}
	return s, rest, nil
}

// assembler builds the rows of one column.
type assembler struct {
	file *File
	rows []*tree
	held int64
	// leaf is the place of the one that is being read among the chunks of a row group, and path leads to it.
	leaf int
	path []*shape
	// at has the row of the last entry, and then its item at each repetition level.
	at [mostNesting + 2]int
}

func (a *assembler) hold(bytes int) error {
	a.held += int64(bytes)
	return a.file.admit(a.file.held.Add(int64(bytes)))
}

// readLeaves reads those below the last node of a path.
func (a *assembler) readLeaves(ctx context.Context, path []*shape) error {
	node := path[len(path)-1]
	for _, child := range node.children {
		if err := a.readLeaves(ctx, append(slices.Clip(path), child)); err != nil {
			return err
		}
	}
	if !isLeaf(node.element) {
		return nil
	}
	plain := node.element
	plain.RepetitionType.V = format.Required
	c := describe(plain, a.leaf)
	c.highest = node.levels
	c.isOptional = node.levels.definition > 0
	a.path = path
	a.at[0] = -1
	a.leaf++
	if err := a.file.eachDataPage(ctx, c, a.addPage); err != nil {
		return err
	}
	if int64(a.at[0]+1) != a.file.Rows {
		return damaged("it has %d rows, and the footer claims %d", a.at[0]+1, a.file.Rows)
	}
	return nil
}

// decodeLevels gives zeros where the highest level is 0, since those are not stored.
func (r *pageReader) decodeLevels(levels *[]int32, data []byte, highest int32, count int) error {
	if highest == 0 {
		err := resize(r, levels, count, 4)
		clear(*levels)
		return err
	}
	if err := r.decodeRuns(levels, data, bits.Len32(uint32(highest)), count); err != nil {
		return err
	}
	if slices.ContainsFunc(*levels, func(level int32) bool { return level < 0 || level > highest }) {
		return damaged("a page has a level that its schema lacks")
	}
	return nil
}

func (a *assembler) addPage(r *pageReader, page dataPage) error {
	highest := r.column.highest
	if err := r.decodeLevels(&r.repetitions, page.repetitions, highest.repetition, page.rows); err != nil {
		return err
	}
	if err := r.decodeLevels(&r.levels, page.levels, highest.definition, page.rows); err != nil {
		return err
	}
	count := 0
	for _, level := range r.levels {
		if level == highest.definition {
			count++
		}
	}
	decoded, err := r.decodeValues(page.encoding, page.values, count)
	if err != nil {
		return err
	}
	next := 0
	for i, definition := range r.levels {
		leaf, err := a.addPath(levelPair{definition: definition, repetition: r.repetitions[i]})
		if err == nil && leaf != nil {
			err = a.setLeaf(leaf, r.column, &decoded, next)
			next++
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// addPath returns the leaf that an entry leads to, or nil if its path ends at a null or an empty list.
func (a *assembler) addPath(entry levelPair) (*tree, error) {
	if a.at[0] < 0 && entry.repetition > 0 {
		return nil, damaged("its first value continues a list")
	}
	a.at[entry.repetition]++
	clear(a.at[entry.repetition+1:])
	slot, err := a.part(&a.rows, a.at[0])
	for depth := 0; depth < len(a.path) && err == nil; depth++ {
		node := a.path[depth]
		if entry.definition < node.levels.definition {
			return nil, nil
		}
		if depth > 0 {
			slot, err = a.part(&grown(slot).parts, node.index)
		}
		if node.isRepeated() && err == nil {
			slot, err = a.part(&grown(slot).parts, a.at[node.levels.repetition])
		}
		if err == nil && *slot == nil {
			grown(slot)
			err = a.hold(len(node.element.Name)) // in the row's JSON
		}
	}
	if err != nil {
		return nil, err
	}
	return *slot, nil
}

// grown returns the tree in a slot, which is a new one if the slot was empty.
func grown(slot **tree) *tree {
	if *slot == nil {
		*slot = &tree{}
	}
	return *slot
}

// part returns a slot of a list, which grows to have it.
func (a *assembler) part(parts *[]*tree, index int) (**tree, error) {
	const bytesPerPart = int(unsafe.Sizeof(tree{}) + 2*unsafe.Sizeof(&tree{}))
	if lacking := index + 1 - len(*parts); lacking > 0 {
		if err := a.hold(lacking * bytesPerPart); err != nil {
			return nil, err
		}
		*parts = append(*parts, make([]*tree, lacking)...)
	}
	return &(*parts)[index], nil
}

func (a *assembler) setLeaf(leaf *tree, c *Column, page *values, index int) error {
	value := page.at(index)
	const copies = 2 // one is in the row's JSON
	if err := a.hold(copies * len(value)); err != nil {
		return err
	}
	if isLong(value) {
		if err := a.file.allowance.Spend(len(value)); err != nil {
			return err
		}
	}
	switch {
	case c.IsNested() && json.Valid(value): // of the logical type JSON
		leaf.text = slices.Clone(value)
	case c.kind == kindText && utf8.Valid(value):
		leaf.text, _ = json.Marshal(view(value))
	case c.kind == kindBool:
		leaf.text = strconv.AppendBool(nil, value[0] != 0)
	case c.kind == kindSigned, c.kind == kindUnsigned && signed(value) >= 0:
		leaf.text = strconv.AppendInt(nil, signed(value), 10)
	case c.kind == kindFloat:
		var number [1]float64
		page.floats(index, number[:])
		if !math.IsNaN(number[0]) && !math.IsInf(number[0], 0) {
			leaf.text = strconv.AppendFloat(nil, number[0], 'g', -1, max(8*c.width, 32))
		}
	default:
		return &UnreadableError{Holds: fmt.Sprintf("values under %.60q that JSON has no type for", c.Name), WayOut: errBytes.WayOut}
	}
	return nil
}

// appendField writes the value of a node, which is a list if the node is repeated.
func (s *shape) appendField(text []byte, value *tree) []byte {
	if s.isRepeated() {
		return appendList(text, value, s.appendValue)
	}
	return s.appendValue(text, value)
}

func appendList(text []byte, list *tree, appendItem func([]byte, *tree) []byte) []byte {
	text = append(text, '[')
	for i := 0; list != nil && i < len(list.parts); i++ {
		if i > 0 {
			text = append(text, ',')
		}
		text = appendItem(text, list.parts[i])
	}
	return append(text, ']')
}

// member returns the value of a group's child, or nil.
func (t *tree) member(index int) *tree {
	if t == nil || index >= len(t.parts) {
		return nil
	}
	return t.parts[index]
}

// appendValue writes one value of a node.
func (s *shape) appendValue(text []byte, value *tree) []byte {
	switch {
	case value == nil, isLeaf(s.element) && value.text == nil:
		return append(text, "null"...)
	case isLeaf(s.element):
		return append(text, value.text...)
	case s.isList():
		return appendList(text, value.member(0), s.children[0].appendItem)
	}
	text = append(text, '{')
	start := len(text)
	for i, child := range s.children {
		if value.member(i) == nil {
			continue
		}
		if len(text) > start {
			text = append(text, ',')
		}
		name, _ := json.Marshal(child.element.Name)
		text = append(text, name...)
		text = child.appendField(append(text, ':'), value.member(i))
	}
	return append(text, '}')
}

// isList reports whether the node only wraps a repeated one. A map is a list of keys and values.
func (s *shape) isList() bool {
	if len(s.children) != 1 || !s.children[0].isRepeated() {
		return false
	}
	switch s.element.LogicalType.Value.(type) {
	case *format.ListType, *format.MapType:
		return true
	}
	converted := s.element.ConvertedType
	return converted.Valid && (converted.V == deprecated.List || converted.V == deprecated.Map)
}

// appendItem writes an item of a list, which is the one child of the repeated node. Older writers leave that level out.
func (s *shape) appendItem(text []byte, item *tree) []byte {
	if len(s.children) == 1 && s.element.Name != "array" {
		return s.children[0].appendField(text, item.member(0))
	}
	return s.appendValue(text, item)
}
