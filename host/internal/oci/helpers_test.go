package oci

import (
	"bytes"
	"errors"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/trainhost/trainhost/internal/test/registrytest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// testModule stands for a plugin. This package does not look inside.
var testModule = bytes.Repeat([]byte("\x00asm and so on"), 5000)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parse(t testing.TB, text string) Reference {
	t.Helper()
	ref, err := ParseReference(text)
	must(t, err)
	return ref
}

// expectError also checks that the error shows no secret and no control character.
func expectError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("got no error, want one with %q", parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("got %q, want %q in it", err, part)
		}
	}
	for _, hidden := range []string{registrytest.Password, basicLogin, testToken, "signature=", "\x1b"} {
		if strings.Contains(err.Error(), hidden) {
			t.Errorf("%q shows %q", err, hidden)
		}
	}
}

// fixture is a registry that holds testModule under ref, and a user with no login and an empty cache.
type fixture struct {
	*registrytest.Mock
	t           *testing.T
	ref, pinned Reference
	options     Options
	notices     []string
	// hosts are the servers of a remote registry's network, and sent is what reached them.
	hosts map[string]http.Handler
	sent  []*http.Request
}

func newFixture(t *testing.T, mock *registrytest.Mock, host string) *fixture {
	registrytest.Isolate(t)
	t.Setenv("TRAINHOST_CACHE", t.TempDir())
	f := &fixture{Mock: mock, t: t, ref: parse(t, "oci://"+host+"/team/lion:1")}
	f.options = Options{IsChosen: true, MaxSize: 1 << 20, Inform: func(message string) { f.notices = append(f.notices, message) }}
	f.pinned = f.publish(testModule)
	return f
}

func onLoopback(t *testing.T) *fixture {
	mock, host := registrytest.Start(t)
	return newFixture(t, mock, host)
}

const remoteHost = "registry.test"

// onRemoteHost has a network of handlers in this process, so that no name is looked up and no socket opened.
func onRemoteHost(t *testing.T) *fixture {
	f := newFixture(t, &registrytest.Mock{}, remoteHost)
	f.hosts = map[string]http.Handler{remoteHost: f.Mock}
	f.options.network = f
	return f
}

func (f *fixture) RoundTrip(r *http.Request) (*http.Response, error) {
	f.sent = append(f.sent, r)
	handler := f.hosts[r.URL.Host]
	if handler == nil {
		return nil, errors.New("no such host")
	}
	recorder := httptest.NewRecorder()
	handler.ServeHTTP(recorder, r)
	return recorder.Result(), nil
}

// publish points the tag at a module.
func (f *fixture) publish(wasm []byte) Reference {
	a, err := pack(wasm, "lion.wasm")
	must(f.t, err)
	f.Put(a.layer.Digest.String(), wasm)
	f.Put(a.manifest.Digest.String(), a.manifest.content)
	f.Put(f.ref.Tag, a.manifest.content)
	pinned := f.ref
	pinned.Digest = a.manifest.Digest
	return pinned
}

func (f *fixture) pull(ref Reference) (*Module, error) {
	module, err := Pull(f.t.Context(), ref, f.options)
	if err == nil {
		err = module.Keep()
	}
	return module, err
}

func (f *fixture) expectModule(ref Reference, want []byte) {
	f.t.Helper()
	module, err := f.pull(ref)
	must(f.t, err)
	if !bytes.Equal(module.Wasm, want) {
		f.t.Errorf("%v gives another module", ref)
	}
}

// expectFailure also checks that the cache stays empty.
func (f *fixture) expectFailure(ref Reference, parts ...string) {
	f.t.Helper()
	_, err := f.pull(ref)
	expectError(f.t, err, parts...)
	if cached := cachedFiles(f.t); len(cached) > 0 {
		f.t.Errorf("the cache has %v", cached)
	}
}

func cachedFiles(t *testing.T) (paths []string) {
	must(t, filepath.WalkDir(os.Getenv("TRAINHOST_CACHE"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

// onBlobs has a handler answer the requests for blobs.
func onBlobs(handle http.HandlerFunc) registrytest.Interceptor {
	return func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.Contains(r.URL.Path, "/blobs/") {
			return false
		}
		handle(w, r)
		return true
	}
}

func redirectTo(origin string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, origin+r.URL.Path+"?signature=signed", http.StatusTemporaryRedirect)
	}
}
