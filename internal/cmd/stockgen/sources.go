package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const pluginsPath = "github.com/trainhost/trainhost/plugins/"

// stockPlugins are the import paths of the bundled plugins.
var stockPlugins = []string{
	pluginsPath + "architectures", pluginsPath + "batchnorm", pluginsPath + "layers", pluginsPath + "methods", pluginsPath + "optimizer",
}

// hashSources hashes the source of packages and of all that they import outside
// the standard library. Tests, line endings and the compiler's version do not count.
func hashSources(ctx context.Context, packages []string) (string, error) {
	const format = "{{if not .Standard}}{{.ImportPath}} {{.Dir}}{{end}}"
	list := exec.CommandContext(ctx, "go", append([]string{"list", "-deps", "-f", format}, packages...)...)
	list.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm")
	var stderr bytes.Buffer
	list.Stderr = &stderr
	listing, err := list.Output()
	if err != nil {
		return "", fmt.Errorf("go list: %w\n%s", err, &stderr)
	}
	hash := sha256.New()
	for _, line := range slices.Sorted(strings.Lines(string(listing))) {
		importPath, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
		// Reading the folder here lets go test's cache notice a new file.
		files, err := os.ReadDir(dir)
		if err != nil {
			return "", err
		}
		for _, file := range files {
			if filepath.Ext(file.Name()) != ".go" || strings.HasSuffix(file.Name(), "_test.go") {
				continue
			}
			source, err := os.ReadFile(filepath.Join(dir, file.Name()))
			if err != nil {
				return "", err
			}
			source = bytes.ReplaceAll(source, []byte("\r\n"), []byte("\n"))
			fmt.Fprintf(hash, "%s/%s %d\n%s", importPath, file.Name(), len(source), source)
		}
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), nil
}
