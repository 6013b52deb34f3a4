package promises

import (
	"go/ast"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

// layers maps each folder in the architecture's table of packages to its row, counted from the top.
type layers map[string]int

func readLayers(t *testing.T) layers {
	text := string(must(os.ReadFile(path.Join(root, "docs/architecture.md"))))
	_, table, _ := strings.Cut(text, "## Packages")
	table, _, _ = strings.Cut(table, "\n## ")
	rows := layers{}
	for row, match := range regexp.MustCompile("(?m)^\\| `([^|]*)` \\|").FindAllStringSubmatch(table, -1) {
		for folder := range strings.SplitSeq(match[1], "`, `") {
			if _, err := os.Stat(path.Join(root, folder)); err != nil {
				t.Errorf("the table of packages lists %s: %v", folder, err)
			}
			rows[folder] = row
		}
	}
	return rows
}

// rowOf returns the row of the nearest folder that holds a package. Each of host's own packages needs a mention.
func (l layers) rowOf(dir string) (row int, listed bool) {
	for ; dir != "." && dir != "host/internal"; dir = path.Dir(dir) {
		if row, ok := l[dir]; ok {
			return row, true
		}
	}
	return 0, false
}

func isGuest(dir string) bool {
	return under(dir, "plugins") || under(dir, "abi/guest") || under(dir, "examples/plugins") || under(dir, "bench")
}

func TestImportsRunDownTheTableOfPackages(t *testing.T) {
	rows := readLayers(t)
	checked := 0
	eachSource(t, func(dir string, file *ast.File) {
		for _, spec := range file.Imports {
			checked++
			imported := strings.Trim(spec.Path.Value, `"`)
			own, isOwn := strings.CutPrefix(imported, module)
			isStandard := !strings.Contains(strings.Split(imported, "/")[0], ".")
			from, fromIsListed := rows.rowOf(dir)
			to, toIsListed := rows.rowOf(own)
			switch {
			case isGuest(dir):
				if !isStandard && !under(own, "abi/guest") {
					t.Errorf("%s imports %s, but may use only the Go SDK and the standard library", dir, imported)
				}
			case !isOwn:
			case !fromIsListed || !toIsListed:
				t.Errorf("%s imports %s, but the table of packages lacks one of them", dir, own)
			case to < from:
				t.Errorf("%s imports %s, which lies above it", dir, own)
			case to == rows["internal/test"] && from != to:
				t.Errorf("%s imports %s, which is only for tests", dir, own)
			}
		}
	})
	if checked < 1000 {
		t.Errorf("only %d imports were found", checked)
	}
}
