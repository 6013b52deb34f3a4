package files

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"syscall"
)

// SyncDir makes the names in a directory survive a power cut, where the system can.
func SyncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := dir.Sync(); !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}

var scratchName = regexp.MustCompile(`^\.[A-Z2-7]{26,}\.tmp$`)

// RemoveScratch removes what a killed Replace left in a directory. Nothing may be writing there.
func RemoveScratch(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if scratchName.MatchString(entry.Name()) {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}
