package pluginbuild

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

func init() { register(language{name: "Go", marker: "*.go", compile: compileGo}) }

var goTool = tool{
	name:    "go",
	install: "Go from https://go.dev/dl",
	env:     []string{"GOOS=wasip1", "GOARCH=wasm", "GOWASM=", "CGO_ENABLED=0"},
}

// goMainDir is the package that imports a plugin. It exists only in an overlay,
// below the plugin's folder, so that it may import an internal package too.
const goMainDir = "_trainhost_main"

// BundleGo compiles several Go plugins into the one module output.
// They are given by import path, and resolved by the Go module that holds dir.
func BundleGo(ctx context.Context, dir string, packages []string, output string) error {
	return build(ctx, dir, output, func(ctx context.Context, j job) error { return linkGo(ctx, j, packages) })
}

// compileGo builds a library package whose init registers its components, or a package main that does.
func compileGo(ctx context.Context, j job) error {
	listing, err := goTool.run(ctx, j.dir, "list", "-find", "-buildvcs=false", "-f", "{{.Name}} {{.ImportPath}}", ".")
	if err != nil {
		return err
	}
	name, importPath, _ := strings.Cut(strings.TrimSpace(string(listing)), " ")
	if name == "main" {
		return goBuild(ctx, j, ".")
	}
	return linkGo(ctx, j, []string{importPath})
}

func linkGo(ctx context.Context, j job, packages []string) error {
	source := []byte("package main\n\n")
	for _, importPath := range packages {
		source = fmt.Appendf(source, "import _ %q\n", importPath)
	}
	source = append(source, "\nfunc main() {}\n"...)
	mainFile, overlayFile := filepath.Join(j.scratch, "main.go"), filepath.Join(j.scratch, "overlay.json")
	// The go command resolves a relative path here as it resolves the package, whatever links lead to the folder.
	overlay, err := json.Marshal(map[string]any{"Replace": map[string]string{filepath.Join(goMainDir, "main.go"): mainFile}})
	if err != nil {
		return err
	}
	if err := os.WriteFile(mainFile, source, 0o600); err != nil {
		return err
	}
	if err := os.WriteFile(overlayFile, overlay, 0o600); err != nil {
		return err
	}
	return goBuild(ctx, j, "-overlay", overlayFile, "./"+goMainDir)
}

// goBuild leaves out paths, symbols and version-control state, so that the same source and compiler give the same bytes.
func goBuild(ctx context.Context, j job, args ...string) error {
	flags := []string{"build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false", "-ldflags=-s -w -buildid=", "-o", j.module}
	_, err := goTool.run(ctx, j.dir, append(flags, args...)...)
	return err
}
