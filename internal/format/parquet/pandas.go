package parquet

import (
	"encoding/json"
	"regexp"
)

// pandasMetadata is what pandas stores about a frame.
type pandasMetadata struct {
	// Each of IndexColumns is the name of a stored column, or a rangeIndex.
	IndexColumns []json.RawMessage `json:"index_columns"`
}

// rangeIndex is an index of evenly spaced numbers, which has no stored column.
type rangeIndex struct {
	Name  string `json:"name"`
	Start int64  `json:"start"`
	Stop  int64  `json:"stop"`
	Step  int64  `json:"step"`
}

// unnamedIndex matches what pyarrow, Dask and fastparquet call an index that has no name.
var unnamedIndex = regexp.MustCompile(`^(__index_level_\d+__|__null_dask_index__|index)$`)

// arrange sets the file's columns. pandas stores a frame's index after the other columns, where it would be taken for the label.
func (f *File) arrange(stored []*Column, metadata string) error {
	const perByte = 32 // of a list of the shortest values
	if err := f.admit(f.held.Load() + perByte*int64(len(metadata))); err != nil {
		return err
	}
	var frame pandasMetadata
	_ = json.Unmarshal([]byte(metadata), &frame) // other writers' files have none
	isIndex := map[string]bool{}
	for _, entry := range frame.IndexColumns {
		var name string
		var numbers rangeIndex
		switch {
		case json.Unmarshal(entry, &name) == nil:
			isIndex[name] = true
		case len(frame.IndexColumns) == 1 && json.Unmarshal(entry, &numbers) == nil && numbers.isNamedAndHas(f.Rows):
			f.Columns = append(f.Columns, &Column{Name: numbers.Name, kind: kindRowNumbers, rowNumbers: numbers})
		}
	}
	var others []*Column
	for _, c := range stored {
		// Tools that copy a file keep the column, and lose the metadata.
		isCopiedIndex := c.Name != "index"
		switch {
		case unnamedIndex.MatchString(c.Name) && (isIndex[c.Name] || isCopiedIndex):
			f.HasRowNames = true
		case isIndex[c.Name]:
			f.Columns = append(f.Columns, c)
		default:
			others = append(others, c)
		}
	}
	f.Columns = append(f.Columns, others...)
	return nil
}

// isNamedAndHas is false where another tool has left out rows, and kept the metadata.
func (index rangeIndex) isNamedAndHas(rows int64) bool {
	if index.Name == "" || index.Step == 0 {
		return false
	}
	last := index.Start + (rows-1)*index.Step
	if index.Step > 0 {
		return last < index.Stop && last+index.Step >= index.Stop
	}
	return last > index.Stop && last+index.Step <= index.Stop
}
