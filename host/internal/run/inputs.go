package run

import (
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/host/internal/plugin"
	"github.com/trainhost/trainhost/internal/pluginbuild/python"
)

// Inputs tells apart all that a run reads besides its job, wherever the files are. It shows accidents, not forgeries.
type Inputs struct {
	// Stock and Plugins are the digests of the modules.
	Stock, Plugins string
	// Rows has the fingerprints of the splits. They depend on Use, a digest of how the job uses the columns.
	Rows, Use string
	// Weights is the digest of the starting weights or of the pretrained model.
	Weights string
}

const none = "none"

func (p *prepared) admit(admit func(Inputs) error) error {
	if admit == nil {
		return nil
	}
	inputs, err := p.inputs()
	if err != nil {
		return err
	}
	return admit(inputs)
}

func (p *prepared) inputs() (Inputs, error) {
	spec, plugins := p.engine.job, p.engine.platform.plugins
	needs, err := model.Needs(spec, plugins.registry)
	if err != nil {
		return Inputs{}, err
	}
	use := fmt.Sprint(withoutPositions(needs), spec.Train.EarlyStopping != nil)
	inputs := Inputs{Stock: plugins.modules[0].SHA256, Plugins: digestOfPlugins(plugins.modules[1:]), Use: plugin.Digest([]byte(use))}
	fingerprints, err := p.data.fingerprints()
	if err != nil {
		return Inputs{}, err
	}
	inputs.Rows = strings.Join(fingerprints, ", evaluated on ")
	inputs.Weights, err = digestOfWeights(p.engine)
	return inputs, err
}

func digestOfPlugins(modules []loadedModule) string {
	if len(modules) == 0 {
		return none
	}
	var digests []string
	for _, module := range modules {
		if sources := python.Provenance(module.Wasm); sources != nil {
			digests = append(digests, "Python sources with SHA-256 "+plugin.Digest(sources))
		} else {
			digests = append(digests, "a module with SHA-256 "+module.SHA256)
		}
	}
	return strings.Join(digests, ", ")
}

func digestOfWeights(e *engine) (string, error) {
	if base := e.platform.base; base != nil {
		sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
		for _, name := range slices.Sorted(maps.Keys(base.Files)) {
			_, _ = sum.Write(base.Files[name]) // cannot fail
		}
		return fmt.Sprintf("weights with SHA-256 %s and other files with checksum %08x", e.job.Pretrained.SHA256, sum.Sum32()), nil
	}
	if e.job.Train.Init == "" {
		return none, nil
	}
	checksum, err := checksumOfStartingWeights(e.job.Train)
	return "files with checksum " + checksum, err
}
