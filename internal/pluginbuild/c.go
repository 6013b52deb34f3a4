package pluginbuild

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

// Zig and Go compile C files too, so a folder with theirs is theirs.
func init() { register(language{name: "C", marker: "*.c", rank: 1, compile: compileC}) }

const installClang = "LLVM's clang and lld (`apt install clang lld`, `brew install llvm lld`, or https://releases.llvm.org)"

var clang = tool{name: "clang", install: installClang}

var clangFlags = []string{
	"--target=wasm32", "-std=gnu17", "-O2", "-msimd128", "-mbulk-memory", "-msign-ext", "-mnontrapping-fptoint",
	"-ffreestanding", "-nostdlib", "-Wall", "-Werror=implicit-function-declaration", "-Werror=incompatible-pointer-types", "-Werror=return-type",
	// With the stack first, its overflow is a trap and cannot overwrite data.
	// --strip-all would drop the list of features, which wasm-opt needs. Clang runs that whenever it is on the PATH.
	"-Wl,--no-entry,--strip-debug,--stack-first,-z,stack-size=1048576",
}

// lacksWasm matches what clang says without wasm-ld, and what Apple's says, which has no WebAssembly target.
var lacksWasm = regexp.MustCompile(`Executable "wasm-ld[^"]*" doesn't exist|unable to execute command: (posix_spawn failed|program not executable)|No available targets`)

// compileC builds the C files of the folder and of the SDK, with no libc.
func compileC(ctx context.Context, j job) error {
	sdk, err := j.sdk("c", "trainhost.h")
	if err != nil {
		return err
	}
	args := append(slices.Clone(clangFlags), "-I", sdk, "-o", j.module)
	for _, dir := range []string{j.dir, sdk} {
		names, err := fs.Glob(os.DirFS(dir), "[^.]*.c")
		if err != nil {
			return err
		}
		for _, name := range names {
			args = append(args, filepath.Join(dir, name))
		}
	}
	_, err = clang.run(ctx, j.dir, args...)
	if err != nil && lacksWasm.MatchString(err.Error()) {
		return missingError{"this clang cannot build WebAssembly, or has no wasm-ld", installClang}
	}
	return err
}
