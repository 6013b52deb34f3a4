// Package registrytest gives tests an OCI registry on loopback: a mock that can misbehave, or the real docker-registry.
package registrytest

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// The login that registries take.
const (
	User     = "ada"
	Password = "the-test's-password"
)

// Interceptor answers in the registry's place, if it returns true.
type Interceptor func(w http.ResponseWriter, r *http.Request) bool

// Mock keeps blobs and manifests in memory, under one namespace for all repositories. The zero value is ready to use.
type Mock struct {
	mu        sync.Mutex
	content   map[string][]byte // by digest or tag
	intercept Interceptor
	requests  []string
}

// Start serves a mock over plain HTTP until the test ends, and returns its host and port too.
func Start(t testing.TB) (*Mock, string) {
	m := &Mock{}
	server := httptest.NewServer(m)
	t.Cleanup(server.Close)
	return m, server.Listener.Addr().String()
}

// Digest returns sha256: and the hash.
func Digest(content []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(content)) }

// Put stores content under a digest or a tag, whether or not that fits it.
func (m *Mock) Put(name string, content []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.content == nil {
		m.content = map[string][]byte{}
	}
	m.content[name] = content
}

// Intercept replaces the interceptor. Nil removes it.
func (m *Mock) Intercept(intercept Interceptor) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.intercept = intercept
}

// TakeRequests returns those since the last call, each as its method and "blobs", "manifests" or another folder.
func (m *Mock) TakeRequests() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	taken := slices.Clone(m.requests)
	m.requests = nil
	return taken
}

func (m *Mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.mu.Lock()
	m.requests = append(m.requests, r.Method+" "+path.Base(path.Dir(r.URL.Path)))
	intercept := m.intercept
	m.mu.Unlock()
	if intercept == nil || !intercept(w, r) {
		m.Answer(w, r)
	}
}

// Answer does what an honest registry would.
func (m *Mock) Answer(w http.ResponseWriter, r *http.Request) {
	name := path.Base(r.URL.Path)
	isManifest := strings.Contains(r.URL.Path, "/manifests/")
	switch r.Method {
	case http.MethodPost:
		w.Header().Set("Location", r.URL.Path+"upload")
		w.WriteHeader(http.StatusAccepted)
		return
	case http.MethodPut:
		content, _ := io.ReadAll(r.Body)
		m.Put(Digest(content), content)
		if isManifest {
			m.Put(name, content)
		}
		w.WriteHeader(http.StatusCreated)
		return
	}
	m.mu.Lock()
	content, found := m.content[name]
	m.mu.Unlock()
	if !found {
		http.NotFound(w, r)
		return
	}
	if isManifest {
		w.Header().Set("Content-Type", "application/vnd.oci.image.manifest.v1+json")
	}
	w.Header().Set("Content-Length", strconv.Itoa(len(content)))
	_, _ = w.Write(content)
}

// Isolate gives the test, and the programs that it starts, no logins and no allowed registries.
func Isolate(t testing.TB) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	t.Setenv("TRAINHOST_ALLOW_REGISTRIES", "")
}

// StoreLogin makes User with that password the only login, as `docker login` stores it.
func StoreLogin(t testing.TB, host, password string) {
	StoreConfig(t, fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, host, base64.StdEncoding.EncodeToString([]byte(User+":"+password))))
}

// StoreConfig makes text Docker's config.json.
func StoreConfig(t testing.TB, text string) {
	dir := t.TempDir()
	t.Setenv("DOCKER_CONFIG", dir)
	if err := os.WriteFile(filepath.Join(dir, "config.json"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}
