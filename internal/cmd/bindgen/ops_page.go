package main

import (
	"fmt"
	"strings"

	"github.com/trainhost/trainhost/internal/graph"
)

const opsIntro = "# Ops\n\n" +
	"The tensor operations that a plugin can name in the host function [`op`](abi-functions.md). Every SDK has\n" +
	"[a typed wrapper](sdks.md#op-wrappers) for each. The host differentiates them, and every device runs them. `has_op` tells\n" +
	"whether a host has one.\n\n" +
	"Nothing is promoted: operands share a dtype, and a scalar constant takes that of the other operand. An input that\n" +
	"ends in `...` stands for one or more. A negative axis counts from the end. An attribute is required unless it has a\n" +
	"default or is marked optional.\n\n" +
	"`eigh`, `svd`, `qr`, `cholesky` and `solve` take matrices on the last two axes, and compute in float64 on the host. A matrix\n" +
	"that does not suit its op is an error, and one that is not finite gives NaN. The largest square matrix has 2,048 rows for\n" +
	"`eigh` and `svd`, and 4,096 for the others. Another shape may have as large a product of rows, columns and the smaller of them.\n\n" +
	"Eigenvalues or singular values that differ by at most 2^-20 of the largest count as equal. Their vectors have no gradient within\n" +
	"the space that they share: PyTorch gives NaN at equal values, and here that part is 0. So the gradient stays finite, and is\n" +
	"exact for `u vt` unless the values are near 0. That of a matrix function `v f(w) transpose(v)` lacks those terms: at the\n" +
	"identity only its diagonal is left. Start from distinct values, or give the function a [custom gradient](plugins.md#custom-gradients)."

// prose keeps Markdown from reading a formula as markup.
var prose = strings.NewReplacer("|", `\|`, "*", `\*`, "<", `\<`).Replace

func writeOpsPage(w *writer, ops []*graph.Op) {
	var elementwise, others []*graph.Op
	for _, op := range ops {
		if op.Elementwise {
			elementwise = append(elementwise, op)
		} else {
			others = append(others, op)
		}
	}
	w.line("<!-- %s -->\n\n%s", notice, opsIntro)
	w.line("\n## Element by element\n\nInputs broadcast as in NumPy.\n")
	writeOpsTable(w, elementwise)
	w.line("\n## The others\n")
	writeOpsTable(w, others)
}

func writeOpsTable(w *writer, ops []*graph.Op) {
	w.line("| op | attributes | result |\n| --- | --- | --- |")
	for _, op := range ops {
		var attrs []string
		for _, attr := range op.Attrs {
			text := fmt.Sprintf("`%s`: %s", attr.Name, attr.Kind)
			if attr.Default != nil {
				text += " = `" + defaultText(attr) + "`"
			} else if attr.Optional {
				text += ", optional"
			}
			attrs = append(attrs, text)
		}
		w.line("| `%s(%s)` | %s | %s |", op.Name, commas(op.Inputs), strings.Join(attrs, "; "), prose(op.Doc))
	}
}
