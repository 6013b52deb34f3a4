package sweep

import (
	"cmp"
	"context"
	"maps"

	"github.com/trainhost/trainhost/host/internal/oci"
	"github.com/trainhost/trainhost/host/internal/run"
	"github.com/trainhost/trainhost/host/internal/sweepdir"
	"github.com/trainhost/trainhost/internal/job"
)

// pullPlugins resolves each oci:// reference once, so that a tag which moves meanwhile, or before a resume, reaches no run.
func (s *sweep) pullPlugins(ctx context.Context, families []*family) error {
	for _, f := range families {
		spec, err := s.jobs.Job(f.first.values)
		if err == nil {
			s.options.Pulled, err = run.Pull(ctx, spec, s.withOwnCopies(spec))
		}
		if err != nil {
			return refuse(f.first, cmp.Or(context.Cause(ctx), err))
		}
	}
	return nil
}

// withOwnCopies returns the environment with the modules that a resumed sweep has for the job's references.
// One whose copy is lost is pulled again, and refused like any other module if it has changed.
func (s *sweep) withOwnCopies(spec *job.Job) run.Environment {
	env := s.options.Environment
	env.Pulled = run.Pulled{}
	maps.Copy(env.Pulled, s.options.Pulled)
	for _, source := range spec.Plugins {
		record, isRecorded := s.manifest.Pulled[source.Path]
		if !isRecorded || env.Pulled[source.Path] != nil {
			continue
		}
		if wasm := record.Read(s.options.Dir, cmp.Or(env.Limits.ModuleSize, run.DefaultLimits().ModuleSize)); wasm != nil {
			env.Pulled[source.Path] = &oci.Module{Pinned: record.From, Wasm: wasm}
		}
	}
	return env
}

// recordPulled comes before the manifest is written.
func (s *sweep) recordPulled() {
	if s.manifest.Pulled == nil {
		s.manifest.Pulled = map[string]sweepdir.Pulled{}
	}
	for reference, module := range s.options.Pulled {
		s.manifest.Pulled[reference] = sweepdir.NewPulled(module.Pinned, module.Wasm)
	}
}

// keepPulled comes once the directory is the sweep's.
func (s *sweep) keepPulled() error {
	for reference, module := range s.options.Pulled {
		if err := s.manifest.Pulled[reference].Write(s.options.Dir, module.Wasm); err != nil {
			return err
		}
	}
	return nil
}
