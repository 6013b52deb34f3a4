package host

import (
	"context"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/run"
)

// Module is what a plugin says of itself, and the facts of its file.
type Module struct {
	SHA256 string `json:"sha256"`
	Size   int    `json:"size"`
	abi.Description
}

// Inspect loads the module at path in the sandbox and returns its description. Of the options it uses Limits and Logger,
// and for an oci:// reference also AllowRegistries and Root.
func Inspect(ctx context.Context, path string, options Options) (Module, error) {
	module, err := run.Inspect(ctx, path, options.environment())
	if err != nil {
		return Module{}, publicError(err)
	}
	return Module{SHA256: module.SHA256, Size: len(module.Wasm), Description: module.Description}, nil
}
