package pluginbuild

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"strings"
)

const watMarker = "*.wat"

// A .wat file beside other source is a listing of what that compiled to, so this language comes last.
func init() {
	register(language{name: "WebAssembly text", marker: watMarker, rank: 100, compile: compileWAT})
}

func compileWAT(ctx context.Context, j job) error {
	names, _ := fs.Glob(os.DirFS(j.dir), watMarker)
	if len(names) != 1 {
		return fmt.Errorf("a module is one .wat file, but there are %s; give each a folder", strings.Join(names, ", "))
	}
	wat2wasm := tool{name: "wat2wasm", install: "WABT, the package wabt in Debian and Homebrew"}
	_, err := wat2wasm.run(ctx, j.dir, "./"+names[0], "--debug-names", "-o", j.module)
	return err
}
