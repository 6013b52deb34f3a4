package pluginbuild

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/files"
)

// A new plugin's folder is the sum of templates/common, templates/LANGUAGE/common and templates/LANGUAGE/KIND, with the
// language's SDK in sdk. Each file there is a text/template of a Scaffold, and loses the suffix .tmpl. Files of the same
// name are joined in that order, so a language can add to README.md and .gitignore.
//
// The common job needs a layer that keeps its input's shape, and an optimizer that learns at the rates of momentum SGD.
// An architecture's job fine-tunes the model of tiny_model.go, whose tensors its templates must ask for.
// A plugin's name need not be an identifier, so source code has it only in strings and comments.

//go:embed all:templates
var templates embed.FS

// Scaffold describes the folder of a new plugin.
type Scaffold struct {
	// Name is that of both the folder and the component.
	Name, Language, Kind string
}

// ScaffoldKinds returns the kinds of component that have templates in some language.
func ScaffoldKinds() []string {
	return []string{
		string(abi.KindLayer), string(abi.KindOptimizer), string(abi.KindMethod), string(abi.KindArchitecture),
		string(abi.KindLoss), string(abi.KindMetric),
	}
}

// HasTemplate reports whether the language has a template of the kind.
func (s Scaffold) HasTemplate() bool {
	_, err := fs.Stat(templates, path.Join("templates", s.Language, s.Kind))
	return err == nil
}

// ScaffoldLanguages returns the languages that have templates.
func ScaffoldLanguages() []string {
	dirs, _ := fs.Glob(templates, "templates/*/layer")
	for i, dir := range dirs {
		dirs[i] = path.Base(path.Dir(dir))
	}
	return dirs
}

var validName = regexp.MustCompile(`^\w[\w-]{0,127}$`)

// jobLoss is the one stock component that the job has no substitute for.
const jobLoss = "softmax_cross_entropy"

// Check refuses a plugin that cannot be written.
func (s Scaffold) Check() error {
	switch {
	case !validName.MatchString(s.Name):
		return fmt.Errorf("%.140q cannot name a plugin: use 1 to 128 letters, digits, _ and -, with no - in front", s.Name)
	case s.Name == jobLoss && s.Kind != string(abi.KindLoss):
		return fmt.Errorf("a plugin called %s would replace the loss that its own job trains with; choose another name", s.Name)
	case !slices.Contains(ScaffoldLanguages(), s.Language):
		return fmt.Errorf("unknown language %q; the choices are %s", s.Language, strings.Join(ScaffoldLanguages(), ", "))
	case !slices.Contains(ScaffoldKinds(), s.Kind):
		return fmt.Errorf("unknown kind %q; the choices are %s", s.Kind, strings.Join(ScaffoldKinds(), ", "))
	case !s.HasTemplate():
		return fmt.Errorf("there is no template of a %s in %s; use --lang python, or start from --kind layer and change its kind",
			s.Kind, s.Language)
	}
	return nil
}

// Write creates the plugin's folder inside parent. If it fails, it leaves nothing.
func (s Scaffold) Write(parent string) error {
	if err := s.Check(); err != nil {
		return err
	}
	dir := filepath.Join(parent, s.Name)
	if err := os.Mkdir(dir, 0o777); errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s already exists; choose another name or remove it", dir)
	} else if err != nil {
		return fmt.Errorf("cannot create %s: %w", dir, files.Cause(err))
	}
	if err := s.fill(dir); err != nil {
		return errors.Join(err, os.RemoveAll(dir))
	}
	return nil
}

func (s Scaffold) fill(dir string) error {
	sdk, sdkDir := "sdk/"+s.Language, "sdk"
	if s.Language == "go" { // It keeps its import path.
		sdk, sdkDir = "guest", "sdk/abi/guest"
	}
	err := eachFile(abi.SDKSources(), sdk, func(name string, content []byte) error {
		if strings.HasSuffix(name, "_test.go") {
			return nil
		}
		return appendTo(filepath.Join(dir, sdkDir, name), content)
	})
	if err != nil {
		return err
	}
	for _, part := range []string{"common", s.Language + "/common", s.Language + "/" + s.Kind} {
		err := eachFile(templates, "templates/"+part, func(name string, content []byte) error {
			text, err := s.render(name, content)
			if err != nil {
				return err
			}
			return appendTo(filepath.Join(dir, strings.TrimSuffix(name, ".tmpl")), text)
		})
		if err != nil {
			return err
		}
	}
	if s.Kind == string(abi.KindArchitecture) {
		return writeTinyModel(dir, s.Name)
	}
	return nil
}

func (s Scaffold) render(name string, content []byte) ([]byte, error) {
	parsed, err := template.New(name).Funcs(template.FuncMap{"yaml": yamlString}).Parse(string(content))
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	err = parsed.Execute(&text, s)
	return text.Bytes(), err
}

var notYAMLString = regexp.MustCompile(`(?i)^([0-9_].*|true|false|null|yes|no|on|off|y|n)$`)

// yamlString quotes a name that YAML could take for something else.
func yamlString(name string) string {
	if notYAMLString.MatchString(name) {
		return strconv.Quote(name)
	}
	return name
}

// eachFile visits the files below root, with their paths from there.
func eachFile(tree fs.FS, root string, visit func(name string, content []byte) error) error {
	return fs.WalkDir(tree, root, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(tree, name)
		if err != nil {
			return err
		}
		return visit(strings.TrimPrefix(name, root+"/"), content)
	})
}

func appendTo(name string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return err
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}
