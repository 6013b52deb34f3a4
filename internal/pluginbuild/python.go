package pluginbuild

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	"github.com/trainhost/trainhost/internal/pluginbuild/python"
)

const pythonSource = "plugin.py"

// A plugin.py beside other source may be a script that goes with it, so the compiled languages come first.
func init() {
	register(language{name: "Python", marker: pythonSource, rank: 50, compile: compilePython})
}

func compilePython(ctx context.Context, j job) error {
	wasm, err := python.Build(ctx, filepath.Join(j.dir, cmp.Or(j.file, pythonSource)), j.options)
	if err != nil {
		return err
	}
	return os.WriteFile(j.module, wasm, 0o600)
}
