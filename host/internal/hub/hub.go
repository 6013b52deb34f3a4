// Package hub gives the files of a published model, from a folder or from the Hugging Face hub.
//
// The hub is reached through huggingface_hub's cache and variables, so neither program fetches what the other has.
// All that a server says is untrusted, and the token goes to the hub's own origin alone.
//
// Start with Repository, here. remote.go decides between the cache (cache.go) and the network (client.go, download.go).
package hub

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/format/safetensors"
)

// ConfigFile describes a model. Every model of transformers has one.
const ConfigFile = "config.json"

const (
	// MaxFileBytes bounds what ReadFile returns. The largest tokenizer.json files have about 35 MiB.
	MaxFileBytes = 256 << 20
	// maxShardBytes bounds a file of weights. The hub takes none of over 500 GB.
	maxShardBytes = 1 << 40
)

// Options says who hears of downloads. Either may be nil. Both are called by the goroutine that called the Repository.
type Options struct {
	// Progress is called when a download starts, at most ten times a second, and once it is verified.
	Progress func(Progress)
	// Inform gets a line, safe to show, about a wait, another attempt, or the cache standing in for the hub.
	Inform func(message string)
}

// Progress is the state of one file's download. In its last report, and only there, Done equals Total.
type Progress struct {
	File string
	// Done and Total count bytes. Total is negative until the end if the hub gave no size.
	Done, Total int64
}

// Repository is a folder, or one commit of a model on the hub. It holds nothing open, and serves one call at a time.
type Repository struct {
	source Source
	// remote is nil for a folder.
	remote *remote
}

// Open checks that a source exists, and pins its revision, so that all files come from one commit. It downloads nothing.
func Open(ctx context.Context, source Source, options Options) (*Repository, error) {
	if source.IsFolder() {
		if err := checkFolder(source.Folder); err != nil {
			return nil, err
		}
		return &Repository{source: source}, nil
	}
	remote, err := newRemote(source, options, os.Getenv)
	if err != nil {
		return nil, err
	}
	return openRemote(ctx, remote)
}

func openRemote(ctx context.Context, remote *remote) (*Repository, error) {
	if err := remote.pin(ctx); err != nil {
		return nil, fmt.Errorf("%v: %w", remote.source, err)
	}
	return &Repository{source: remote.source, remote: remote}, nil
}

func checkFolder(folder string) error {
	info, err := os.Stat(folder)
	switch {
	case errors.Is(err, fs.ErrNotExist) && namePattern.MatchString(folder):
		return fmt.Errorf("there is no folder %s; for the model of that name on the hub, write %s%[1]s", folder, Prefix)
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("there is no folder %s; name a model's folder, or write hf:OWNER/NAME for one on the hub", folder)
	case err != nil:
		return fmt.Errorf("%s: %w", folder, files.Cause(err))
	case !info.IsDir():
		return fmt.Errorf("%s is a file; name a folder with %s and %s, as transformers saves it",
			folder, ConfigFile, safetensors.WeightsFile)
	case files.IsRun(folder) && !hasConfig(folder):
		return fmt.Errorf("%s is a run directory, and no model's folder; make one with `trainhost export %[1]s --format hf -o FOLDER`", folder)
	}
	return nil
}

func hasConfig(folder string) bool {
	_, err := os.Lstat(filepath.Join(folder, ConfigFile))
	return err == nil
}

// Revision returns the commit, or nothing for a folder.
func (r *Repository) Revision() string {
	if r.remote == nil {
		return ""
	}
	return r.remote.commit
}

// Pinned returns the source with its commit as the revision.
func (r *Repository) Pinned() Source {
	pinned := r.source
	pinned.Revision = r.Revision()
	return pinned
}

// ReadFile returns a file other than the weights. If the model has none of that name, the error matches fs.ErrNotExist.
func (r *Repository) ReadFile(ctx context.Context, name string) ([]byte, error) {
	content, err := r.readFile(ctx, name, MaxFileBytes)
	if name == ConfigFile && errors.Is(err, fs.ErrNotExist) {
		// An adapter or a GGUF file comes without one, and that is the better thing to say.
		if names := r.otherWeights(ctx); len(names) > 0 {
			return nil, fmt.Errorf("%v %w", r.source, safetensors.ExplainAbsence(names))
		}
	}
	return content, r.name(name, err)
}

func (r *Repository) name(file string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%v: %s: %w", r.source, file, files.Cause(err))
}

func (r *Repository) readFile(ctx context.Context, name string, limit int64) ([]byte, error) {
	path, err := r.locate(ctx, name, limit)
	if err != nil {
		return nil, err
	}
	info, err := files.StatRegular(path)
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Lstat(path); err == nil {
			return nil, errors.New("it is a link to a file that is gone; copy the model again, following links, as `cp -L` does")
		}
	}
	if err != nil {
		return nil, err
	}
	if info.Size() > limit {
		return nil, tooLarge(info.Size(), limit)
	}
	content, err := files.ReadBounded(path, limit)
	if bytes.HasPrefix(content, []byte("version https://git-lfs")) {
		return nil, files.Diagnose(content)
	}
	return content, err
}

// locate returns a file's path on this machine.
func (r *Repository) locate(ctx context.Context, name string, limit int64) (string, error) {
	if !files.IsPortableName(name) {
		return "", errors.New("that is not the name of a file within the model's folder")
	}
	if r.remote == nil {
		return r.source.Folder + string(filepath.Separator) + filepath.FromSlash(name), nil
	}
	return r.remote.fetch(ctx, name, r.remote.cache.presenceOf(r.remote.commit, name), limit)
}

// otherWeights names what a model has in place of safetensors weights, as far as that can be told.
func (r *Repository) otherWeights(ctx context.Context) []string {
	if r.remote != nil {
		return r.remote.existing(ctx, safetensors.AdapterFile, "adapter_model.bin")
	}
	var names []string
	entries, _ := os.ReadDir(r.source.Folder)
	for _, entry := range entries {
		switch name := entry.Name(); {
		case name == safetensors.WeightsFile, name == safetensors.IndexFile:
			return nil
		case name == safetensors.AdapterFile, name == "adapter_model.bin", filepath.Ext(name) == ".gguf":
			names = append(names, name)
		}
	}
	return names
}
