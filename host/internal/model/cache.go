package model

import (
	"errors"
	"slices"
)

// maxPrograms bounds the cache. A training run needs fewer, so only a model that meets many batch sizes loses any.
const maxPrograms = 32

// signature is all that differs between a model's programs, since the types of a row are fixed.
type signature struct {
	mode *mode
	rows int
}

// programCache holds a model's compiled programs.
type programCache struct {
	// recent ends with the one that was used last.
	recent []*program
	// use is what each new program must fit beside, once the host has said.
	use *Use
}

// find returns the program with that signature, or nil.
func (c *programCache) find(s signature) *program {
	at := slices.IndexFunc(c.recent, func(p *program) bool { return p.signature == s })
	if at < 0 {
		return nil
	}
	p := c.recent[at]
	c.recent = append(slices.Delete(c.recent, at, at+1), p)
	return p
}

// findTrace returns a step that some program of the mode has traced for that shard size.
func (c *programCache) findTrace(mode *mode, shardRows int) (shardStep, bool) {
	for _, p := range c.recent {
		if step, found := p.traces[shardRows]; found && p.mode == mode {
			return step, true
		}
	}
	return shardStep{}, false
}

// add closes the program that has gone unused longest, if the cache is full.
func (c *programCache) add(p *program) error {
	c.recent = append(c.recent, p)
	if len(c.recent) > maxPrograms {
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
