package main

import (
	"fmt"
	"strings"

	"github.com/trainhost/trainhost/internal/graph"
)

const opsIntro = "# Ops\n\n" +
	"The tensor operations that a plugin can name in the host function [`op`](abi-functions.md), or in Go with\n" +
	"`guest.Op`. The host differentiates them, and every device runs them. `has_op` tells whether a host has one.\n\n" +
	"Nothing is promoted: operands share a dtype, and a scalar constant takes that of the other operand. An input that\n" +
	"ends in `...` stands for one or more. A negative axis counts from the end. An attribute is required unless it has a\n" +
	"default or is marked optional.\n"

func opsPage() string {
	header := row("op", "attributes", "result") + row("---", "---", "---")
	var elementwise, others string
	for _, op := range graph.Ops() {
		line := row(fmt.Sprintf("`%s(%s)`", op.Name, strings.Join(op.Inputs, ", ")), attributes(op), prose(op.Doc))
		switch {
		case op.Internal:
		case op.Scalar != nil:
			elementwise += line
		default:
			others += line
		}
	}
	return opsIntro + "\n## Element by element\n\nInputs broadcast as in NumPy.\n\n" + header + elementwise + "\n## The others\n\n" + header + others
}

func attributes(op *graph.Op) string {
	var described []string
	for _, attr := range op.Attrs {
		text := fmt.Sprintf("`%s`: %s", attr.Name, attr.Kind)
		if attr.Default != nil {
			text += " = " + literal(attr.Default)
		} else if attr.Optional {
			text += ", optional"
		}
		described = append(described, text)
	}
	return strings.Join(described, "; ")
}
