package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/plugin"
	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/safetext"
)

// suite is what the checks of one module share.
type suite struct {
	ctx      context.Context
	registry *plugin.Registry
	limits   trace.Limits
}

// subject is a component with one choice of options and inputs.
type subject struct {
	*suite
	component plugin.Component
	options   job.Options
	inputs    []abi.Input
	// given holds the options before they were bound.
	given map[string]any
	// isVariant says that they differ from the examples.
	isVariant bool
	// firstStep is the global_step that its runs start at.
	firstStep int
	// task and hasOtherOptions are those of an architecture's variant.
	task            string
	hasOtherOptions bool
	// definite says that it needs symmetric, positive definite matrices for inputs.
	definite bool
	// factorizes says that it uses linear algebra, whose factors can magnify rounding without bound.
	factorizes bool
	// isRandom says that some trace so far has drawn random numbers.
	isRandom bool
	// warnings gathers those of the check that is running.
	warnings []Warning
	// coarse says that it computes in 16 bits even in a float32 job, so that its results are less exact.
	coarse bool
}

func (s *subject) is(kind abi.Kind) bool { return s.component.Kind == kind }

func (s *subject) use() trace.Use {
	return trace.Use{Component: s.component, Name: s.component.Name, Options: s.options, Task: s.task}
}

// warn reports something that is often a mistake and sometimes meant. The check goes on.
func (s *subject) warn(got, fix string) {
	s.warnings = append(s.warnings, Warning{Got: safetext.Line(got), Fix: safetext.Line(fix)})
}

// strictMinor is the first version of the ABI whose manual has the rules that doubt is for, and the means to declare an exception.
const strictMinor = 1

func (s *subject) isStrict() bool { return s.component.Module.Description.Minor >= strictMinor }

// doubt returns a fault that a module could not have known to avoid before strictMinor. An older one gets a warning instead.
func (s *subject) doubt(f *fault) error {
	if s.isStrict() {
		return f
	}
	s.warn(f.got, f.fix)
	return nil
}

// check is one property of a subject.
type check struct {
	name string
	// run returns nil, an inapplicable, a *fault, or the error that stopped a step.
	run func(*subject) error
	// expected and fix stand in where a fault has none of its own.
	expected, fix string
	// fundamental checks must pass for the later ones to mean anything.
	fundamental bool
}

// inapplicable is the reason for skipping a check.
type inapplicable string

func (reason inapplicable) Error() string { return string(reason) }

// fault is a wrong result.
type fault struct{ expected, got, fix string }

func (f *fault) Error() string { return f.got }

// verdicts gathers the outcomes of a component's checks over its variants.
type verdicts struct {
	checks  []check
	results []Check
	// blamed names the check that first met each error, and blocker the fundamental one that failed.
	blamed  map[string]string
	blocker string
}

func (s *suite) checkComponent(component plugin.Component, set map[string]any) Component {
	v := &verdicts{checks: checksOf(component.Component), blamed: map[string]string{}}
	for _, c := range v.checks {
		v.results = append(v.results, Check{Name: c.name, Status: Skipped})
	}
	result := Component{Name: component.Name, Kind: component.Kind, Checks: v.results}
	s.registry.Release() // what one component left in an instance must not count against the next
	variants := variantsOf(component.Component, set)
	for i := 0; i < len(variants); i++ { // The first one may add more.
		variant := variants[i]
		if i > maxVariants {
			result.Untested = append(result.Untested, fmt.Sprintf("%d more variants: the limit is %d", len(variants)-i, maxVariants))
			break
		}
		if v.blocker != "" || s.ctx.Err() != nil {
			break
		}
		varied := &subject{suite: s, component: component, inputs: variant.inputs, given: variant.options, isVariant: i > 0}
		varied.firstStep = variant.firstStep
		varied.task, varied.hasOtherOptions = variant.task, variant.hasOtherOptions
		if refusal := v.try(varied, variant); refusal != nil {
			result.Untested = append(result.Untested, safetext.Line(variant.label+": it refuses: "+refusal.Error()))
		} else if i > 0 {
			result.Variants = append(result.Variants, safetext.Line(variant.label))
		}
		if i == 0 && v.blocker == "" {
			variants = slices.Insert(variants, 1, varied.phaseVariants()...)
		}
		if i == 0 && v.blocker != "" {
			if inputs, refusal := varied.inputsOfHigherRank(); inputs != nil {
				component.Inputs = inputs
				result = s.checkComponent(component, set)
				result.Untested = append(result.Untested, safetext.Line(refusal))
				return result
			}
		}
	}
	return result
}

// try runs the checks that have not failed yet, unless the component refuses the variant.
func (v *verdicts) try(s *subject, variant variant) (refusal error) {
	var unbound error
	if s.options, unbound = job.BindOptions(s.component.Component, variant.options); unbound != nil {
		unbound = &fault{
			expected: "a valid example for every required option", got: unbound.Error(),
			fix: "Give the option an example in the component's description, or pass --set " + s.component.Name + ".OPTION=VALUE.",
		}
	}
	for i, c := range v.checks {
		var err error
		s.warnings = nil
		switch {
		case v.results[i].Status == Failed, s.firstStep > 0 && !slices.Contains(phaseChecks, c.name):
			continue
		case v.blocker != "":
			err = blockedBy(v.blocker)
		case unbound != nil:
			err = unbound
		default:
			err = c.run(s)
		}
		if misfit, ok := errors.AsType[*plugin.MisfitError](err); ok && misfit.Refused && variant.label != "" {
			if i == 0 {
				return misfit
			}
			err = inapplicable("it refuses " + variant.label + ": " + misfit.Error())
		}
		v.record(i, variant, err)
		v.results[i].addWarning(variant, s.warnings)
	}
	return nil
}

func blockedBy(name string) error { return inapplicable("the " + name + " check must pass first") }

func (v *verdicts) record(i int, variant variant, err error) {
	c, result := v.checks[i], &v.results[i]
	if stopped, ok := errors.AsType[*stepError](err); ok {
		if first, repeated := v.blamed[stopped.cause.Error()]; repeated {
			err = blockedBy(first)
		} else {
			v.blamed[stopped.cause.Error()] = c.name
		}
	}
	switch reason, skipped := errors.AsType[inapplicable](err); {
	case err == nil:
		*result = Check{Name: c.name, Status: Passed, Warning: result.Warning}
	case !skipped:
		details, ok := errors.AsType[*fault](err)
		if !ok {
			details = &fault{}
		}
		*result = Check{
			Name: c.name, Status: Failed, Variant: safetext.Line(variant.label), Got: safetext.Lines(err.Error()),
			Expected: safetext.Line(cmp.Or(details.expected, c.expected)), Fix: safetext.Line(cmp.Or(details.fix, c.fix)),
		}
		if c.fundamental {
			v.blocker = c.name
		}
	case result.Status == Skipped && result.Reason == "":
		result.Reason = safetext.Line(string(reason))
	}
}

// addWarning keeps the first warning of a check that has not failed, since the others tend to have the same cause.
func (c *Check) addWarning(variant variant, warnings []Warning) {
	if c.Status == Failed || c.Warning != nil || len(warnings) == 0 {
		return
	}
	c.Warning = &warnings[0]
	c.Warning.Variant = safetext.Line(variant.label)
}
