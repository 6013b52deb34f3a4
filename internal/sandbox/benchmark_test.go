package sandbox

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/tetratelabs/wazero"
)

// BenchmarkKernel compares SIMD kernels in the sandbox with the same module in a bare wazero.
func BenchmarkKernel(b *testing.B) {
	const count = 4096
	if _, err := exec.LookPath("clang"); err != nil && os.Getenv("CI") != "true" {
		b.Skip("clang and lld are not installed")
	}
	path := filepath.Join(b.TempDir(), "kernels.wasm")
	clang := exec.Command("clang", "--target=wasm32", "-O2", "-msimd128", "-nostdlib", "-Wl,--no-entry", "-o", path, "testdata/kernels.c")
	if output, err := clang.CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, output)
	}
	wasm, err := os.ReadFile(path)
	check(b, err)
	ctx := b.Context()
	guarded := instantiate(b, load(b, newRuntime(b, Config{}), wasm))
	engine := wazero.NewRuntime(ctx)
	defer engine.Close(ctx)
	bare, err := engine.InstantiateWithConfig(ctx, wasm, wazero.NewModuleConfig().WithStartFunctions(exportInitialize))
	check(b, err)

	measure := func(name string, call func() error) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if err := call(); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*count), "ns/element")
		})
	}
	for _, kernel := range []string{"adam", "axpy", "dot"} {
		function, stack := bare.ExportedFunction(kernel), []uint64{count}
		measure(kernel+"/unguarded", func() error { return function.CallWithStack(ctx, stack) })
		measure(kernel+"/guarded", func() error { return guarded.Call(ctx, nil, kernel, count) })
	}
}

func BenchmarkEmptyCall(b *testing.B) {
	in, ctx := start(b, Config{}, "", answer), b.Context()
	b.ReportAllocs()
	for b.Loop() {
		if err := in.Call(ctx, nil, "run"); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkStart loads and instantiates a Go module.
func BenchmarkStart(b *testing.B) {
	wasm := goGuest(b)
	for _, c := range []struct{ name, cacheDir string }{{"cold", ""}, {"warm", b.TempDir()}} {
		b.Run(c.name, func(b *testing.B) {
			if c.cacheDir != "" {
				load(b, newRuntime(b, Config{CacheDir: c.cacheDir}), wasm).Close()
			}
			for b.Loop() {
				r := newRuntime(b, Config{CacheDir: c.cacheDir})
				instantiate(b, load(b, r, wasm))
				check(b, r.Close())
			}
			b.ReportMetric(float64(len(wasm))/1e6, "MB")
		})
	}
}
