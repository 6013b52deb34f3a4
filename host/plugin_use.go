package host

import (
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/abi"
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
		if !named && !module.Called() && module.source.Path != "" {
			return module.source.Pos.Errorf("the job uses no component of %s; %s", module.source.Path, howToUse(components))
		}
	}
	providers := map[string]string{}
	for _, module := range p.modules {
		for _, component := range module.Description.Components {
			if earlier, replaces := providers[component.Name]; replaces && slices.Contains(used, component.Name) {
				inform("%s from %s replaces the one from %s", component.Name, module.Name, earlier)
			}
			providers[component.Name] = module.Name
		}
	}
	return nil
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
		case abi.KindMetric:
			line = fmt.Sprintf("metrics: [{%s}]", use)
		}
		advice += "\n" + safetext.Line(line)
	}
	return advice
}
