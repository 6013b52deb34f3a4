package rundir

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/trainhost/trainhost/internal/files"
)

// WriteModelFiles stores the configuration and the tokenizer of a pretrained model, by their names.
func (d *Dir) WriteModelFiles(contents map[string][]byte) error {
	folder, err := d.openFolder(modelFilesDir)
	if err != nil {
		return err
	}
	defer folder.Close()
	d.created = append(d.created, modelFilesDir)
	for name, content := range contents {
		d.created = append(d.created, filepath.Join(modelFilesDir, name))
		if err := files.ReplaceIn(folder, name, contentOf(content)); err != nil {
			return err
		}
	}
	return files.SyncDir(folder)
}

// ReadModelFiles returns those of the named files that WriteModelFiles stored in the run at dir. Each may have mostBytes.
func ReadModelFiles(dir string, names []string, mostBytes int64) (map[string][]byte, error) {
	contents := map[string][]byte{}
	for _, name := range names {
		path := filepath.Join(dir, modelFilesDir, name)
		err := checkInside(dir, path)
		if err == nil {
			contents[name], err = files.ReadBounded(path, mostBytes)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("the run is damaged: %s: %w", path, files.Cause(err))
		}
	}
	return contents, nil
}
