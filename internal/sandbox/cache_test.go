package sandbox

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// childVariable makes the test binary run the module on its stdin, with the cache that the variable names.
const childVariable = "SANDBOX_TEST_CHILD_CACHE"

func runAsChild(cacheDir string) {
	fmt.Print(func() (uint64, error) {
		ctx := context.Background()
		wasm, err := io.ReadAll(os.Stdin)
		if err != nil {
			return 0, err
		}
		r, err := New(ctx, Config{CacheDir: cacheDir})
		if err != nil {
			return 0, err
		}
		m, err := r.Load(ctx, "p.wasm", wasm)
		if err != nil {
			return 0, err
		}
		in, err := m.Instantiate(ctx)
		if err != nil {
			return 0, err
		}
		return in.CallValue(ctx, nil, "run")
	}())
}

// cachedCode returns the one file of machine code in a cache.
func cachedCode(t *testing.T, cacheDir string) (string, os.FileInfo) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(cacheDir, "compiled", "*", "*", "*[0-9a-f]"))
	if err != nil || len(paths) != 1 {
		t.Fatalf("the cache holds %v, %v", paths, err)
	}
	info, err := os.Stat(paths[0])
	check(t, err)
	return paths[0], info
}

func TestSecondLoadUsesTheCache(t *testing.T) {
	dir := t.TempDir()
	wantWorking(t, newRuntime(t, Config{CacheDir: dir}))
	_, first := cachedCode(t, dir)
	wantWorking(t, newRuntime(t, Config{CacheDir: dir}))
	if _, second := cachedCode(t, dir); !os.SameFile(first, second) || !first.ModTime().Equal(second.ModTime()) {
		t.Error("the module was compiled again")
	}
}

func TestDamagedCache(t *testing.T) {
	dir := t.TempDir()
	r := newRuntime(t, Config{CacheDir: dir})
	wantWorking(t, r)
	path, _ := cachedCode(t, dir)
	good, err := os.ReadFile(path)
	check(t, err)
	damaged := [][]byte{nil, good[:len(good)/2]}
	for i := 0; i < 60; i += 3 { // wazero's own checksum leaves out the offsets of functions, which are here.
		flipped := bytes.Clone(good)
		flipped[i] ^= 0x40
		damaged = append(damaged, flipped)
	}
	for _, content := range damaged {
		check(t, os.WriteFile(path, content, 0o600))
		wantWorking(t, r)
		if repaired, _ := os.ReadFile(path); !bytes.Equal(repaired, good) {
			t.Fatal("the cache was not repaired")
		}
	}
	for _, replaced := range []string{path + ".seal", path} {
		check(t, os.Remove(replaced))
		check(t, os.Mkdir(replaced, 0o700))
		wantWorking(t, r)
	}
}

func TestReadOnlyCache(t *testing.T) {
	dir := t.TempDir()
	r := newRuntime(t, Config{CacheDir: dir})
	wantWorking(t, r)
	path, _ := cachedCode(t, dir)
	check(t, os.WriteFile(path, []byte("damaged"), 0o600))
	for folder := filepath.Dir(path); folder != dir; folder = filepath.Dir(folder) {
		check(t, os.Chmod(folder, 0o500))
		t.Cleanup(func() { check(t, os.Chmod(folder, 0o700)) })
	}
	wantWorking(t, r)
	load(t, r, plugin(t, "", spin))
}

func TestEightProcessesShareAnEmptyCache(t *testing.T) {
	dir, wasm := filepath.Join(t.TempDir(), "new"), plugin(t, "", answer)
	self, err := os.Executable()
	check(t, err)
	var children sync.WaitGroup
	for range 8 {
		children.Go(func() {
			child := exec.Command(self)
			child.Env, child.Stdin = append(os.Environ(), childVariable+"="+dir), bytes.NewReader(wasm)
			if output, err := child.Output(); err != nil || string(output) != "42 <nil>" {
				t.Errorf("a process gave %q, %v", output, err)
			}
		})
	}
	children.Wait()
	wantWorking(t, newRuntime(t, Config{CacheDir: dir}))
	cachedCode(t, dir)
}
