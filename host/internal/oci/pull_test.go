package oci

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/trainhost/trainhost/internal/test/registrytest"
)

func (f *fixture) expectRequests(want ...string) {
	f.t.Helper()
	if got := f.TakeRequests(); !slices.Equal(got, want) {
		f.t.Errorf("got the requests %q, want %q", got, want)
	}
}

func TestATagIsAskedForAndADigestIsNot(t *testing.T) {
	f := onLoopback(t)
	f.expectModule(f.ref, testModule)
	f.expectRequests("GET manifests", "GET blobs")
	f.expectModule(f.ref, testModule)
	f.expectRequests("GET manifests")

	f.publish([]byte("newer"))
	f.expectModule(f.ref, []byte("newer"))
	f.expectRequests("GET manifests", "GET blobs")
	f.expectModule(f.pinned, testModule)
	f.expectRequests()

	elsewhere := f.pinned
	elsewhere.Repository = "other/lion"
	f.expectModule(elsewhere, testModule)
	f.expectRequests("GET manifests", "GET blobs")
}

func TestPushingAgainGivesTheSameDigest(t *testing.T) {
	f := onLoopback(t)
	wasm := []byte("another module")
	first, err := Push(t.Context(), wasm, "a.wasm", f.ref, f.options)
	must(t, err)
	f.TakeRequests()
	second, err := Push(t.Context(), wasm, "a.wasm", f.ref, f.options)
	if err != nil || first != second {
		t.Errorf("got %v and then %v, %v", first, second, err)
	}
	f.expectRequests("POST uploads", "PUT uploads", "HEAD blobs", "PUT manifests")
	f.expectModule(first, wasm)
}

func manifestOf(config string, layers ...string) []byte {
	return fmt.Appendf(nil, `{"schemaVersion": 2, "config": {"mediaType": %q}, "layers": [%s]}`, config, strings.Join(layers, ","))
}

func layerOf(mediaType, digest string, size int) string {
	return fmt.Sprintf(`{"mediaType": "%s", "digest": %q, "size": %d}`, mediaType, digest, size)
}

func TestBadManifests(t *testing.T) {
	sum := registrytest.Digest(testModule)
	layer := layerOf(layerMediaType, sum, len(testModule))
	for want, manifest := range map[string][]byte{
		"not an OCI manifest":            []byte("<html>"),
		"an index":                       []byte(`{"schemaVersion": 2, "manifests": []}`),
		"0 layers":                       manifestOf(configMediaType),
		"2 layers":                       manifestOf(configMediaType, layer, layer),
		`config has the media type "x`:   manifestOf("x", layer),
		`layer has the media type "\x1b`: manifestOf(configMediaType, layerOf(`\u001b[2J`, sum, len(testModule))),
		"no SHA-256 digest":              manifestOf(configMediaType, layerOf(layerMediaType, "sha256:../../x", 1)),
		"no size":                        manifestOf(configMediaType, layerOf(layerMediaType, sum, -1)),
		"raise --max-module-size":        manifestOf(configMediaType, layerOf(layerMediaType, sum, 1<<20+1)),
		"the limit is 4.0 MiB":           make([]byte, maxManifestBytes+1),
	} {
		t.Run(want, func(t *testing.T) {
			f := onLoopback(t)
			f.Put(f.ref.Tag, manifest)
			f.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
				w.Header().Set("Docker-Content-Digest", registrytest.Digest(manifest))
				return false
			})
			f.expectFailure(f.ref, f.ref.String(), want)
			f.expectRequests("GET manifests")
		})
	}
}

func TestChangedContent(t *testing.T) {
	const changed = "does not match its digest"
	flipped := bytes.Clone(testModule)
	flipped[100]++
	stream := func(content []byte) http.HandlerFunc { // with no Content-Length
		return func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(content) }
	}
	for name, c := range map[string]struct {
		serve http.HandlerFunc
		want  string
	}{
		"a byte":     {stream(flipped), changed},
		"shorter":    {stream(testModule[:50000]), changed},
		"other size": {stream([]byte("short")), changed},
		"endless": {func(w http.ResponseWriter, _ *http.Request) {
			for err := error(nil); err == nil; {
				_, err = w.Write(testModule)
			}
		}, changed},
		"cut": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", strconv.Itoa(len(testModule)))
			_, _ = w.Write(testModule[:50000])
		}, "the connection was cut"},
		"gone": {http.NotFound, "has lost the module's blob"},
	} {
		t.Run(name, func(t *testing.T) {
			f := onLoopback(t)
			f.Intercept(onBlobs(c.serve))
			f.expectFailure(f.ref, c.want)
		})
	}

	f := onLoopback(t)
	other, err := pack([]byte("other"), "lion.wasm")
	must(t, err)
	f.Put(f.pinned.Digest.String(), other.manifest.content)
	f.expectFailure(f.pinned, "the manifest "+changed)
	f.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("Docker-Content-Digest", f.pinned.Digest.String())
		return false
	})
	f.expectFailure(f.pinned, "the manifest "+changed)
}

func TestWhatIsNotThere(t *testing.T) {
	f := onLoopback(t)
	f.expectFailure(parse(t, "oci://"+f.ref.Registry+"/team/lion:2"), "the tag 2 is not found", "oras repo tags")
	f.expectFailure(parse(t, "oci://"+f.ref.Registry+"/team/lion@"+someDigest), "the digest is not found")
}

func TestAServerThatStalls(t *testing.T) {
	for name, serve := range map[string]http.HandlerFunc{
		"before its answer": func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		"to a trickle": func(w http.ResponseWriter, r *http.Request) {
			for i := 0; r.Context().Err() == nil; i++ {
				_, _ = w.Write(testModule[i : i+1])
				_ = http.NewResponseController(w).Flush()
				time.Sleep(10 * time.Millisecond)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := onLoopback(t)
			f.Intercept(onBlobs(serve))
			f.options.timeout = 200 * time.Millisecond
			f.expectFailure(f.ref, "next to nothing for 200ms")

			ctx, cancel := context.WithCancel(t.Context())
			f.options.timeout = time.Hour
			f.Intercept(onBlobs(func(w http.ResponseWriter, r *http.Request) {
				time.AfterFunc(20*time.Millisecond, cancel)
				serve(w, r)
			}))
			if _, err := Pull(ctx, f.ref, f.options); !errors.Is(err, context.Canceled) {
				t.Errorf("got %v after the context ended", err)
			}
		})
	}
}

func TestABusyRegistryIsAskedAgain(t *testing.T) {
	f := onLoopback(t)
	f.Intercept(onBlobs(func(w http.ResponseWriter, _ *http.Request) {
		f.Intercept(nil)
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	f.expectModule(f.ref, testModule)
	f.expectRequests("GET manifests", "GET blobs", "GET blobs")
}

func TestTLSOnLoopback(t *testing.T) {
	mock := &registrytest.Mock{}
	server := httptest.NewUnstartedServer(mock)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	f := newFixture(t, mock, server.Listener.Addr().String())
	trusting := func(roots *x509.CertPool) http.RoundTripper {
		network := newNetwork()
		network.TLSClientConfig = server.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
		network.TLSClientConfig.RootCAs = roots
		return network
	}
	roots := x509.NewCertPool()
	f.options.network = trusting(roots)
	f.expectFailure(f.ref, "certificate", "SSL_CERT_FILE")
	roots.AddCert(server.Certificate())
	f.options.network = trusting(roots)
	f.expectModule(f.ref, testModule)
}

func TestADamagedCacheEntryIsFetchedAgain(t *testing.T) {
	f := onLoopback(t)
	f.expectModule(f.pinned, testModule)
	path := cachedFiles(t)[0]
	whole, err := os.ReadFile(path)
	must(t, err)
	flipped := func(at int) []byte {
		entry := bytes.Clone(whole)
		entry[at]++
		return entry
	}
	for _, entry := range [][]byte{nil, whole[:len(whole)-1], flipped(0), flipped(50), flipped(len(whole) - 1), []byte("-1\n")} {
		must(t, os.WriteFile(path, entry, 0o600))
		f.TakeRequests()
		f.expectModule(f.pinned, testModule)
		f.expectModule(f.pinned, testModule)
		f.expectRequests("GET manifests", "GET blobs")
	}
	f.options.MaxSize = 100
	_, err = f.pull(f.pinned)
	expectError(t, err, "--max-module-size")
}

func TestTheCacheDropsWhatWasUsedLongestAgo(t *testing.T) {
	f := onLoopback(t)
	var pins []Reference
	for i := range 3 {
		pins = append(pins, f.publish(append(bytes.Clone(testModule), byte(i))))
		module, err := Pull(t.Context(), f.ref, f.options)
		must(t, err)
		for _, path := range cachedFiles(t) {
			must(t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)))
		}
		readCache(pins[0], f.options.MaxSize)
		must(t, module.keepWithin(int64(len(testModule))*5/2))
	}
	for i, want := range []bool{true, false, true} {
		if got := readCache(pins[i], f.options.MaxSize) != nil; got != want {
			t.Errorf("module %d is cached: %v", i, got)
		}
	}
}

func TestPullsAtOnce(t *testing.T) {
	f := onLoopback(t)
	f.options.Inform = nil
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			if module, err := f.pull(f.pinned); err != nil || !bytes.Equal(module.Wasm, testModule) {
				t.Errorf("got %v, or another module", err)
			}
		})
	}
	all.Wait()
	if cached := cachedFiles(t); len(cached) != 1 || readCache(f.pinned, f.options.MaxSize) == nil {
		t.Errorf("the cache has %v", cached)
	}
}
