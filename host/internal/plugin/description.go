package plugin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/safetext"
)

// Limits on a description.
const (
	maxDescriptionBytes = 1 << 20
	// maxOptionDepth is how deeply records nest, and maxOptions how many options one component or record has.
	maxOptionDepth = 8
	maxOptions     = 1000
)

const maxNameBytes = 128

// namePattern leaves the length to isName, since a counted repetition makes matching many times slower.
var namePattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_-]*$`)

func isName(name string) bool { return len(name) <= maxNameBytes && namePattern.MatchString(name) }

// CheckName refuses a name that could be mistaken for part of a path, a glob or a flag.
func CheckName(what, name string) error {
	if !isName(name) {
		return fmt.Errorf("%.140q cannot name %s: use 1 to 128 letters, digits, _ and -", name, what)
	}
	return nil
}

// describer receives a module's description.
type describer struct{ json *string }

func (d *describer) Describe(json string) error {
	if d.json != nil {
		return errors.New("it was called twice")
	}
	if len(json) > maxDescriptionBytes {
		return fmt.Errorf("the description has %d bytes, and the limit is %d; shorten its docs, or split the module", len(json), maxDescriptionBytes)
	}
	d.json = &json
	return nil
}

func (m *Module) describe(ctx context.Context) (abi.Description, error) {
	var d describer
	var description abi.Description
	if err := m.run(ctx, &d, abi.ExportDescribe); err != nil {
		return description, err
	}
	if d.json == nil {
		return description, fmt.Errorf("%s returned without calling describe", abi.ExportDescribe)
	}
	if err := json.Unmarshal([]byte(*d.json), &description); err != nil {
		return description, fmt.Errorf("its description is not valid: %w", err)
	}
	return description, checkDescription(&description)
}

// checkDescription also fills in the inputs and outputs that a component leaves to their defaults.
func checkDescription(d *abi.Description) error {
	if d.Minor > abi.Minor {
		return fmt.Errorf("it needs ABI %d.%d, but this trainhost has %d.%d; upgrade trainhost", abi.Major, d.Minor, abi.Major, abi.Minor)
	}
	if err := checkRequired(d.Requires); err != nil {
		return err
	}
	if len(d.Components) == 0 {
		return errors.New("it describes no component; register at least one")
	}
	seen := map[string]bool{}
	for i := range d.Components {
		c := &d.Components[i]
		if err := CheckName("a component", c.Name); err != nil {
			return err
		}
		if seen[c.Name] {
			return fmt.Errorf("it describes two components called %q", c.Name)
		}
		seen[c.Name] = true
		if err := checkComponent(c); err != nil {
			return fmt.Errorf("component %q: %w", c.Name, err)
		}
	}
	return nil
}

// checkRequired refuses a description that depends on a field which this host would ignore.
func checkRequired(fields []string) error {
	known := map[string]bool{}
	for _, part := range []any{abi.Description{}, abi.Component{}, abi.Option{}, abi.Input{}} {
		for field := range reflect.TypeOf(part).Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			known[name] = true
		}
	}
	for _, field := range fields {
		if !known[field] {
			return fmt.Errorf("it requires the field %.80q, which this trainhost (ABI %d.%d) does not know; upgrade trainhost", field, abi.Major, abi.Minor)
		}
	}
	return nil
}

func checkComponent(c *abi.Component) error {
	switch c.Kind {
	case abi.KindLayer:
		if len(c.Inputs) == 0 {
			c.Inputs = []abi.Input{{Name: "x"}}
		}
		if len(c.Outputs) == 0 {
			c.Outputs = []string{"output"}
		}
	case abi.KindLoss, abi.KindMetric:
		if len(c.Inputs) == 0 {
			c.Inputs = []abi.Input{{Name: "predictions"}, {Name: "labels"}}
		}
		if len(c.Inputs) > 2 {
			return fmt.Errorf("a %s has the predictions as its input, and the labels if it takes any, but not %d inputs", c.Kind, len(c.Inputs))
		}
	case abi.KindOptimizer:
		if c.LearningRate < 0 {
			return errors.New("its learning_rate is negative")
		}
		if c.LazySparse && !c.Sparse {
			return errors.New("it declares lazy_sparse, but has no sparse rule")
		}
	case abi.KindMethod:
	case abi.KindArchitecture:
		if err := checkArchitecture(c); err != nil {
			return err
		}
	default:
		return fmt.Errorf("its kind is %.80q, not layer, loss, metric, optimizer, method or architecture", c.Kind)
	}
	if c.Kind != abi.KindArchitecture && len(c.Tasks) > 0 {
		return fmt.Errorf("it declares tasks, which are for architectures, but its kind is %s", c.Kind)
	}
	if c.Kind != abi.KindMethod && (c.OwnLoss || c.ExampleJob != "") {
		return fmt.Errorf("it declares own_loss or example_job, which are for methods, but its kind is %s", c.Kind)
	}
	if c.Kind != abi.KindMetric && (c.Tally || c.Better != "") {
		return fmt.Errorf("it declares tally or better, which are for metrics, but its kind is %s", c.Kind)
	}
	if !slices.Contains([]string{"", "higher", "lower"}, c.Better) {
		return fmt.Errorf("its better is %.80q, not higher or lower", c.Better)
	}
	for i := range c.Inputs {
		input := &c.Inputs[i]
		if input.DType == "" {
			input.DType = "float"
		}
		if err := CheckName("an input", input.Name); err != nil {
			return err
		}
		if !slices.Contains([]string{"float", "int", "any"}, input.DType) {
			return fmt.Errorf("the dtype of input %q is %.80q, not float, int or any", input.Name, input.DType)
		}
	}
	for _, name := range slices.Concat(c.Outputs, c.Hooks) {
		if err := CheckName("an output or a hook", name); err != nil {
			return err
		}
	}
	for _, option := range c.Options {
		if job.IsHostKey(c.Kind, option.Name) {
			return fmt.Errorf("an option cannot be called %q, which the host reads itself", option.Name)
		}
	}
	return errors.Join(checkRequired(c.Requires), checkPrintable("a variable's name", c.Variables), checkOptions(c.Options, 1))
}

// checkPrintable refuses words that could not stand as they are in a message.
func checkPrintable(what string, words []string) error {
	for _, word := range words {
		if safetext.Line(word) != word {
			return fmt.Errorf("%.80q cannot be %s: use a short line of printable text", word, what)
		}
	}
	return nil
}

func checkOptions(options []abi.Option, depth int) error {
	if len(options) > 0 && depth > maxOptionDepth {
		return fmt.Errorf("its options nest more than %d deep", maxOptionDepth)
	}
	if len(options) > maxOptions {
		return fmt.Errorf("it has %d options, and the limit is %d", len(options), maxOptions)
	}
	types := []abi.OptionType{
		abi.TypeInt, abi.TypeFloat, abi.TypeBool, abi.TypeString, abi.TypeInts, abi.TypeFloats, abi.TypeStrings, abi.TypeRecord, abi.TypeLayer,
	}
	seen := map[string]bool{}
	for _, option := range options {
		if err := CheckName("an option", option.Name); err != nil {
			return err
		}
		if seen[option.Name] {
			return fmt.Errorf("it has two options called %q", option.Name)
		}
		seen[option.Name] = true
		if !slices.Contains(types, option.Type) {
			return fmt.Errorf("option %q has the type %.80q, which is not one of %v", option.Name, option.Type, types)
		}
		if err := checkPrintable("a choice", option.Choices); err != nil {
			return err
		}
		if err := checkOptions(option.Fields, depth+1); err != nil {
			return err
		}
		if option.Default != nil {
			if _, err := job.BindOptions(abi.Component{Name: "its description", Options: []abi.Option{option}}, nil); err != nil {
				return err
			}
		}
	}
	return nil
}
