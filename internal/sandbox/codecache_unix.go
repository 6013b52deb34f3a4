//go:build unix

package sandbox

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// checkPrivate makes sure that no other user can put code into dir, or swap it for another.
func checkPrivate(dir string) error {
	const othersWrite, groupWrite = 0o002, 0o020
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	if fileOwner(info) != os.Geteuid() || !info.IsDir() || info.Mode()&(othersWrite|groupWrite) != 0 {
		return fmt.Errorf("%s is not private to this user", dir)
	}
	// The parent may be writable for its group, which many systems give each user alone.
	if info, err = os.Stat(filepath.Dir(dir)); err != nil {
		return err
	}
	trusted := fileOwner(info) == os.Geteuid() || fileOwner(info) == 0
	if !trusted || info.Mode()&othersWrite != 0 && info.Mode()&fs.ModeSticky == 0 {
		return fmt.Errorf("other users can replace %s", dir)
	}
	return nil
}

func fileOwner(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }
