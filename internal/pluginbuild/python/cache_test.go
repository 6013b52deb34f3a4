package python

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func TestCacheMakesAModuleOnceUnlessItIsDamaged(t *testing.T) {
	store := cache{t.TempDir(), zap.NewNop()}
	var made atomic.Int32
	fetch := func() {
		wasm, err := store.once(t.Context(), "base-1", func() ([]byte, error) {
			made.Add(1)
			return []byte("a\nmodule"), nil
		})
		if string(wasm) != "a\nmodule" || err != nil {
			t.Errorf("got %q, %v", wasm, err)
		}
	}
	var all sync.WaitGroup
	for range 3 {
		all.Go(fetch)
	}
	all.Wait()
	if made.Load() != 1 {
		t.Errorf("it was made %d times", made.Load())
	}
	tooltest.Check(t, os.Truncate(filepath.Join(store.dir, "base-1"+entrySuffix), 12))
	fetch()
	if made.Load() != 2 {
		t.Error("the damaged module was not made again")
	}
}

func TestCacheKeepsTheLastUsedOfEachStage(t *testing.T) {
	store := cache{t.TempDir(), zap.NewNop()}
	store.put("base-0", []byte("base"))
	for i := range maxEntries {
		key := fmt.Sprint("plugin-", i)
		store.put(key, []byte("plugin"))
		tooltest.Check(t, os.Chtimes(filepath.Join(store.dir, key+entrySuffix), time.Time{}, time.Unix(int64(i+1), 0)))
	}
	store.get("plugin-0")
	store.put("plugin-new", []byte("plugin"))
	for key, want := range map[string]bool{"base-0": true, "plugin-0": true, "plugin-1": false, "plugin-2": true, "plugin-new": true} {
		if kept := store.get(key) != nil; kept != want {
			t.Errorf("%s: kept is %v", key, kept)
		}
	}
}
