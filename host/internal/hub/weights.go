package hub

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/trainhost/trainhost/internal/format/safetensors"
)

// Weights opens the model's safetensors, and downloads those that the cache lacks. The caller closes the set.
func (r *Repository) Weights(ctx context.Context) (*safetensors.Set, error) {
	if r.remote == nil {
		return safetensors.OpenSet(r.source.Folder)
	}
	path, err := r.fetchWeights(ctx)
	if err != nil {
		return nil, err
	}
	set, err := safetensors.OpenSet(path)
	if err != nil {
		return nil, fmt.Errorf("%v: %w", r.source, err)
	}
	for _, shard := range set.Shards() {
		set.KnowDigest(shard, sha256Of(shard))
	}
	return set, nil
}

// fetchWeights returns the path of the one file, or of the index.
func (r *Repository) fetchWeights(ctx context.Context) (string, error) {
	path, err := r.locate(ctx, safetensors.WeightsFile, maxShardBytes)
	if !errors.Is(err, fs.ErrNotExist) {
		return path, r.name(safetensors.WeightsFile, err)
	}
	isCertain := errors.Is(err, errMissing)
	content, indexErr := r.readFile(ctx, safetensors.IndexFile, safetensors.MaxIndexBytes)
	switch {
	case errors.Is(indexErr, fs.ErrNotExist) && !isCertain:
		return "", r.name(safetensors.WeightsFile, err)
	case errors.Is(indexErr, errMissing):
		others := r.remote.existing(ctx,
			"pytorch_model.bin", "pytorch_model.bin.index.json", safetensors.AdapterFile, "tf_model.h5", "flax_model.msgpack")
		return "", fmt.Errorf("%v %w", r.source, safetensors.ExplainAbsence(others))
	case indexErr != nil:
		return "", r.name(safetensors.IndexFile, indexErr)
	}
	index, err := safetensors.ParseIndex(content)
	if err != nil {
		return "", r.name(safetensors.IndexFile, err)
	}
	for _, shard := range index.Shards() {
		if _, err := r.remote.fetch(ctx, shard, present, maxShardBytes); err != nil {
			return "", r.name(shard, err)
		}
	}
	return r.remote.pointer(safetensors.IndexFile), nil
}
