// Command release builds the archives of a release, and their checksums. Run it from the repository's root:
//
//	go run ./internal/cmd/release -version v1.0.0
package main

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// target is one archive.
type target struct {
	os, arch string
	// static leaves out the loaders of MPI and PJRT, and with them the need for glibc.
	static bool
}

var targets = []target{
	{"linux", "amd64", false}, {"linux", "arm64", false}, {"linux", "amd64", true},
	{"darwin", "amd64", false}, {"darwin", "arm64", false}, {"windows", "amd64", false}, {"windows", "arm64", false},
}

func (t target) String() string {
	if t.static {
		return t.os + "-" + t.arch + "-static"
	}
	return t.os + "-" + t.arch
}

func main() {
	version := flag.String("version", "dev", "the version that the binaries report")
	dir := flag.String("o", "dist", "the folder for the archives")
	only := flag.String("only", "", "build only these targets, such as linux-amd64,windows-arm64")
	flag.Parse()
	log.SetFlags(0)
	chosen, err := choose(*only)
	if err == nil {
		err = release(chosen, *version, *dir)
	}
	if err != nil {
		log.Fatalf("release: %v", err)
	}
}

func choose(list string) ([]target, error) {
	if list == "" {
		return targets, nil
	}
	var chosen []target
	for name := range strings.SplitSeq(list, ",") {
		at := slices.IndexFunc(targets, func(t target) bool { return t.String() == name })
		if at < 0 {
			return nil, fmt.Errorf("there is no target %q; the choices are %v", name, targets)
		}
		chosen = append(chosen, targets[at])
	}
	return chosen, nil
}

func release(chosen []target, version, dir string) error {
	documents, err := readDocuments()
	if err != nil {
		return fmt.Errorf("%w; run this from the repository's root", err)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	var sums []byte
	for _, t := range chosen {
		files, err := t.build(version)
		if err != nil {
			return fmt.Errorf("%v: %w", t, err)
		}
		folder := fmt.Sprintf("trainhost-%s-%v", version, t)
		name, pack := folder+".tar.gz", packTar
		if t.os == "windows" {
			name, pack = folder+".zip", packZip
		}
		archive, err := pack(folder, append(files, documents...))
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name), archive, 0o644)
		}
		if err != nil {
			return err
		}
		fmt.Println(filepath.Join(dir, name))
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive), name)
	}
	return os.WriteFile(filepath.Join(dir, "SHA256SUMS"), sums, 0o644)
}

// build returns the target's binary, and the licences of the modules in it.
func (t target) build(version string) ([]file, error) {
	scratch, err := os.MkdirTemp("", "trainhost-release")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	binary := file{name: "trainhost", mode: 0o755}
	if t.os == "windows" {
		binary.name += ".exe"
	}
	path := filepath.Join(scratch, binary.name)
	if _, err := t.goTool("build", "-trimpath", "-ldflags=-s -w -X main.releaseVersion="+version, "-o", path); err != nil {
		return nil, err
	}
	if binary.content, err = os.ReadFile(path); err != nil {
		return nil, err
	}
	notices, err := t.notices()
	return []file{binary, notices}, err
}

// goTool runs a go command on the trainhost command's package, for the target.
func (t target) goTool(args ...string) (string, error) {
	if t.static {
		args = append(args, "-tags=static")
	}
	cmd := exec.Command("go", append(args, "./cmd/trainhost")...)
	cmd.Env = append(os.Environ(), "GOOS="+t.os, "GOARCH="+t.arch, "CGO_ENABLED=0")
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	return string(output), err
}

// notices joins the licences of other people's code, as they require of a binary.
func (t target) notices() (file, error) {
	notices := file{name: "THIRD-PARTY-NOTICES.txt", mode: 0o644}
	listed, err := t.goTool("list", "-deps", "-f",
		`{{if eq .ImportPath "runtime"}}Go {{.Root}}{{else}}{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}{{end}}`)
	if err != nil {
		return notices, err
	}
	for _, line := range slices.Compact(slices.Sorted(strings.Lines(listed))) {
		module, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
		for _, pattern := range []string{"LICEN[CS]E*", "Licen[cs]e*", "NOTICE*"} {
			names, _ := fs.Glob(os.DirFS(dir), pattern)
			for _, name := range names {
				text, err := os.ReadFile(filepath.Join(dir, name))
				if err != nil {
					return notices, err
				}
				notices.content = fmt.Appendf(notices.content, "==== %s: %s\n\n%s\n", module, name, text)
			}
		}
	}
	return notices, nil
}

func readDocuments() ([]file, error) {
	names := []string{"LICENSE", "README.md"}
	for _, pattern := range []string{"docs/*.md", "examples/*.yaml", "examples/tables/*.yaml", "examples/tables/*.csv"} {
		matches, _ := fs.Glob(os.DirFS("."), pattern)
		names = append(names, matches...)
	}
	var files []file
	for _, name := range names {
		content, err := os.ReadFile(name)
		if err != nil {
			return nil, err
		}
		files = append(files, file{name, 0o644, content})
	}
	return files, nil
}
