package promises

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"strings"
	"testing"
)

const (
	root   = "../.."
	module = "github.com/trainhost/trainhost/"
)

// eachSource visits the repository's Go files, whatever their build tags, but for tests and their data.
func eachSource(t *testing.T, visit func(dir string, file *ast.File)) {
	t.Helper()
	tree := os.DirFS(root)
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if base := entry.Name(); entry.IsDir() && name != "." && (base[0] == '.' || base == "testdata" || base == "templates" || base == "target") {
			return fs.SkipDir
		}
		if !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path.Join(root, name), nil, parser.SkipObjectResolution)
		if err == nil {
			visit(path.Dir(name), file)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func under(dir, prefix string) bool { return strings.HasPrefix(dir+"/", prefix+"/") }
