package hub

import (
	"bytes"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

const (
	testModel  = "owner/tiny"
	testCommit = "0123456789abcdef0123456789abcdef01234567"
	testToken  = "hf_secretOfTheTest"
	testConfig = `{"model_type": "tiny"}`
)

// interceptor answers in a server's place, if it returns true.
type interceptor func(w http.ResponseWriter, r *http.Request) bool

// fakeHub serves one model on the loopback interface as the hub does: a small file after a redirect within
// the hub, and weights after one to a second server.
type fakeHub struct {
	t        *testing.T
	hub, cdn *httptest.Server
	env      map[string]string

	mu           sync.Mutex
	commit       string
	files        map[string][]byte
	atHub, atCDN interceptor
	requests     []string
	waits        []time.Duration
	notices      []string
	progress     []Progress
}

func weightsOf(name string, value float64) []byte {
	values := tensor.New(tensor.BFloat16, tensor.Shape{1000})
	values.Set(999, value)
	var content bytes.Buffer
	_ = safetensors.Encode(&content, map[string]*tensor.Tensor{name: values})
	return content.Bytes()
}

func newFakeHub(t *testing.T) *fakeHub {
	f := &fakeHub{t: t, commit: testCommit}
	f.files = map[string][]byte{ConfigFile: []byte(testConfig), safetensors.WeightsFile: weightsOf("w", 7)}
	f.hub = httptest.NewServer(http.HandlerFunc(f.serveHub))
	f.cdn = httptest.NewServer(http.HandlerFunc(f.serveCDN))
	t.Cleanup(f.hub.Close)
	t.Cleanup(f.cdn.Close)
	f.env = map[string]string{"HF_ENDPOINT": f.hub.URL, "HF_HOME": t.TempDir(), "HF_TOKEN": testToken}
	return f
}

func (f *fakeHub) locked(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *fakeHub) intercept(atHub, atCDN interceptor) {
	f.locked(func() { f.atHub, f.atCDN = atHub, atCDN })
}

func (f *fakeHub) serveHub(w http.ResponseWriter, r *http.Request) {
	prefix, rest, _ := strings.Cut(r.URL.EscapedPath(), "/resolve/")
	revision, name, _ := strings.Cut(rest, "/")
	var intercept interceptor
	var commit string
	var content []byte
	f.locked(func() {
		f.requests = append(f.requests, r.Method+" "+name)
		intercept, commit, content = f.atHub, f.commit, f.files[name]
	})
	if intercept != nil && intercept(w, r) {
		return
	}
	switch {
	case !strings.HasSuffix(prefix, "/"+testModel):
		refuse(http.StatusUnauthorized, "RepoNotFound")(w, r)
		return
	case revision != "main" && revision != "refs%2Fpr%2F1" && revision != commit:
		refuse(http.StatusNotFound, "RevisionNotFound")(w, r)
		return
	}
	w.Header().Set("X-Repo-Commit", commit)
	switch {
	case content == nil:
		refuse(http.StatusNotFound, "EntryNotFound")(w, r)
	case strings.HasSuffix(name, ".safetensors"):
		w.Header().Set("X-Linked-Etag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
		w.Header().Set("X-Linked-Size", fmt.Sprint(len(content)))
		http.Redirect(w, r, f.cdn.URL+"/"+name+"?signature=signed", http.StatusFound)
	case !strings.HasPrefix(prefix, "/cached"):
		http.Redirect(w, r, "/cached"+r.URL.EscapedPath(), http.StatusTemporaryRedirect)
	default:
		w.Header().Set("ETag", fmt.Sprintf(`W/"%x"`, sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(content), content))))
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	}
}

func (f *fakeHub) serveCDN(w http.ResponseWriter, r *http.Request) {
	if strings.Contains(fmt.Sprint(r.Header, r.URL), testToken) {
		f.t.Errorf("the token went to the target of a redirect: %v", r.Header)
	}
	var intercept interceptor
	var content []byte
	f.locked(func() {
		f.requests = append(f.requests, strings.TrimSpace("CDN "+r.Header.Get("Range")))
		intercept, content = f.atCDN, f.files[r.URL.Path[1:]]
	})
	if intercept == nil || !intercept(w, r) {
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	}
}

// refuse takes more headers as names and values in turn.
func refuse(status int, code string, headers ...string) interceptor {
	return func(w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("X-Error-Code", code)
		for i := 0; i < len(headers); i += 2 {
			w.Header().Set(headers[i], headers[i+1])
		}
		w.WriteHeader(status)
		return true
	}
}

func hangUp(http.ResponseWriter, *http.Request) bool { panic(http.ErrAbortHandler) }

// first intercepts only so many requests.
func first(count int, intercept interceptor) interceptor {
	turns := make(chan struct{}, count)
	return func(w http.ResponseWriter, r *http.Request) bool {
		select {
		case turns <- struct{}{}:
			return intercept(w, r)
		default:
			return false
		}
	}
}

// sendPart sends the next 300 bytes of content, and then calls end.
func sendPart(content []byte, end interceptor) interceptor {
	return func(w http.ResponseWriter, r *http.Request) bool {
		from := 0
		_, _ = fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-", &from)
		w.Header().Set("Content-Length", fmt.Sprint(len(content)-from))
		if from > 0 {
			w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", from, len(content)-1, len(content)))
			w.WriteHeader(http.StatusPartialContent)
		}
		_, _ = w.Write(content[from:min(from+300, len(content))])
		_ = http.NewResponseController(w).Flush()
		return end(w, r)
	}
}

func stall(_ http.ResponseWriter, r *http.Request) bool {
	<-r.Context().Done()
	return true
}

// takeRequests returns the requests since it was last called.
func (f *fakeHub) takeRequests() (requests []string) {
	f.locked(func() { requests, f.requests = f.requests, nil })
	return requests
}

// open is Open with the test's own variables. Waits are recorded and take no time.
func (f *fakeHub) open(ctx context.Context, text string) (*Repository, error) {
	source, err := ParseSource(text)
	if err != nil {
		return nil, err
	}
	remote, err := newRemote(source, Options{
		Inform:   func(message string) { f.locked(func() { f.notices = append(f.notices, message) }) },
		Progress: func(p Progress) { f.locked(func() { f.progress = append(f.progress, p) }) },
	}, func(name string) string { return f.env[name] })
	if err != nil {
		return nil, err
	}
	if remote.client != nil {
		remote.client.sleep = func(_ context.Context, d time.Duration) error {
			f.locked(func() { f.waits = append(f.waits, d) })
			return nil
		}
	}
	return openRemote(ctx, remote)
}

// load reads the model as a run does, and checks what it gets.
func (f *fakeHub) load(ctx context.Context, text string) error {
	r, err := f.open(ctx, text)
	if err != nil {
		return err
	}
	config, err := r.ReadFile(ctx, ConfigFile)
	if err != nil {
		return err
	}
	set, err := r.Weights(ctx)
	if err != nil {
		return err
	}
	defer set.Close()
	w, err := set.Read("w")
	if err == nil && (string(config) != testConfig || w.At(999) != 7) {
		f.t.Errorf("loaded %q and %v", config, w.At(999))
	}
	return err
}

func (f *fakeHub) mustLoad(revision string) {
	f.t.Helper()
	tooltest.Check(f.t, f.load(f.t.Context(), Prefix+testModel+revision))
}

func (f *fakeHub) expectFailure(wants ...string) {
	f.t.Helper()
	expectError(f.t, f.load(f.t.Context(), Prefix+testModel), wants...)
}

func (f *fakeHub) cache() cache { return newCache(f.env["HF_HOME"]+"/hub", testModel) }

func (f *fakeHub) weights() []byte { return f.files[safetensors.WeightsFile] }

func (f *fakeHub) weightsBlob() string {
	return f.cache().blob(fmt.Sprintf("%x", sha256.Sum256(f.weights())))
}

func expectError(t *testing.T, err error, wants ...string) {
	t.Helper()
	if err == nil {
		t.Errorf("got no error, want %q", wants)
		return
	}
	for _, want := range wants {
		if !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	for _, secret := range []string{testToken, "signature=", "\x1b"} {
		if strings.Contains(err.Error(), secret) {
			t.Errorf("the error shows %q: %v", secret, err)
		}
	}
}
