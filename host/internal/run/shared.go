package run

import (
	"context"
	"reflect"
	"slices"
	"sync"

	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/sandbox"
)

// Shared keeps what takes a short run most of its time, for others with the same environment: modules, their code, and data.
// So a module that is rebuilt meanwhile does not reach them either. The zero value is ready to use, and nil keeps nothing.
type Shared struct {
	code sandbox.SharedCode

	modulesLock sync.Mutex
	modules     map[string][]byte // by path

	// Only the latest set is kept, so that its memory is always within what some run has counted.
	dataLock sync.Mutex
	request  dataRequest
	set      *data.Set
}

// dataRequest is all that the result of data.Load depends on, within one environment.
type dataRequest struct {
	config  job.Data
	options data.Options
}

// Close frees the code.
func (s *Shared) Close() { s.code.Close() }

func (s *Shared) withCode(ctx context.Context) context.Context {
	if s == nil {
		return ctx
	}
	return s.code.Context(ctx)
}

// module calls read unless it has the source's bytes.
func (s *Shared) module(source job.Plugin, read func() ([]byte, error)) ([]byte, error) {
	if s == nil || source.SHA256 != "" { // such as a resumed run's own copy
		return read()
	}
	s.modulesLock.Lock()
	defer s.modulesLock.Unlock()
	if wasm, ok := s.modules[source.Path]; ok {
		return wasm, nil
	}
	wasm, err := read()
	if err == nil && len(s.modules) < sandbox.MostShared {
		if s.modules == nil {
			s.modules = map[string][]byte{}
		}
		s.modules[source.Path] = wasm
	}
	return wasm, err
}

// loadData is data.Load. Runs that ask at once wait for each other, as they mostly ask for the same.
func (s *Shared) loadData(ctx context.Context, config job.Data, options data.Options) (*data.Set, error) {
	if s == nil || options.Tokens != nil { // a tokenizer lasts only as long as its run
		return data.Load(ctx, config, options)
	}
	request := dataRequest{config: config, options: options}
	request.options.Needs = withoutPositions(options.Needs)
	request.options.Inform = nil
	request.options.Supplied = nil
	request.options.Seed = 0 // it matters only to an old run that is resumed
	s.dataLock.Lock()
	defer s.dataLock.Unlock()
	if s.set == nil || !reflect.DeepEqual(request, s.request) {
		s.set = nil
		set, err := data.Load(ctx, config, options)
		if err != nil {
			return nil, err
		}
		s.request = request
		s.set = set
	}
	return s.set.Clone(), nil
}

func withoutPositions(needs []data.Need) []data.Need {
	needs = slices.Clone(needs)
	for i := range needs {
		needs[i].Pos = job.Position{}
	}
	return needs
}
