package pluginbuild

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// asinitEntry is where a project made by AssemblyScript's own asinit starts.
const asinitEntry = "assembly/index.ts"

func init() {
	for _, marker := range []string{"*.ts", asinitEntry} {
		register(language{name: "AssemblyScript", marker: marker, rank: 5, compile: compileAssemblyScript})
	}
}

func compileAssemblyScript(ctx context.Context, j job) error {
	entry, err := assemblyScriptEntry(os.DirFS(j.dir))
	if err != nil {
		return err
	}
	asc := tool{name: "asc", install: "Node.js, and then AssemblyScript: `npm install` in the plugin's folder, or `npm install -g assemblyscript`"}
	if local, err := exec.LookPath(filepath.Join(j.dir, "node_modules", ".bin", asc.name)); err == nil {
		asc.name = local
	}
	_, err = asc.run(ctx, j.dir, "./"+entry, "--outFile", j.module, "--optimize", "--enable", "simd", "--exportStart", "_initialize", "--noColors")
	return err
}

func assemblyScriptEntry(dir fs.FS) (string, error) {
	for _, name := range []string{asinitEntry, "index.ts", "plugin.ts"} {
		if _, err := fs.Stat(dir, name); err == nil {
			return name, nil
		}
	}
	names, _ := fs.Glob(dir, "*.ts")
	names = slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, ".d.ts") })
	if len(names) != 1 {
		return "", errors.New("cannot tell which .ts file is the entry; call it plugin.ts")
	}
	return names[0], nil
}
