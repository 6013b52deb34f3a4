package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/test/registrytest"
	"github.com/trainhost/trainhost/internal/test/tooltest"
	"github.com/trainhost/trainhost/internal/test/wattest"
)

const identityDescription = `{"components": [{"name": "unchanged", "kind": "layer"}]}`

// identityLayer is the smallest plugin: its output is its input.
var identityLayer = fmt.Sprintf(`
(import "trainhost_v1" "describe" (func $describe (param i32 i32)))
(import "trainhost_v1" "get_handle" (func $get (param i32 i32 i32 i32) (result i32)))
(import "trainhost_v1" "put_handle" (func $put (param i32 i32 i32 i32)))
(memory (export "memory") 1)
(data (i32.const 0) "inputsoutputs") (data (i32.const 16) "%s")
(func (export "trainhost_describe") (call $describe (i32.const 16) (i32.const %d)))
(func (export "trainhost_call") (param $call i32)
  (call $put (local.get $call) (i32.const 6) (i32.const 7) (call $get (local.get $call) (i32.const 0) (i32.const 6) (i32.const 0))))`,
	strings.ReplaceAll(identityDescription, `"`, `\22`), len(identityDescription))

// inSharingFolder moves to a folder with layer.wasm, for a user with no login and an empty cache.
func inSharingFolder(t *testing.T) (wasm []byte) {
	registrytest.Isolate(t)
	t.Setenv("TRAINHOST_CACHE", t.TempDir())
	t.Chdir(t.TempDir())
	wasm = wattest.Assemble(t, identityLayer)
	tooltest.Check(t, os.WriteFile("layer.wasm", wasm, 0o600))
	return wasm
}

func expectNothingPulled(t *testing.T) {
	t.Helper()
	if entries, _ := os.ReadDir(filepath.Join(os.Getenv("TRAINHOST_CACHE"), "oci")); len(entries) > 0 {
		t.Errorf("the cache has %v", entries)
	}
}

// expectRefusal requires exit status 2, a message that shows no password, and an empty cache.
func expectRefusal(t *testing.T, want string, args ...string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), "trainhost", args...)
	output, _ := command.CombinedOutput()
	if command.ProcessState.ExitCode() != exitUsage || !bytes.Contains(output, []byte(want)) || bytes.Contains(output, []byte("hunter2")) {
		t.Errorf("%q ends with %v, and should say %q:\n%s", args, command.ProcessState, want, output)
	}
	expectNothingPulled(t)
}

func oras(t *testing.T, args ...string) []byte {
	t.Helper()
	command := exec.CommandContext(t.Context(), "oras", append(args, "--plain-http")...)
	var complaints bytes.Buffer
	command.Stderr = &complaints
	output, err := command.Output()
	if err != nil {
		t.Fatalf("oras %q: %v\n%s", args, err, &complaints)
	}
	return output
}

func pushLayer(t *testing.T, name string) (pinned string) {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), "trainhost", "plugin", "push", "layer.wasm", "oci://"+name).Output()
	tooltest.Check(t, err)
	return strings.TrimSuffix(string(output), "\n")
}

func TestOrasPullsWhatIsPushed(t *testing.T) {
	tooltest.Need(t, "oras")
	registry, wasm := registrytest.StartDocker(t), inSharingFolder(t)
	registrytest.StoreConfig(t, `{"auths": {"other.test": {}}}`) // with an empty file, oras would look for a keychain
	oras(t, "login", registry.Host, "--username", registrytest.User, "--password", registrytest.Password)
	name := registry.Host + "/team/layer:1"
	pinned := pushLayer(t, name)
	if want := "oci://" + name + "@" + strings.TrimSpace(string(oras(t, "resolve", name))); pinned != want || pushLayer(t, name) != want {
		t.Errorf("got %q, want %q each time", pinned, want)
	}
	oras(t, "pull", name, "--output", "pulled")
	if pulled, err := os.ReadFile(filepath.Join("pulled", "layer.wasm")); !bytes.Equal(pulled, wasm) {
		t.Errorf("oras pulled another file: %v", err)
	}
	var config struct {
		Architecture, OS string
		LayerDigests     []string
	}
	tooltest.Check(t, json.Unmarshal(oras(t, "manifest", "fetch-config", name), &config))
	if got, want := fmt.Sprint(config), "{wasm wasip1 ["+registrytest.Digest(wasm)+"]}"; got != want {
		t.Errorf("the config is %s, want %s", got, want)
	}
	described := oras(t, "manifest", "fetch-config", name, "--descriptor")
	if !bytes.Contains(described, []byte("vnd.wasm.config.v0+json")) {
		t.Errorf("the config is described as %s", described)
	}
}

func TestWhatOrasPushesIsPulled(t *testing.T) {
	tooltest.Need(t, "oras")
	registry, wasm := registrytest.StartDocker(t), inSharingFolder(t)
	registrytest.StoreLogin(t, registry.Host, registrytest.Password)
	tooltest.Check(t, os.WriteFile("config.json", []byte(`{"architecture": "wasm", "os": "wasip1"}`), 0o600))
	name := registry.Host + "/team/layer:"

	oras(t, "push", name+"default", "layer.wasm")
	expectRefusal(t, "FILE.wasm:application/wasm", "plugin", "inspect", "oci://"+name+"default")
	oras(t, "push", name+"no-plugin", "config.json:application/wasm")
	expectRefusal(t, "layer.wasm", "plugin", "inspect", "oci://"+name+"no-plugin")

	for i, flags := range [][]string{
		{"--config", "config.json:application/vnd.wasm.config.v0+json"},
		{"--artifact-type", "application/vnd.wasm.config.v0+json"},
		{"--image-spec", "v1.0"},
		{},
	} {
		tagged := fmt.Sprint(name, i)
		oras(t, append([]string{"push", tagged, "layer.wasm:application/wasm"}, flags...)...)
		output := succeed(t, "plugin", "inspect", "oci://"+tagged)
		if !strings.Contains(output, registrytest.Digest(wasm)[len("sha256:"):]) {
			t.Errorf("%q gives:\n%s", flags, output)
		}
	}
}

func TestFailuresWithDockerRegistry(t *testing.T) {
	registry, wasm := registrytest.StartDocker(t), inSharingFolder(t)
	registrytest.StoreLogin(t, registry.Host, registrytest.Password)
	name := registry.Host + "/team/layer:1"
	pushLayer(t, name)
	expectRefusal(t, "the tag 10 is not found", "run", "--plugin", "oci://"+name+"0")
	expectRefusal(t, "--max-module-size", "run", "--plugin", "oci://"+name, "--max-module-size", "100")

	changed := bytes.Replace(wasm, []byte("unchanged"), []byte("exchanged"), 1)
	tooltest.Check(t, os.WriteFile(registry.BlobPath(wasm), changed, 0o600))
	expectRefusal(t, "does not match its digest", "run", "--plugin", "oci://"+name)

	registrytest.StoreLogin(t, registry.Host, "hunter2")
	expectRefusal(t, "the stored login was refused", "run", "--plugin", "oci://"+name)
	registrytest.Isolate(t)
	expectRefusal(t, "no login is stored", "plugin", "test", "oci://"+name)
}

func TestALoginInAReferenceIsRefused(t *testing.T) {
	inSharingFolder(t)
	_, address := registrytest.Start(t)
	t.Setenv("HF_HUB_OFFLINE", "1")
	reference := "oci://ada:hunter2@" + address + "/layer:1"
	for _, args := range [][]string{
		{"run", "--plugin", reference}, {"explain", "--set", "plugins=[" + reference + "]"}, {"plugin", "test", reference},
		{"plugin", "push", "layer.wasm", reference}, {"generate", "hf:a/b", "--prompt", "a", "--plugin", reference},
	} {
		expectRefusal(t, "docker login", args...)
	}
	expectRefusal(t, "oci://***@", "run", reference)
}

func TestAJobFileNeedsPermissionForARegistry(t *testing.T) {
	inSharingFolder(t)
	// The proxy stands in for the network, so that the name is never looked up.
	proxy, address := registrytest.Start(t)
	for name, value := range map[string]string{"HTTPS_PROXY": "http://" + address, "NO_PROXY": "", "no_proxy": ""} {
		t.Setenv(name, value)
	}
	const reference = "oci://registry.invalid/layer:1"
	tooltest.Check(t, os.WriteFile("job.yaml", []byte("plugins: ["+reference+"]"+resumableJob), 0o600))
	expectRefusal(t, "--allow-registry registry.invalid", "run", "job.yaml")
	if requests := proxy.TakeRequests(); len(requests) > 0 {
		t.Errorf("the job caused %q", requests)
	}
	for _, flags := range [][]string{{"--allow-registry", "registry.invalid"}, {"--plugin", reference}} {
		expectRefusal(t, "contacting registry.invalid", append([]string{"run", "job.yaml"}, flags...)...)
		if len(proxy.TakeRequests()) == 0 {
			t.Errorf("%q contacts nobody", flags)
		}
	}
}

func TestCtrlCStopsAPull(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send a process an interrupt")
	}
	inSharingFolder(t)
	registry, address := registrytest.Start(t)
	pinned := pushLayer(t, address+"/layer:1")
	stalled := make(chan struct{})
	registry.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.Contains(r.URL.Path, "/blobs/") {
			close(stalled)
			<-r.Context().Done()
		}
		return false
	})
	run := exec.CommandContext(t.Context(), "trainhost", "run", "--plugin", pinned)
	tooltest.Check(t, run.Start())
	ended := make(chan error)
	go func() { ended <- run.Wait() }()
	select {
	case err := <-ended:
		t.Fatalf("it ended before the download: %v", err)
	case <-stalled:
	}
	tooltest.Check(t, run.Process.Signal(os.Interrupt))
	if err := <-ended; run.ProcessState.ExitCode() != exitInterrupted {
		t.Errorf("got %v", err)
	}
	expectNothingPulled(t)
}
