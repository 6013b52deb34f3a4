package hub

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func write(t *testing.T, path, content string) {
	t.Helper()
	tooltest.Check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	tooltest.Check(t, os.WriteFile(path, []byte(content), 0o600))
}

func TestParseSource(t *testing.T) {
	for text, want := range map[string]Source{
		"hf:gpt2":                               {Name: "gpt2"},
		"hf:Qwen/Qwen2.5-0.5B@refs/pr/1":        {Name: "Qwen/Qwen2.5-0.5B", Revision: "refs/pr/1"},
		"hf:a/b@" + strings.ToUpper(testCommit): {Name: "a/b", Revision: testCommit},
		"models/hf:a@b":                         {Folder: "models/hf:a@b"},
	} {
		if got, err := ParseSource(text); got != want || err != nil || !strings.EqualFold(got.String(), text) {
			t.Errorf("%s: got %+v, %v", text, got, err)
		}
	}
	for want, texts := range map[string][]string{
		"is empty":                {""},
		"not the name of a model": {"hf:", "hf:a/b/c", "hf:../b", "hf:a--b", "hf:a/b?x", "hf:a b", "hf:/a", `hf:a\b`, "hf:a/b\n"},
		"is not a revision":       {"hf:a@../../x", "hf:a@/x", `hf:a@..\x`, "hf:a@.", "hf:a@x\x1b"},
		"no revision after the @": {"hf:a@"},
		"write hf:a/b":            {"https://huggingface.co/a/b/tree/main", "hf://a/b"},
		"set HF_ENDPOINT":         {"https://user:" + testToken + "@mirror.test/a/b"},
	} {
		for _, text := range texts {
			_, err := ParseSource(text)
			expectError(t, err, want)
		}
	}
}

func TestVariables(t *testing.T) {
	home, err := os.UserHomeDir()
	tooltest.Check(t, err)
	variables := map[string]string{"SCRATCH": "/s"}
	env := environment(func(name string) string { return variables[name] })
	for _, step := range [][3]string{
		{"HF_HOME", "", home + "/.cache/huggingface/hub"},
		{"XDG_CACHE_HOME", "/x", "/x/huggingface/hub"},
		{"HF_HOME", "~/h", home + "/h/hub"},
		{"HUGGINGFACE_HUB_CACHE", "/old", "/old"},
		{"HF_HUB_CACHE", "${SCRATCH}/$UNSET", "/s/$UNSET"},
	} {
		variables[step[0]] = step[1]
		if got, err := env.cacheDir(); got != step[2] {
			t.Errorf("after %s=%s the cache is %s, %v", step[0], step[1], got, err)
		}
	}
	f := newFakeHub(t)
	f.env["HF_ENDPOINT"] = f.hub.URL + "/mirror/"
	f.mustLoad("")
	f.env["HF_ENDPOINT"] = "user:" + testToken + "@mirror"
	f.expectFailure("HF_ENDPOINT is not a URL")
}

func TestAFolder(t *testing.T) {
	dir := t.TempDir()
	r, err := Open(t.Context(), Source{Folder: dir}, Options{})
	tooltest.Check(t, err)
	if _, err := r.ReadFile(t.Context(), ConfigFile); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gave %v", err)
	}
	write(t, filepath.Join(dir, safetensors.AdapterFile), "")
	_, err = r.ReadFile(t.Context(), ConfigFile)
	expectError(t, err, "a PEFT adapter", "merge_and_unload")
	write(t, filepath.Join(dir, "tokenizer.json"), "version https://git-lfs.github.com/spec/v1\n")
	_, err = r.ReadFile(t.Context(), "tokenizer.json")
	expectError(t, err, "git lfs pull")
	_, err = r.readFile(t.Context(), "tokenizer.json", 10)
	expectError(t, err, "the limit for such a file is 10 B")
	_, err = r.ReadFile(t.Context(), "../"+filepath.Base(dir)+"/tokenizer.json")
	expectError(t, err, "within the model's folder")

	write(t, filepath.Join(dir, safetensors.WeightsFile), string(weightsOf("w", 7)))
	set, err := r.Weights(t.Context())
	tooltest.Check(t, err)
	defer set.Close()
	if !set.Has("w") || r.Revision() != "" || r.Pinned().String() != dir {
		t.Errorf("got %q from %v", set.Names(), r.Pinned())
	}
	_, err = Open(t.Context(), Source{Folder: testModel}, Options{})
	expectError(t, err, "write hf:"+testModel)
	_, err = Open(t.Context(), Source{Folder: set.Path()}, Options{})
	expectError(t, err, "is a file")
}

func TestNothingIsFetchedTwice(t *testing.T) {
	f := newFakeHub(t)
	f.mustLoad("@refs/pr/1")
	if got := f.cache().readRef("refs/pr/1"); got != testCommit || !exists(f.weightsBlob()) {
		t.Errorf("the ref is %q, and the blob exists: %v", got, exists(f.weightsBlob()))
	}
	readAbsent := func() {
		r, err := f.open(t.Context(), Prefix+testModel+"@"+testCommit)
		tooltest.Check(t, err)
		if _, err := r.ReadFile(t.Context(), "a/vocab.txt"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("a missing file gave %v", err)
		}
	}
	readAbsent()
	f.takeRequests()
	f.mustLoad("@" + testCommit)
	readAbsent()
	if got := f.takeRequests(); len(got) > 0 {
		t.Errorf("a cached commit asked %q", got)
	}

	next := strings.Repeat("f", 40)
	f.locked(func() { f.commit = next })
	f.mustLoad("")
	isDownload := func(request string) bool { return !strings.HasPrefix(request, "HEAD") }
	hasLinks := sha256Of(f.pointerOf(next)) != "" // without them, snapshots share nothing
	if got := f.takeRequests(); f.cache().readRef("main") != next || (hasLinks && slices.ContainsFunc(got, isDownload)) {
		t.Errorf("a new commit with the same files asked %q", got)
	}
	_ = os.Remove(f.weightsBlob())
	f.mustLoad("")
}

func (f *fakeHub) pointerOf(commit string) string {
	return filepath.Join(f.cache().snapshot(commit), safetensors.WeightsFile)
}

func TestShardsAndTheirDigest(t *testing.T) {
	f := newFakeHub(t)
	one, two := weightsOf("v", 1), weightsOf("w", 7)
	f.files = map[string][]byte{
		ConfigFile: []byte(testConfig), "1.safetensors": one, "sub/2.safetensors": two,
		safetensors.IndexFile: []byte(`{"weight_map": {"v": "1.safetensors", "w": "sub/2.safetensors"}}`),
	}
	f.mustLoad("")
	f.env["HF_HUB_OFFLINE"] = "1"
	r, err := f.open(t.Context(), Prefix+testModel)
	tooltest.Check(t, err)
	set, err := r.Weights(t.Context())
	tooltest.Check(t, err)
	want := fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%x\n%x\n", sha256.Sum256(one), sha256.Sum256(two))))
	if got, err := set.Digest(t.Context()); got != want || r.Pinned().String() != Prefix+testModel+"@"+testCommit {
		t.Errorf("%v has the digest %s, %v", r.Pinned(), got, err)
	}
	tooltest.Check(t, set.Close())
	tooltest.Check(t, os.Remove(r.remote.pointer("1.safetensors")))
	f.expectFailure("1.safetensors", "HF_HUB_OFFLINE")
}

func TestTheCacheStandsInForTheHub(t *testing.T) {
	for name, intercept := range map[string]interceptor{
		"unreachable": hangUp, "failing": refuse(503, ""), "busy": refuse(429, ""),
		"gated": refuse(401, "GatedRepo"), "a login page": refuse(200, ""),
	} {
		f := newFakeHub(t)
		f.mustLoad("")
		f.intercept(intercept, nil)
		f.takeRequests()
		r, err := f.open(t.Context(), Prefix+testModel)
		tooltest.Check(t, err)
		_, err = r.ReadFile(t.Context(), "vocab.txt")
		notices := strings.Join(f.notices, "\n")
		isTold := strings.Contains(notices, "using the cached revision") && strings.Contains(notices, "vocab.txt")
		if !errors.Is(err, fs.ErrNotExist) || !isTold {
			t.Errorf("%s: %v after %q", name, err, notices)
		}
		if got := f.takeRequests(); len(got) != 1 || r.Revision() != testCommit {
			t.Errorf("%s: got %s after %q", name, r.Revision(), got)
		}
		f.mustLoad("")
	}
}

func TestAFileIsNotTakenAsAbsentWithoutReason(t *testing.T) {
	f := newFakeHub(t)
	r, err := f.open(t.Context(), Prefix+testModel)
	tooltest.Check(t, err)
	expectUnknown := func(name, want string) {
		t.Helper()
		_, err := r.ReadFile(t.Context(), name)
		expectError(t, err, want)
		if errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s counts as absent: %v", name, err)
		}
	}
	f.intercept(hangUp, nil)
	expectUnknown("chat_template.jinja", "cannot reach")

	f.intercept(refuse(http.StatusNotFound, ""), nil)
	_, err = r.ReadFile(t.Context(), ConfigFile)
	if !errors.Is(err, fs.ErrNotExist) || exists(f.cache().path(".no_exist")) {
		t.Errorf("a bare 404 gave %v, or was recorded", err)
	}

	f.env["HF_HUB_OFFLINE"] = "true"
	write(t, f.cache().path("trees", testCommit+".json"), `{"format_version": 1, "files": {"chat_template.jinja": {}}}`)
	r, err = f.open(t.Context(), Prefix+testModel)
	tooltest.Check(t, err)
	expectUnknown("chat_template.jinja", "HF_HUB_OFFLINE is set")
}

func TestOfflineAsksNothing(t *testing.T) {
	f := newFakeHub(t)
	f.env["HF_HUB_OFFLINE"] = "yes"
	f.expectFailure("not in the cache", "HF_HUB_OFFLINE")
	if got := f.takeRequests(); len(got) > 0 {
		t.Errorf("it asked %q", got)
	}
}

func TestRefusals(t *testing.T) {
	huge := refuse(200, "", "X-Repo-Commit", testCommit, "ETag", testCommit, "X-Linked-Size", "999999999")
	loop := func(w http.ResponseWriter, r *http.Request) bool {
		return refuse(302, "", "Location", r.URL.Path)(w, r)
	}
	for want, intercept := range map[string]interceptor{
		"gated: accept its terms at http://127.0.0.1": refuse(403, "GatedRepo"),
		"the token in HF_TOKEN is valid":              refuse(401, ""),
		"may be gated or private":                     refuse(403, ""),
		"no such model, or it is private":             refuse(404, "RepoNotFound"),
		"has no such revision":                        refuse(404, "RevisionNotFound"),
		"no such model or revision":                   refuse(404, ""),
		"try again in 1h0m0s":                         refuse(429, "", "Retry-After", "3600"),
		"502 Bad Gateway; try again later":            refuse(502, ""),
		`(bad (the token) \u202e)`:                    refuse(400, "", "X-Error-Message", "bad "+testToken+" \u202e"),
		"cannot reach 127.0.0.1":                      hangUp,
		"redirects more than 10 times":                loop,
		"one that is not HTTPS":                       refuse(302, "", "Location", "file:///config.json"),
		"does not answer as a hub":                    refuse(200, "", "X-Repo-Commit", "../../outside", "ETag", testCommit),
		"is not a hash":                               refuse(200, "", "X-Repo-Commit", testCommit, "ETag", "../../outside"),
		"the limit for such a file is 256 MiB":        huge,
	} {
		f := newFakeHub(t)
		f.intercept(intercept, nil)
		f.expectFailure(Prefix+testModel, want)
	}
	f := newFakeHub(t)
	delete(f.env, "HF_TOKEN")
	expectError(t, f.load(t.Context(), "hf:owner/tinny"), "no such model", "set HF_TOKEN")
	expectError(t, f.load(t.Context(), Prefix+testModel+"@v2"), "no such revision")
	f.intercept(refuse(200, "", "X-Repo-Commit", testCommit, "ETag", testCommit), nil)
	expectError(t, f.load(t.Context(), Prefix+testModel+"@"+strings.Repeat("a", 40)), "serves commit "+testCommit)
	f.env["HF_HUB_ETAG_TIMEOUT"] = "0.01"
	f.intercept(stall, nil)
	f.expectFailure("sent nothing for 10ms")
}

func TestTooManyRequestsAreWaitedOut(t *testing.T) {
	f := newFakeHub(t)
	f.intercept(first(2, refuse(429, "", "Retry-After", "7")), first(2, refuse(503, "")))
	f.mustLoad("")
	if want := []time.Duration{7 * time.Second, 7 * time.Second, firstWait, 2 * firstWait}; !slices.Equal(f.waits, want) {
		t.Errorf("it waited %v", f.waits)
	}
}

func TestModelsWithoutUsableWeights(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"a PyTorch pickle":      {ConfigFile: testConfig, "pytorch_model.bin": "x"},
		"a PEFT adapter":        {safetensors.AdapterFile: "x"},
		"has neither":           {ConfigFile: testConfig},
		"within its own folder": {ConfigFile: testConfig, safetensors.IndexFile: `{"weight_map": {"w": "../../../outside"}}`},
		"1: the model has no":   {ConfigFile: testConfig, safetensors.IndexFile: `{"weight_map": {"w": "1"}}`},
	} {
		f := newFakeHub(t)
		clear(f.files)
		for name, content := range files {
			f.files[name] = []byte(content)
		}
		f.expectFailure(want)
		if got := f.takeRequests(); slices.Contains(got, "GET pytorch_model.bin") || slices.Contains(got, "CDN") {
			t.Errorf("it downloaded weights that it cannot use: %q", got)
		}
	}
}

func TestTheTokenGoesToTheHubAlone(t *testing.T) {
	needsToken := func(w http.ResponseWriter, r *http.Request) bool {
		return r.Header.Get("Authorization") != "Bearer "+testToken && refuse(401, "GatedRepo")(w, r)
	}
	f := newFakeHub(t)
	f.intercept(needsToken, nil)
	delete(f.env, "HF_TOKEN")
	f.expectFailure("gated", "set HF_TOKEN")
	stored := filepath.Join(f.env["HF_HOME"], "token")
	write(t, stored, testToken+" and more")
	f.expectFailure("does not hold a token")
	write(t, stored, "\ufeff"+testToken+"\r\n")
	f.env["HF_HUB_DISABLE_IMPLICIT_TOKEN"] = "1"
	f.expectFailure("gated")
	delete(f.env, "HF_HUB_DISABLE_IMPLICIT_TOKEN")

	// Another host must not be able to have the token sent to an address of its choice, even at the hub.
	f.intercept(needsToken, refuse(302, "", "Location", f.hub.URL+"/other/private/resolve/main/x"))
	f.expectFailure("401 Unauthorized; try again later")
	f.intercept(needsToken, nil)
	f.mustLoad("") // the second server checks every request

	tooltest.Check(t, filepath.WalkDir(f.cache().root, func(path string, _ fs.DirEntry, err error) error {
		if content, _ := os.ReadFile(path); strings.Contains(path+string(content), testToken) {
			t.Errorf("%s holds the token", path)
		}
		return err
	}))
}

func TestTheUserLearnsWhereTheTokenGoes(t *testing.T) {
	f := newFakeHub(t)
	f.mustLoad("")
	want := []string{"hf:" + testModel + ": contacting " + f.hub.Listener.Addr().String() + ", with the token in HF_TOKEN"}
	if !slices.Equal(f.notices, want) {
		t.Errorf("got %q, want %q", f.notices, want)
	}
}
