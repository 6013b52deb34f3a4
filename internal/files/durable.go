package files

import (
	"errors"
	"io/fs"
	"os"
	"regexp"
	"runtime"
	"syscall"
)

// SyncDir makes the names in a directory survive a power cut, where the system can.
func SyncDir(folder *os.Root) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	dir, err := folder.Open(".")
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
func RemoveScratch(folder *os.Root) {
	entries, _ := fs.ReadDir(folder.FS(), ".")
	for _, entry := range entries {
		if scratchName.MatchString(entry.Name()) {
			_ = folder.Remove(entry.Name())
		}
	}
}
