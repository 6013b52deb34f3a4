package model

import (
	"errors"
	"slices"

	"github.com/trainhost/trainhost/internal/data"
)

// maxPrograms bounds the cache. A training run needs fewer, so only a model that meets many batch sizes loses any.
const maxPrograms = 32

// programCache holds a model's compiled programs, by their purpose and the signature of their batches.
type programCache struct {
	// recent ends with the one that was used last.
	recent []*program
	// extra raises the bound for a step that has several programs.
	extra int
	// use is what each new program must fit beside, once the host has said.
	use *Use
}

// find returns the program of that purpose whose signature fits, or nil.
func (c *programCache) find(purpose *purpose, fits func(data.Signature) bool) *program {
	at := slices.IndexFunc(c.recent, func(p *program) bool { return p.purpose == purpose && fits(p.signature) })
	if at < 0 {
		return nil
	}
	p := c.recent[at]
	c.recent = append(slices.Delete(c.recent, at, at+1), p)
	return p
}

// findTrace returns a step that some program of that purpose has traced for such a shard.
func (c *programCache) findTrace(purpose *purpose, shard data.Signature) (traced, bool) {
	for _, p := range c.recent {
		step, found := p.traces[shard.Rows]
		if found && p.purpose == purpose && haveSameColumns(p.signature, shard) {
			return step, true
		}
	}
	return traced{}, false
}

func haveSameColumns(a, b data.Signature) bool {
	return slices.EqualFunc(a.Columns, b.Columns, data.ColumnType.Equal)
}

// add closes the program that has gone unused longest, if the cache is full.
func (c *programCache) add(p *program) error {
	c.recent = append(c.recent, p)
	if len(c.recent) > maxPrograms+c.extra {
		return c.remove(c.recent[0])
	}
	return nil
}

func (c *programCache) remove(p *program) error {
	c.recent = slices.DeleteFunc(c.recent, func(other *program) bool { return other == p })
	return p.Close()
}

// ClosePrograms frees every program. Those that are needed again are traced and compiled anew.
func (m *Model) ClosePrograms() (err error) {
	for _, p := range m.programs.recent {
		err = errors.Join(err, p.Close())
	}
	m.programs.recent = nil
	m.largest = largest{}
	return err
}
