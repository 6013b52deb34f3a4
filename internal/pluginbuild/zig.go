package pluginbuild

import (
	"bytes"
	"context"
	"fmt"
	"path/filepath"
)

func init() { register(language{name: "Zig", marker: zigSource, compile: compileZig}) }

const (
	zigSource = "plugin.zig"
	// zigVersion is the release that the SDK is written for. Each one changes the language and its library.
	zigVersion = "0.15"
)

var zig = tool{name: "zig", install: "Zig " + zigVersion + " from https://ziglang.org/download"}

// compileZig keeps the safety checks, so that a slip is a panic with a message.
// Only the compiler's own runtime goes to Zig's global cache; the rest goes to scratch.
func compileZig(ctx context.Context, j job) error {
	sdk, err := j.sdk("zig", "trainhost.zig")
	if err != nil {
		return err
	}
	_, err = zig.run(ctx, j.dir, "build-exe", "-fno-entry", "-rdynamic", "-femit-bin="+j.module, "--cache-dir", filepath.Join(j.scratch, "cache"),
		"-target", "wasm32-freestanding", "-mcpu=generic+simd128", "-OReleaseSafe", "-fstrip",
		"--dep", "trainhost", "--dep", "plugin", "-Mroot="+filepath.Join(sdk, "start.zig"),
		"--dep", "trainhost", "-Mplugin="+zigSource,
		"-Mtrainhost="+filepath.Join(sdk, "trainhost.zig"))
	if err == nil {
		return nil
	}
	if version, failed := zig.run(ctx, j.dir, "version"); failed == nil && !bytes.HasPrefix(version, []byte(zigVersion+".")) {
		return fmt.Errorf("%w\nthis is Zig %s; if the errors are in the SDK, install %s", err, bytes.TrimSpace(version), zig.install)
	}
	return err
}
