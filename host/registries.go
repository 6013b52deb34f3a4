package host

import (
	"context"
	"maps"
	"slices"

	"github.com/trainhost/trainhost/host/internal/oci"
	"github.com/trainhost/trainhost/host/internal/run"
	"github.com/trainhost/trainhost/internal/job"
)

// PulledPlugin is the module that a reference stood for when it was pulled.
type PulledPlugin struct {
	// Reference is as the job writes it, and Pinned is that with its digest.
	Reference, Pinned string
	Wasm              []byte
}

// PullPlugins pulls the modules that a job names with oci://, and returns them with those of Options.Pulled, which it does not pull again.
// Runs that get the result as their Options.Pulled share what each tag stood for, and contact no registry.
// Of the other options it uses AllowRegistries, Root, Limits and Logger.
func PullPlugins(ctx context.Context, j *Job, options Options) ([]PulledPlugin, error) {
	pulled, err := run.Pull(ctx, j.clone(), options.environment())
	if err != nil {
		return nil, publicError(err)
	}
	var plugins []PulledPlugin
	for _, reference := range slices.Sorted(maps.Keys(pulled)) {
		plugins = append(plugins, PulledPlugin{Reference: reference, Pinned: pulled[reference].Pinned, Wasm: pulled[reference].Wasm})
	}
	return plugins, nil
}

// PushPlugin checks that the module or the Python file at path loads, and uploads it to oci://REGISTRY/NAME:TAG with any login that
// Docker has stored. It returns that reference with its digest. Of the options it uses AllowRegistries, Root, Limits and Logger.
func PushPlugin(ctx context.Context, path, reference string, options Options) (string, error) {
	pinned, err := run.Push(ctx, path, reference, options.environment())
	return pinned, publicError(err)
}

func pulledModules(plugins []PulledPlugin) run.Pulled {
	pulled := run.Pulled{}
	for _, p := range plugins {
		pulled[p.Reference] = &oci.Module{Pinned: job.WithoutLogin(p.Pinned), Wasm: p.Wasm}
	}
	return pulled
}
