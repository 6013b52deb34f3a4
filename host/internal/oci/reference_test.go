package oci

import (
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/test/registrytest"
)

var someDigest = registrytest.Digest(nil)

func TestReferences(t *testing.T) {
	for text, want := range map[string]string{
		"oci://registry.test/a/b-c:1.0":                          "",
		"oci://[::1]:5000/a@" + someDigest:                       "",
		"oci://localhost:5000/a:latest@" + someDigest:            "",
		"OCI://Registry.Test/a:Tag":                              "oci://registry.test/a:Tag",
		"oci://registry.test/" + strings.Repeat("a", 200) + ":1": "",
	} {
		if want == "" {
			want = text
		}
		if ref := parse(t, text); ref.String() != want || len(ref.FileName()) > 120 {
			t.Errorf("%s gives %v, called %s", text, ref, ref.FileName())
		}
	}
	for text, want := range map[string]string{
		"registry.test/a:1":                  "does not start with oci://",
		"oci://lion:1":                       "both a registry and a name",
		"oci://registry.test/a":              "has no tag",
		"oci://registry.test/a:":             "a tag that no registry takes",
		"oci://registry.test/a:1?x":          "a tag that no registry takes",
		"oci://registry.test/A:1":            "a name that no registry takes",
		"oci://registry.test/../a:1":         "a name that no registry takes",
		"oci://r\u0435gistry.test/a:1":       "a registry's host",
		"oci://localhost#.registry.test/a:1": "a registry's host",
		"oci://registry.test/a@sha256:12":    "has no digest",
		"oci://registry.test/a@v1":           "has no digest",
	} {
		_, err := ParseReference(text)
		expectError(t, err, want, referenceForm)
	}
	_, err := ParseTarget("oci://registry.test/a:1@" + someDigest)
	expectError(t, err, "has a digest")
}

func TestALoginInAReferenceIsNotShown(t *testing.T) {
	logins := []string{"ada:hunter2", "hunter2", "ada:hunter2@x", "ada:hunter2/x", "ada:x/hunter2", "ada:hunter2 x", "a:hunter2,x"}
	for _, login := range logins {
		for _, rest := range []string{"registry.test/a:1", "registry.test:5000/a@" + someDigest} {
			text := "oci://" + login + "@" + rest
			_, err := ParseReference(text)
			expectError(t, err, "docker login")
			if shown := err.Error() + job.WithoutLogin("--set plugins=["+text+"]"); strings.Contains(shown, "hunter2") {
				t.Errorf("%s shows as %s", text, shown)
			}
		}
	}
	harmless := "plugins=[oci://a.test/b@" + someDigest + ",oci://c.test/d:1@" + someDigest + "]"
	if got := job.WithoutLogin(harmless); got != harmless {
		t.Errorf("got %s", got)
	}
}
