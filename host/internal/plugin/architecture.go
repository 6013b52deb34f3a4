package plugin

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/job"
)

// maxDottedName is the length of the longest name that CheckDottedName accepts.
const maxDottedName = 512

// CheckDottedName is CheckName for names as checkpoints have them, such as model.layers.0.mlp.up_proj.weight.
func CheckDottedName(what, name string) error {
	isBad := func(part string) bool { return !isName(part) }
	if len(name) > maxDottedName || slices.ContainsFunc(strings.Split(name, "."), isBad) {
		return fmt.Errorf("%.140q cannot name %s: use up to %d letters, digits, _ and -, with single dots between its parts",
			name, what, maxDottedName)
	}
	return nil
}

// MaxPositions returns how many tokens a text may have under an architecture's options, or 0 if it declares no limit.
func (c Component) MaxPositions(options job.Options) int {
	positions, isSet := options[c.PositionsOption].(int64)
	if !isSet {
		return 0
	}
	return max(int(positions)-c.ReservedPositions, 1)
}

// checkArchitecture also fills in the inputs and the output, which are the same for all.
func checkArchitecture(c *abi.Component) error {
	c.Inputs = []abi.Input{{Name: "ids", DType: "int"}, {Name: "token_types", DType: "int", Optional: true}}
	c.Outputs = []string{"output"}
	if len(c.Tasks) == 0 {
		return errors.New("it has no task; give it a class name for causal_lm, classification or both")
	}
	for _, task := range c.Tasks {
		if task != abi.TaskCausalLM && task != abi.TaskClassification {
			return fmt.Errorf("it has the task %.80q, which is not causal_lm or classification", task)
		}
		if err := CheckName("the class for "+task, c.ClassNames[task]); err != nil {
			return err
		}
	}
	if c.BasePrefix != "" {
		if err := CheckDottedName("a base prefix", c.BasePrefix); err != nil {
			return err
		}
	}
	hasInt := func(name string) bool {
		return slices.ContainsFunc(c.Options, func(o abi.Option) bool { return o.Name == name && o.Type == abi.TypeInt })
	}
	switch {
	case slices.Contains(c.Tasks, abi.TaskClassification) && !hasInt(abi.OptionNumLabels):
		return fmt.Errorf("it has the task classification, so it needs the int option %s", abi.OptionNumLabels)
	case c.PositionsOption != "" && !hasInt(c.PositionsOption):
		return fmt.Errorf("its positions_option is %.80q, but it has no int option of that name", c.PositionsOption)
	case c.ReservedPositions < 0:
		return errors.New("its reserved_positions is negative")
	}
	return nil
}
