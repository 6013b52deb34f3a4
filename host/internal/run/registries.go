package run

// Modules that a job names with oci:// are pulled here, before anything else is read or contacted. Loading only looks up
// what was pulled, so nothing that skips this step, such as a finished run's job.yaml, can cause a contact.

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/host/internal/oci"
	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/internal/job"
)

// Pulled holds modules by their references, as jobs write those.
type Pulled map[string]*oci.Module

// Pull adds the modules of a job to those of the environment, and checks that each new one loads.
func Pull(ctx context.Context, spec *job.Job, env Environment) (Pulled, error) {
	isNew := func(source job.Plugin) bool { return source.IsInRegistry() && env.Pulled[source.Path] == nil }
	if !slices.ContainsFunc(spec.Plugins, isNew) {
		return env.Pulled, nil
	}
	p, err := openPluginsAlone(ctx, env)
	if err != nil {
		return nil, err
	}
	defer p.registry.Close()
	if err := p.pull(ctx, spec.Plugins, env); err != nil {
		return nil, err
	}
	for _, source := range spec.Plugins {
		if !isNew(source) {
			continue
		}
		if _, err := p.loadFile(ctx, source); err != nil {
			return nil, err
		}
	}
	return p.pulled, nil
}

// Push uploads the module at path, once it has loaded in the sandbox. It returns the reference with its digest.
func Push(ctx context.Context, path, target string, env Environment) (string, error) {
	if job.IsReference(path) && !job.IsReference(target) {
		return "", job.Position{}.Errorf("the module comes first, and then the reference that it is pushed to")
	}
	ref, err := oci.ParseTarget(target)
	if err != nil {
		return "", job.Position{}.Errorf("%w", err)
	}
	module, err := Inspect(ctx, path, env)
	if err != nil {
		return "", err
	}
	title := strings.TrimSuffix(module.Name, filepath.Ext(module.Name)) + ".wasm"
	pinned, err := oci.Push(ctx, module.Wasm, title, ref, env.registryOptions(true, 0))
	if err != nil {
		return "", err
	}
	return pinned.String(), nil
}

func (env Environment) registryOptions(isChosen bool, maxSize int64) oci.Options {
	return oci.Options{
		IsChosen: isChosen, Allowed: env.AllowRegistries, IsConfined: env.Root != "", MaxSize: maxSize,
		Inform: func(message string) { notices{env.Logger}.inform("%s", message) },
	}
}

// pullForRun has the leader pull for all ranks, so that they agree on a tag and only one needs a login.
// A resumed run pulls nothing that it has a copy of.
func pullForRun(ctx context.Context, spec *job.Job, plugins *plugins, env Environment, prior priorRun, c coordinator) error {
	var wanted []job.Plugin
	for _, source := range spec.Plugins {
		if !source.IsInRegistry() {
			continue
		}
		if prior.exists() && source.Pos.Origin == rundir.JobPath(prior.dir.Path) {
			return source.Pos.Errorf("%w", rundir.ErrReference)
		}
		if _, isKept := prior.copyOf(source); !isKept {
			wanted = append(wanted, source)
		}
	}
	if c.leads() {
		if err := plugins.pull(ctx, wanted, env); err != nil {
			return err
		}
	}
	if err := c.sharePulled(ctx, plugins); err != nil {
		return err
	}
	for _, source := range wanted {
		if plugins.pulled[source.Path] == nil {
			return source.Pos.Errorf("the job of rank 0 does not name %s; start all ranks with the same command and job file", source.Path)
		}
	}
	return nil
}

// pull gets the sources that are in registries. If one of them may not be contacted, none is.
func (p *plugins) pull(ctx context.Context, sources []job.Plugin, env Environment) error {
	type request struct {
		source  job.Plugin
		ref     oci.Reference
		options oci.Options
	}
	var requests []request
	for _, source := range sources {
		isSame := func(r request) bool { return r.source.Path == source.Path }
		if !source.IsInRegistry() || p.pulled[source.Path] != nil || slices.ContainsFunc(requests, isSame) {
			continue
		}
		ref, err := oci.ParseReference(source.Path)
		if err != nil {
			return source.Pos.Errorf("%w", err)
		}
		isChosen := slices.ContainsFunc(sources, func(s job.Plugin) bool { return s.Path == source.Path && s.Pos.Line == 0 })
		options := env.registryOptions(isChosen, p.maxSize)
		if err := oci.Permit(ctx, ref, options); err != nil {
			return cmp.Or(ctx.Err(), source.Pos.Errorf("%w", err))
		}
		requests = append(requests, request{source, ref, options})
	}
	for _, r := range requests {
		module, err := oci.Pull(ctx, r.ref, r.options)
		if err != nil {
			return cmp.Or(ctx.Err(), r.source.Pos.Errorf("%w", err))
		}
		p.pulled[r.source.Path] = module
	}
	return nil
}

// copyOf returns the module that a resumed run got for a reference, wherever its tag points now.
func (p priorRun) copyOf(source job.Plugin) (job.Plugin, bool) {
	if p.resumed == nil || !source.IsInRegistry() {
		return job.Plugin{}, false
	}
	ref, err := oci.ParseReference(source.Path)
	if err != nil {
		return job.Plugin{}, false
	}
	for _, own := range p.resumed.job.Plugins {
		pinned, err := oci.ParseReference(own.From)
		isSame := err == nil && ref.ResolvedTo(pinned)
		if source.SHA256 != "" {
			isSame = source.SHA256 == own.SHA256
		}
		if isSame {
			return own, true
		}
	}
	return job.Plugin{}, false
}
