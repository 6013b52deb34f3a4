package data

import (
	"encoding/json"
	"slices"

	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/job"
)

// version1 is the stored encoding of the first release, which had one input, x, and one target, y.
type version1 struct {
	X           Row              `json:"x"`
	Y           Row              `json:"y"`
	Resize      []int            `json:"resize"`
	ByteUnit    int              `json:"byte_unit"`
	Scale       float64          `json:"scale"`
	Standardize *Standardization `json:"standardize"`
	Labels      LabelKind        `json:"labels"`
	Classes     []string         `json:"classes"`
	Text        bool             `json:"text"`
	Table       *struct {
		table.Layout
		Inputs []table.Column `json:"inputs"`
		Labels []table.Column `json:"labels"`
	} `json:"table"`
}

// migrateVersion1 returns the current form of a stored version 1, which has yet to be checked.
func migrateVersion1(text []byte) (*Encoding, error) {
	var old version1
	if err := json.Unmarshal(text, &old); err != nil {
		return nil, err
	}
	x := &Column{
		Name: job.DefaultInput, Row: old.X, Input: true, Text: old.Text, Image: len(old.X.Shape) >= 2,
		Resize: old.Resize, ByteUnit: old.ByteUnit, Scale: old.Scale, Standardize: old.Standardize,
		OnWhite: old.Table == nil && !old.Text,
	}
	y := &Column{Name: job.DefaultTarget, Row: old.Y, Target: true, Text: old.Text, Labels: old.Labels, Classes: old.Classes}
	e := &Encoding{Version: encodingVersion, FirstVersion: 1, Columns: []*Column{x, y}}
	if old.Text {
		x.Classes = old.Classes
	}
	if old.Table != nil {
		e.Table = &old.Table.Layout
		x.Fields, y.Fields = old.Table.Inputs, old.Table.Labels
		for i := range x.Fields {
			x.Fields[i].RestoreLiteral()
		}
	}
	if err := x.check(); err != nil {
		return nil, err
	}
	x.Range = old.likelyRange()
	return e, nil
}

// likelyRange stands in for the range that version 1 did not store. That of floats shows only in what was done to bring them near 1.
func (old version1) likelyRange() *Range {
	level := 1 / old.Scale
	if old.Standardize != nil {
		level *= slices.Max(old.Standardize.Mean) + slices.Max(old.Standardize.Std)
	}
	switch {
	case old.ByteUnit == whiteByte:
		return &Range{High: 1}
	case old.ByteUnit == 1:
		return &Range{High: whiteByte, Whole: true}
	case len(old.X.Shape) > 1 && level >= beyondUnit && level <= 1.5*whiteByte:
		return &Range{High: whiteByte}
	}
	return nil
}

// BeganWithVersion1 reports whether the run's checkpoints count batches as version 1 made them. There the seed chose
// the held-out rows, an epoch's last batch could be of any size, and the end of a text that fills no window went unused.
func (e *Encoding) BeganWithVersion1() bool { return e.FirstVersion == 1 }

// readsAsVersion1 reports whether a source is the data of a run that began with version 1. Its checkpoints
// know their rows by a checksum, so those files must give the same bytes as they did then.
func (r request) readsAsVersion1(from job.Source) bool {
	if r.trained == nil || !r.trained.BeganWithVersion1() {
		return false
	}
	file := job.Source{Path: from.Path}
	return r.own || (r.newRows && (file.IsSame(r.config.Train) || file.IsSame(r.config.Test)))
}
