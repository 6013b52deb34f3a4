package pluginbuild

import (
	"io/fs"
	"os"
	"path/filepath"

	"github.com/trainhost/trainhost/abi"
)

// sdk returns the folder of a language's SDK: the plugin's own copy if it has the file entry, or else this
// program's. A single source file thus builds with nothing beside it.
func (j job) sdk(language, entry string) (string, error) {
	own := filepath.Join(j.dir, "sdk")
	if _, err := os.Stat(filepath.Join(own, entry)); err == nil {
		return own, nil
	}
	sources, err := fs.Sub(abi.SDKSources(), "sdk/"+language)
	if err != nil {
		return "", err
	}
	dir := filepath.Join(j.scratch, "sdk")
	return dir, os.CopyFS(dir, sources)
}
