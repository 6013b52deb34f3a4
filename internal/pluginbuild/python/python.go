// Package python builds plugins that are written in Python. The result is an ordinary module, which holds an interpreter.
//
// A build has three stages. Each starts from the module of the one before, and each result is cached:
//
//  1. componentize-py initializes CPython with the standard library, and package link makes a module of that (base.go).
//  2. That module imports the SDK in the sandbox, and its memory afterwards becomes the data of a new module (stage.go).
//  3. That one imports the plugin in the same way, under the user's limits.
//
// So the author's code never meets componentize-py, whose initialization has no limits and can read and write folders,
// and an edit costs only the last stage. The folder runtime has the Python side.
package python

import (
	"context"
	"embed"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/sandbox"
)

//go:embed runtime/*.py runtime/plugin.wit
var runtimeFiles embed.FS

// Options are the conditions under which a plugin's top level runs. Zero values mean defaults.
type Options struct {
	Limits sandbox.Limits
	// Logger receives what it prints.
	Logger *zap.Logger
}

// IsSource reports whether a path names a Python file.
func IsSource(path string) bool { return strings.EqualFold(filepath.Ext(path), ".py") }

// Build returns the module of the plugin in the file at path.
// When the cause of an error is that componentize-py is missing, it matches exec.ErrNotFound.
func Build(ctx context.Context, path string, options Options) ([]byte, error) {
	return build(ctx, path, options, false)
}

// Module is Build, unless the cache has the module and none of the files that it was built from has changed. Then it needs no Python.
func Module(ctx context.Context, path string, options Options) ([]byte, error) {
	return build(ctx, path, options, true)
}

// IsBuiltFrom reports whether a module was built from the file at path and its imports as they are now, by any trainhost.
func IsBuiltFrom(wasm []byte, path string) bool {
	sources, err := openSources(path)
	if err != nil {
		return false
	}
	defer sources.close()
	return sources.match(wasm)
}

func build(ctx context.Context, path string, options Options, reuse bool) ([]byte, error) {
	if options.Logger == nil {
		options.Logger = zap.NewNop()
	}
	sources, err := openSources(path)
	if err != nil {
		return nil, err
	}
	defer sources.close()
	sdk, store := sdkFiles(), openCache(options.Logger)
	// The key has no path, so a folder that was moved or copied is not built again.
	key := cacheKey("plugin", baseFiles(), sdk, fileSet{sources.entry: sources.main})
	if reuse {
		if wasm := store.get(key); sources.match(wasm) {
			return wasm, nil
		}
	}
	interpreter, err := withSDK(ctx, store, sdk, options.Logger)
	if err != nil {
		return nil, err
	}
	wasm, err := stage{name: sources.entry, options: options, read: sources.read, isLast: true}.run(ctx, interpreter)
	if err != nil {
		return nil, err
	}
	if wasm, err = sources.stamp(wasm); err != nil {
		return nil, err
	}
	store.put(key, wasm)
	return wasm, nil
}

// withSDK returns the module of the second stage.
func withSDK(ctx context.Context, store cache, sdk fileSet, logger *zap.Logger) ([]byte, error) {
	version, err := toolVersion(ctx)
	if err != nil {
		return nil, err
	}
	tool := fileSet{toolName: []byte(version)}
	return store.once(ctx, cacheKey("sdk", tool, baseFiles(), sdk), func() ([]byte, error) {
		base, err := store.once(ctx, cacheKey("base", tool, baseFiles()), func() ([]byte, error) {
			logger.Info("preparing the Python interpreter, which is done once and takes about half a minute")
			return buildBase(ctx, version)
		})
		if err != nil {
			return nil, err
		}
		// This is our own code, and a busy machine must not fail it.
		options := Options{Limits: sandbox.Limits{Time: 10 * time.Minute}, Logger: logger}
		return stage{name: "the Python SDK", options: options, read: sdk.read}.run(ctx, base)
	})
}

// A fileSet maps paths to contents.
type fileSet map[string][]byte

func (s fileSet) paths() []string { return slices.Sorted(maps.Keys(s)) }

func (s fileSet) read(path string) (content []byte, found bool, err error) {
	content, found = s[path]
	return content, found, nil
}

// embedded returns the files in a folder of an embedded file system, where reading cannot fail.
func embedded(from fs.FS, folder, pattern string) fileSet {
	set := fileSet{}
	paths, _ := fs.Glob(from, folder+pattern)
	for _, path := range paths {
		if !strings.HasSuffix(path, "_test.go") {
			set[strings.TrimPrefix(path, folder)], _ = fs.ReadFile(from, path)
		}
	}
	return set
}

// sdkFiles returns what the second stage reads. The file without a name lists the SDK's modules.
func sdkFiles() fileSet {
	sdk := embedded(abi.SDKSources(), "sdk/python/", "trainhost/*.py")
	sdk[""] = []byte(strings.Join(sdk.paths(), " "))
	maps.Copy(sdk, embedded(runtimeFiles, "runtime/", "*.py"))
	return sdk
}
