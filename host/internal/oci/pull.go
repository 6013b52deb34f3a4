package oci

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
)

// Module is what a reference stood for. Wasm has the digest that its manifest gives.
type Module struct {
	// Pinned is the reference with the manifest's digest, and any tag that led there.
	Pinned string
	Wasm   []byte

	// manifest is set if the cache lacks the module, and entry is then the name of its file there.
	manifest []byte
	entry    string
}

// Pull returns a module. It asks the registry what a tag stands for, and downloads what the cache lacks.
// It writes nothing: see Module.Keep.
func Pull(ctx context.Context, ref Reference, options Options) (*Module, error) {
	if err := Permit(ctx, ref, options); err != nil {
		return nil, err
	}
	if cached := readCache(ref, options.MaxSize); cached != nil {
		return cached, nil
	}
	module, err := newSession(ref, options).pull(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot pull %v: %w", ref, err)
	}
	options.inform("using %s", module.Pinned)
	return module, nil
}

func (s *session) pull(ctx context.Context) (*Module, error) {
	manifest, err := s.fetchManifest(ctx)
	if err != nil {
		return nil, err
	}
	layer, err := moduleLayer(manifest.content)
	if err != nil {
		return nil, fmt.Errorf("it is not a Wasm artifact: %s; push the module with `trainhost plugin push`, or with `oras push %s/%s:TAG "+
			"FILE.wasm:%s`", s.quote(err.Error()), s.ref.Registry, s.ref.Repository, layerMediaType)
	}
	if layer.Size > s.options.MaxSize {
		return nil, fmt.Errorf("the module has %s, and is larger than %s; if that is expected, raise --max-module-size",
			humanize.IBytes(uint64(layer.Size)), humanize.IBytes(uint64(s.options.MaxSize)))
	}
	pinned := s.ref
	pinned.Digest = manifest.Digest
	if cached := readCache(pinned, s.options.MaxSize); cached != nil {
		return cached, nil
	}
	s.options.inform("downloading %s, %s", s.ref.FileName(), humanize.IBytes(uint64(layer.Size)))
	wasm, err := content.FetchAll(ctx, s.repository.Blobs(), layer)
	if err != nil {
		return nil, s.explain(ctx, "the module's blob", err)
	}
	return &Module{Pinned: pinned.String(), Wasm: wasm, manifest: manifest.content, entry: entryName(pinned)}, nil
}

// fetchManifest returns a manifest that has the reference's digest, if that has one.
func (s *session) fetchManifest(ctx context.Context) (blob, error) {
	const part = "the manifest"
	if err := s.connect(ctx); err != nil {
		return blob{}, s.explain(ctx, part, err)
	}
	described, body, err := s.repository.FetchReference(ctx, s.repository.Reference.Reference)
	switch {
	case errors.Is(err, errdef.ErrNotFound) && s.ref.Digest != "":
		return blob{}, fmt.Errorf("the digest is not found in %s; check the name, and that the digest is the one that "+
			"`trainhost plugin push` printed, and not the module's SHA-256", s.ref.Registry)
	case errors.Is(err, errdef.ErrNotFound):
		return blob{}, fmt.Errorf("the tag %s is not found in %s; check the name and the tag: `oras repo tags %[2]s/%s` lists the tags",
			s.ref.Tag, s.ref.Registry, s.ref.Repository)
	case err != nil:
		return blob{}, s.explain(ctx, part, err)
	}
	defer body.Close()
	if described.Size > maxManifestBytes {
		return blob{}, fmt.Errorf("its manifest has %s, and the limit is %s; check that the reference names a plugin",
			humanize.IBytes(uint64(described.Size)), humanize.IBytes(maxManifestBytes))
	}
	text, err := content.ReadAll(body, described)
	if err != nil {
		return blob{}, s.explain(ctx, part, err)
	}
	return newBlob(ocispec.MediaTypeImageManifest, text), nil
}
