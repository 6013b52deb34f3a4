package predictions

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/internal/data"
)

// The formats that are tables have these columns: those that are kept from the source, each row's file if it has one,
// and then for each output its class, if it predicts one, and its values.

// The columns that hold no number.
const (
	fileColumn  = "file"
	classColumn = "class"
)

// header returns the names of all the columns.
func (c Content) header() []string {
	var names []string
	for _, kept := range c.Kept {
		names = append(names, kept.Name)
	}
	return append(names, c.ownNames()...)
}

// ownNames returns the names of the columns that follow the kept ones.
func (c Content) ownNames() (names []string) {
	if c.Files != nil {
		names = append(names, fileColumn)
	}
	for _, output := range c.Outputs {
		switch {
		case !output.HasClasses():
		case c.isPlain():
			names = append(names, classColumn)
		default:
			names = append(names, output.Name+"_"+classColumn)
		}
		for _, name := range c.valueNames(output) {
			names = append(names, output.Name+"_"+name)
		}
	}
	makeUnique(names)
	return names
}

// makeUnique is for a class that is called "class", and for outputs such as a and a_b.
func makeUnique(names []string) {
	taken := map[string]bool{}
	for i := range names {
		for taken[names[i]] {
			names[i] += "_"
		}
		taken[names[i]] = true
	}
}

// valueNames returns the class, the label column or the position of each of a row's values.
func (c Content) valueNames(output model.Output) []string {
	target, size := targetOf(output), output.Shape.Size()
	switch {
	case output.HasValuePerClass() && len(output.Shape) == 1:
		return output.Classes()
	case c.Probabilities && size == 1 && target.Labels == data.Binary && target.Classes != nil:
		return output.Classes()[1:] // a lone sigmoid gives the probability of the second class
	case len(target.Headers) == size:
		return target.Headers
	}
	names := make([]string, size)
	for i := range names {
		names[i] = strconv.Itoa(i)
	}
	return names
}

// CheckKept refuses a kept column that has the name of one of the predictions' own.
func (c Content) CheckKept() error {
	own := c.ownNames()
	for _, kept := range c.Kept {
		if !slices.Contains(own, kept.Name) {
			continue
		}
		wayOut := "rename it in the source"
		if c.isPlain() && kept.Name != fileColumn {
			wayOut = fmt.Sprintf("add --output %.80s, which names theirs after that layer, or %s", c.Outputs[0].Layer(), wayOut)
		}
		return fmt.Errorf("the predictions have a column %.60q of their own; %s", kept.Name, wayOut)
	}
	return nil
}

// classCell joins the classes at a row's positions.
func classCell(output model.Output, classes []string) string {
	if output.Target.Text {
		return strings.Join(classes, "")
	}
	return strings.Join(classes, " ")
}
