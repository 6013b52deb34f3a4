package pluginbuild

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

func init() { register(language{name: "Rust", marker: "Cargo.toml", compile: compileRust}) }

const rustTarget = "wasm32-unknown-unknown"

var cargo = tool{
	name:    "cargo",
	install: "Rust from https://rustup.rs, then run `rustup target add " + rustTarget + "`",
	// These make the module small. The level of optimization is the manifest's choice, since kernels want speed.
	env: []string{
		"CARGO_PROFILE_RELEASE_LTO=true", "CARGO_PROFILE_RELEASE_CODEGEN_UNITS=1", "CARGO_PROFILE_RELEASE_STRIP=symbols",
		"CARGO_TERM_COLOR=never",
	},
}

// compileRust builds a crate's library, whatever crate type its manifest gives.
func compileRust(ctx context.Context, j job) error {
	messages, err := cargo.run(ctx, j.dir, "rustc", "--quiet", "--release", "--lib", "--crate-type=cdylib",
		"--target="+rustTarget, "--target-dir="+j.scratch, "--message-format=json-render-diagnostics")
	if err != nil && strings.Contains(err.Error(), "`"+rustTarget+"` target may not be installed") {
		return missingError{
			"this Rust toolchain lacks the target " + rustTarget,
			fmt.Sprintf("it with `rustup target add %[1]s`, or as the package rust-std-%[1]s from conda-forge", rustTarget),
		}
	}
	if err != nil {
		return err
	}
	module, err := lastModule(messages)
	if err != nil {
		return err
	}
	return os.Rename(module, j.module)
}

// lastModule finds the crate's module in cargo's messages, where it follows those of its dependencies.
func lastModule(messages []byte) (module string, err error) {
	for line := range bytes.Lines(messages) {
		var artifact struct{ Filenames []string }
		if json.Unmarshal(line, &artifact) != nil {
			continue // A procedural macro can print anything.
		}
		for _, name := range artifact.Filenames {
			if filepath.Ext(name) == ".wasm" {
				module = name
			}
		}
	}
	if module == "" {
		return "", errors.New("cargo wrote no .wasm file; give the folder of a crate that has a src/lib.rs")
	}
	return module, nil
}
