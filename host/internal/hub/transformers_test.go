package hub

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func TestTheCacheAgainstTransformers(t *testing.T) {
	python := tooltest.NeedTorch(t)
	f := newFakeHub(t)
	f.files["theirs.safetensors"] = weightsOf("t", 1)
	f.files["theirs.json"] = []byte("{}")
	f.mustLoad("")
	r, err := f.open(t.Context(), Prefix+testModel)
	tooltest.Check(t, err)
	_, err = r.ReadFile(t.Context(), "vocab.txt")
	expectError(t, err, "no such file")
	f.takeRequests()

	t.Setenv("HF_HOME", f.env["HF_HOME"])
	t.Setenv("HF_ENDPOINT", f.hub.URL)
	got := python.Run(t, "testdata/fetch.py", f.hub.URL, f.cache().root, testModel,
		ConfigFile, safetensors.WeightsFile, "vocab.txt", "theirs.safetensors", "theirs.json")
	want := fmt.Sprintf("config.json %d\nmodel.safetensors %d\nvocab.txt absent\ntheirs.safetensors %[2]d\ntheirs.json 2\n"+
		"[('owner/tiny', 4, ['main'])] []\n", len(testConfig), len(f.weights()))
	isOurs := func(request string) bool {
		return strings.Contains(request, "config") || strings.Contains(request, "model")
	}
	if requests := f.takeRequests(); string(got) != want || slices.ContainsFunc(requests, isOurs) {
		t.Errorf("huggingface_hub asked %q and found\n%s", requests, got)
	}
	for _, name := range []string{"theirs.safetensors", "theirs.json"} {
		content, err := r.ReadFile(t.Context(), name)
		if requests := f.takeRequests(); !slices.Equal(content, f.files[name]) || len(requests) > 0 {
			t.Errorf("%s, which huggingface_hub fetched, took %q: %v", name, requests, err)
		}
	}
}
