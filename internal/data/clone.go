package data

// Clone returns a set that shares the rows of s. MatchOutputs on either leaves the other as it is.
func (s *Set) Clone() *Set {
	encoding := *s.Encoding
	encoding.Columns = make([]*Column, len(s.Encoding.Columns))
	for i, column := range s.Encoding.Columns {
		encoding.Columns[i] = new(*column)
	}
	clone := *s
	clone.Encoding = &encoding
	clone.Train = s.Train.withEncoding(&encoding)
	clone.Test = s.Test.withEncoding(&encoding)
	clone.Validation = s.Validation.withEncoding(&encoding)
	return &clone
}

// withEncoding returns a copy of the split, which may be nil, whose columns refer to a copy of its encoding.
func (s *Split) withEncoding(e *Encoding) *Split {
	if s == nil {
		return nil
	}
	clone := *s
	clone.columns = nil
	for _, column := range s.columns {
		own := *column
		own.entry = e.Column(column.entry.Name)
		clone.columns = append(clone.columns, &own)
	}
	return &clone
}
