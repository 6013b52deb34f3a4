package chat

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/test/tooltest"
)

type request struct {
	Template     string          `json:"template"`
	Conversation json.RawMessage `json:"conversation"`
	Prompt       bool            `json:"prompt"`
	name         string
}

// publishedTemplates returns the paths of the models' templates that come with the Jinja library.
func publishedTemplates(t *testing.T) []string {
	dir, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/ardanlabs/jinja").Output()
	tooltest.Check(t, err)
	paths, err := filepath.Glob(filepath.Join(strings.TrimSpace(string(dir)), "testdata", "templates", "*.jinja"))
	if len(paths) == 0 {
		t.Fatalf("no templates in %s: %v", dir, err)
	}
	return paths
}

func TestTemplatesAgainstTransformers(t *testing.T) {
	python := tooltest.NeedTorch(t)
	conversations := readLines(t, "conversations.jsonl")
	var requests []request
	for _, c := range readCases(t) {
		requests = append(requests, request{c.Template, json.RawMessage(conversations[0]), true, c.Template})
	}
	for _, path := range publishedTemplates(t) {
		template, err := os.ReadFile(path)
		tooltest.Check(t, err)
		for i, conversation := range conversations {
			for _, prompt := range []bool{false, true} {
				name := fmt.Sprintf("%s, conversation %d, prompt %v", filepath.Base(path), i+1, prompt)
				requests = append(requests, request{string(template), json.RawMessage(conversation), prompt, name})
			}
		}
	}
	encoded, err := json.Marshal(requests)
	tooltest.Check(t, err)
	path := filepath.Join(t.TempDir(), "requests.json")
	tooltest.Check(t, os.WriteFile(path, encoded, 0o600))
	var want []*string
	tooltest.Check(t, json.Unmarshal(python.Run(t, "testdata/render.py", path), &want))

	rendered := 0
	for i, r := range requests {
		got, err := renderRequest(t, r)
		expectText(t, r.name, got, err, want[i])
		if err == nil {
			rendered++
		}
	}
	if rendered < len(requests)/2 {
		t.Errorf("only %d of %d cases rendered, so the agreement says little", rendered, len(requests))
	}
	t.Logf("%d of %d cases rendered", rendered, len(requests))
}

func renderRequest(t *testing.T, r request) (string, error) {
	template, err := Open(t.Context(), r.Template, specialTokens)
	if err != nil {
		return "", err
	}
	defer template.Close()
	return template.Render(t.Context(), r.Conversation, r.Prompt)
}
