package run

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/safetext"
)

// checkUse refuses a module that the traced job has no use for, and tells which of its components were replaced.
func (p *plugins) checkUse(spec *job.Job, inform func(format string, args ...any)) error {
	used := spec.ComponentTypes()
	for _, module := range p.modules {
		components := module.Description.Components
		named := slices.ContainsFunc(components, func(c abi.Component) bool { return slices.Contains(used, c.Name) })
		// A layer can also call a component that the job does not name.
		if named || module.Called() || module.source.Path == "" || isRecorded(spec, module.source) || p.isSwitchedOff(spec, module) {
			continue
		}
		return module.source.Pos.Errorf("the job uses no component of %s; %s", module.source.Path, howToUse(components))
	}
	providers := map[string]string{}
	for _, module := range p.modules {
		for _, component := range module.Description.Components {
			earlier, replaces := providers[component.Name]
			if replaces && slices.Contains(used, component.Name) {
				inform("%s from %s replaces the one from %s", component.Name, module.Name, earlier)
			}
			providers[component.Name] = module.Name
		}
	}
	return nil
}

// isSwitchedOff reports whether the job had a use for the module until an override took that away.
func (p *plugins) isSwitchedOff(spec *job.Job, module loadedModule) bool {
	wasNamed := func(c abi.Component) bool { return spec.SwitchedOff[c.Name] }
	if slices.ContainsFunc(module.Description.Components, wasNamed) {
		return true
	}
	// A component that is switched off is not traced, so its code is the only sign of whom it would have called.
	for _, caller := range p.modules {
		if caller.source.Path == "" || !slices.ContainsFunc(caller.Description.Components, wasNamed) {
			continue
		}
		for _, component := range module.Description.Components {
			if bytes.Contains(caller.Wasm, []byte(component.Name)) {
				return true
			}
		}
	}
	return false
}

// isRecorded reports whether a module is a run's own copy, listed by its job.yaml. That run has accepted it.
func isRecorded(spec *job.Job, source job.Plugin) bool {
	stock := filepath.Join(filepath.Dir(source.Path), files.RunStock)
	return source.SHA256 != "" && spec.Plugins[0].Path == stock
}

// howToUse gives a line of job file for each of a module's first components.
func howToUse(components []abi.Component) string {
	const mostShown = 8
	advice := "remove the module"
	if len(components) > 0 {
		advice += ", or use one in the job file:"
	}
	for _, component := range components[:min(len(components), mostShown)] {
		use := "type: " + component.Name
		for _, option := range component.Options {
			if option.Required {
				use += fmt.Sprintf(", %s: ...", option.Name)
			}
		}
		line := fmt.Sprintf("%s: {%s}", component.Kind, use)
		switch component.Kind {
		case abi.KindLayer:
			line = fmt.Sprintf("model: [..., {%s}]", use)
		case abi.KindArchitecture:
			line = fmt.Sprintf("pretrained: {from: a model whose model_type is %s}", component.Name)
		case abi.KindMetric:
			line = fmt.Sprintf("metrics: [{%s}]", use)
		}
		advice += "\n" + safetext.Line(line)
	}
	return advice
}
