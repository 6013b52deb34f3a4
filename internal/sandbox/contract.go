package sandbox

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tetratelabs/wazero/api"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/safetext"
	"github.com/trainhost/trainhost/internal/sandbox/guard"
)

const (
	exportMemory = "memory"
	// exportMain is the entry point of a WASI program, as opposed to a library.
	exportMain = "_start"
)

var versionedImport = regexp.MustCompile(`^trainhost_v(\d{1,9})$`)

// check returns the first reason why a module cannot be a plugin of this runtime.
func (r *Runtime) check(m *guard.Module) error {
	if hasFunction(m, exportMain) && m.BuiltByGo {
		return errors.New("the module is a Go program, not a library; build it with -buildmode=c-shared, as `trainhost plugin build` does")
	}
	// A module for another major version may differ in everything else, so that is said first.
	for _, imported := range m.Imports {
		if version := versionedImport.FindStringSubmatch(imported.Module); version != nil && imported.Module != abi.ImportModule {
			return fmt.Errorf("the module needs version %s of the plugin ABI, and this trainhost has version %d.%d; use a trainhost with that version, or rebuild the plugin with this one's SDK",
				version[1], abi.Major, abi.Minor)
		}
	}
	for _, imported := range m.Imports {
		if err := r.checkImport(imported); err != nil {
			return err
		}
	}
	for _, name := range r.exports {
		if !hasFunction(m, name) {
			return fmt.Errorf("the module is not a trainhost plugin: it does not export the function %s; link it with a trainhost SDK, or export that function yourself", name)
		}
	}
	if m.Exports[exportMemory] != api.ExternTypeMemory {
		return fmt.Errorf("the module does not export its memory; export it under the name %q", exportMemory)
	}
	if size := int64(m.MemoryPages) * pageSize; size > r.limits.Memory {
		return fmt.Errorf("the module starts with %s of memory, and the limit is %s; if that is expected, raise --max-plugin-memory",
			formatSize(size), formatSize(r.limits.Memory))
	}
	return nil
}

func hasFunction(m *guard.Module, name string) bool {
	kind, ok := m.Exports[name]
	return ok && kind == api.ExternTypeFunc
}

func (r *Runtime) checkImport(imported guard.Import) error {
	name := safetext.Line(imported.Module + "." + imported.Name)
	f, provided := r.imports[imported.Module][imported.Name]
	switch {
	case imported.Kind != api.ExternTypeFunc:
		return fmt.Errorf("the module imports the %s %s, but a plugin can import only functions; link it as a standalone module that defines its own",
			api.ExternTypeName(imported.Kind), name)
	case !provided && imported.Module == abi.ImportModule:
		return fmt.Errorf("the module imports %s, so it needs a plugin ABI newer than this trainhost's version %d.%d; upgrade trainhost, or check the name's spelling",
			name, abi.Major, abi.Minor)
	case !provided && imported.Module == "gojs":
		return errors.New("the module was built with GOOS=js; build it with GOOS=wasip1, as `trainhost plugin build` does")
	case !provided:
		return fmt.Errorf("the module imports %s, which trainhost does not provide; a plugin can import from %s and %s, and AssemblyScript's %s",
			name, abi.ImportModule, wasiModule, strings.Join(slices.Sorted(maps.Keys(r.imports[assemblyScriptModule])), ", "))
	case !slices.Equal(imported.Params, f.Params) || !slices.Equal(imported.Results, f.Results):
		return fmt.Errorf("the module imports %s as %s, but it is %s; correct the declaration",
			name, formatSignature(imported.Params, imported.Results), formatSignature(f.Params, f.Results))
	}
	return nil
}

func formatSignature(params, results []api.ValueType) string {
	list := func(types []api.ValueType) string {
		names := make([]string, len(types))
		for i, t := range types {
			names[i] = api.ValueTypeName(t)
		}
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("(%s) -> (%s)", list(params), list(results))
}
