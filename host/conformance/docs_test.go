package conformance_test

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/trainhost/trainhost/host/conformance"
	"github.com/trainhost/trainhost/internal/pluginbuild"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// snippetUsers makes components of the functions and types in docs/distribution.md.
const snippetUsers = `package plugin

import "github.com/trainhost/trainhost/abi/guest"

type averaging struct{}

func (averaging) Update(v guest.Variable, grad, rate guest.Tensor) {
	average(v).MoveToward(v.AssignSub(grad.Mul(rate)), 0.1)
}

func (averaging) EvaluationWeight(v guest.Variable) guest.Tensor { return average(v).Read() }

func init() {
	guest.RegisterLayer("center", guest.LayerFunc(center), guest.Info{})
	guest.RegisterLayer("count", guest.LayerFunc(count), guest.Info{})
	guest.RegisterOptimizer("averaging", averaging{}, guest.Info{})
	guest.RegisterOptimizer("sgd", sgd{}, guest.Info{})
}
`

func TestDistributionSnippetsConform(t *testing.T) {
	page, err := os.ReadFile("../../docs/distribution.md")
	tooltest.Check(t, err)
	source := []byte(snippetUsers)
	for _, block := range regexp.MustCompile("(?s)```go\r?\n(.*?)```").FindAllSubmatch(page, -1) {
		source = append(source, block[1]...)
	}
	parent := t.TempDir()
	tooltest.Check(t, pluginbuild.Scaffold{Name: "snippets", Language: "go", Kind: "layer"}.Write(parent))
	dir := filepath.Join(parent, "snippets")
	tooltest.Check(t, os.WriteFile(filepath.Join(dir, "plugin.go"), source, 0o644))
	conformance.Test(t, dir, conformance.Options{})
}
