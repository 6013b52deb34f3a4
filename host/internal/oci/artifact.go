package oci

// The layout is at https://tag-runtime.cncf.io/wgs/wasm/deliverables/wasm-oci-artifact/: an image manifest whose config has
// a media type of its own, and whose only layer is the module as it is.

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
)

const (
	configMediaType = "application/vnd.wasm.config.v0+json"
	layerMediaType  = "application/wasm"
	// maxManifestBytes is the size that the distribution specification has every registry accept.
	maxManifestBytes = 4 << 20
)

// acceptedConfigs has the layout's type, and the two that `oras push` writes when it is given no config.
var acceptedConfigs = []string{configMediaType, ocispec.MediaTypeEmptyJSON, "application/vnd.unknown.config.v1+json"}

type wasmConfig struct {
	Created      time.Time       `json:"created"`
	Architecture string          `json:"architecture"`
	OS           string          `json:"os"`
	LayerDigests []digest.Digest `json:"layerDigests"`
}

// blob is content, and how a manifest refers to it.
type blob struct {
	ocispec.Descriptor
	content []byte
}

func newBlob(mediaType string, data []byte) blob {
	return blob{content.NewDescriptorFromBytes(mediaType, data), data}
}

type artifact struct{ layer, config, manifest blob }

// pack depends on its arguments alone, so a module keeps its digest. The title is the file that `oras pull` writes.
func pack(wasm []byte, title string) (artifact, error) {
	a := artifact{layer: newBlob(layerMediaType, wasm)}
	a.layer.Annotations = map[string]string{ocispec.AnnotationTitle: title}
	config, err := json.Marshal(wasmConfig{
		Created: time.Unix(0, 0).UTC(), Architecture: "wasm", OS: "wasip1", LayerDigests: []digest.Digest{a.layer.Digest},
	})
	if err != nil {
		return artifact{}, err
	}
	a.config = newBlob(configMediaType, config)
	manifest, err := json.Marshal(ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2},
		MediaType: ocispec.MediaTypeImageManifest,
		Config:    a.config.Descriptor,
		Layers:    []ocispec.Descriptor{a.layer.Descriptor},
	})
	a.manifest = newBlob(ocispec.MediaTypeImageManifest, manifest)
	return a, err
}

// moduleLayer returns the layer of a manifest that describes one module. The error holds the manifest's own text.
// The config is not read: the loader checks all that it could say.
func moduleLayer(text []byte) (ocispec.Descriptor, error) {
	var manifest struct {
		ocispec.Manifest
		Manifests []json.RawMessage `json:"manifests"`
	}
	var err error
	switch {
	case json.Unmarshal(text, &manifest) != nil || manifest.SchemaVersion != 2:
		err = errors.New("its manifest is not an OCI manifest")
	case manifest.Manifests != nil:
		err = errors.New("it is an index of several images")
	case len(manifest.Layers) != 1:
		err = fmt.Errorf("it has %d layers, and not one", len(manifest.Layers))
	case manifest.Layers[0].MediaType != layerMediaType:
		err = fmt.Errorf("its layer has the media type \"%s\", and not %s", manifest.Layers[0].MediaType, layerMediaType)
	case !slices.Contains(acceptedConfigs, manifest.Config.MediaType):
		err = fmt.Errorf("its config has the media type \"%s\", and not %s", manifest.Config.MediaType, configMediaType)
	case !digestPattern.MatchString(manifest.Layers[0].Digest.String()) || manifest.Layers[0].Size < 0:
		err = errors.New("its layer has no size or no SHA-256 digest")
	default:
		return manifest.Layers[0], nil
	}
	return ocispec.Descriptor{}, err
}
