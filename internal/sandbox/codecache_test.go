package sandbox

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
)

// fillCache caches size bytes for a module, and returns its directory.
func fillCache(root, wasm string, size int) (entry string, err error) {
	err = useCodeCache(root, []byte(wasm), func(dir string) error {
		entry = dir
		return os.WriteFile(filepath.Join(dir, "code"), make([]byte, size), 0o600)
	})
	return entry, err
}

func TestCacheLocation(t *testing.T) {
	setHome := func(dir string) {
		for _, name := range []string{"HOME", "XDG_CACHE_HOME", "LocalAppData"} {
			t.Setenv(name, dir)
		}
	}
	wantUnder := func(root, want string) {
		t.Helper()
		if entry, err := fillCache(root, "a", 1); err != nil || !strings.HasPrefix(entry, want) {
			t.Errorf("cached in %q, %v; want it under %s", entry, err, want)
		}
	}
	t.Setenv("TRAINHOST_CACHE", "")
	setHome("")
	if entry, err := fillCache("", "a", 1); err == nil || entry != "" {
		t.Errorf("without a home, cached in %q, %v", entry, err)
	}
	home, fromEnvironment, given := t.TempDir(), t.TempDir(), t.TempDir()
	setHome(home)
	wantUnder("", home)
	t.Setenv("TRAINHOST_CACHE", fromEnvironment)
	wantUnder("", fromEnvironment)
	wantUnder(given, given)
}

func TestCacheThatOthersCanWriteIsNotUsed(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no permission bits")
	}
	for _, open := range []string{".", "compiled"} {
		root := t.TempDir()
		if _, err := fillCache(root, "a", 1); err != nil {
			t.Fatal(err)
		}
		if err := os.Chmod(filepath.Join(root, open), 0o777); err != nil {
			t.Fatal(err)
		}
		if entry, err := fillCache(root, "a", 1); err == nil || entry != "" {
			t.Errorf("with %s open to all, cached in %q, %v", open, entry, err)
		}
	}
}

func TestTrimRemovesWhatWasUsedLongestAgo(t *testing.T) {
	root := t.TempDir()
	var entries []string
	for age, wasm := range []string{"new", "middle", "old", "oldest but in use"} {
		entry, err := fillCache(root, wasm, 100_000)
		if err == nil {
			err = os.Chtimes(entry, time.Time{}, time.Now().Add(-time.Duration(age)*time.Hour))
		}
		if err != nil {
			t.Fatal(err)
		}
		entries = append(entries, entry)
	}
	TrimCache(filepath.Dir(entries[0]), cacheEntryName, entries[3], 280_000)
	for i, wantKept := range []bool{true, true, false, true} {
		if _, err := os.Stat(entries[i]); (err == nil) != wantKept {
			t.Errorf("entry %d: %v, want kept = %v", i, err, wantKept)
		}
	}
}
