package promises

import (
	"go/ast"
	"go/types"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// promisedPackages are those that the manual shows to users.
var promisedPackages = []string{"abi/guest", "abi/guest/raw", "host", "host/conformance"}

func TestGoAPIIsKept(t *testing.T) {
	var lines []string
	eachSource(t, func(dir string, file *ast.File) {
		if !slices.Contains(promisedPackages, dir) {
			return
		}
		for _, decl := range file.Decls {
			for _, line := range describeDecl(decl) {
				lines = append(lines, dir+": "+line)
			}
		}
	})
	tooltest.CheckListing(t, "testdata/api.txt", lines)
}

func describeDecl(decl ast.Decl) (lines []string) {
	if f, ok := decl.(*ast.FuncDecl); ok {
		receiver := typeList(f.Recv)
		switch {
		case !f.Name.IsExported():
		case receiver == "":
			lines = append(lines, "func "+f.Name.Name+signature(f.Type))
		case ast.IsExported(strings.TrimPrefix(receiver, "*")):
			lines = append(lines, "func ("+receiver+") "+f.Name.Name+signature(f.Type))
		}
		return lines
	}
	general := decl.(*ast.GenDecl)
	for _, spec := range general.Specs {
		switch spec := spec.(type) {
		case *ast.ValueSpec:
			for _, name := range spec.Names {
				if name.IsExported() {
					lines = append(lines, general.Tok.String()+" "+name.Name)
				}
			}
		case *ast.TypeSpec:
			if spec.Name.IsExported() {
				lines = append(lines, describeType("type "+spec.Name.Name, spec.Type)...)
			}
		}
	}
	return lines
}

// describeType gives a struct a line for each field, so that it can grow. An interface has one line: a new method breaks those who implement it.
func describeType(name string, of ast.Expr) []string {
	switch of := of.(type) {
	case *ast.StructType:
		lines := []string{name + " struct"}
		for _, field := range of.Fields.List {
			suffix := types.ExprString(field.Type)
			if field.Tag != nil {
				suffix += " " + field.Tag.Value
			}
			if len(field.Names) == 0 {
				lines = append(lines, name+" embeds "+suffix)
			}
			for _, fieldName := range field.Names {
				if fieldName.IsExported() {
					lines = append(lines, name+" has "+fieldName.Name+" "+suffix)
				}
			}
		}
		return lines
	case *ast.InterfaceType:
		var members []string
		for _, member := range of.Methods.List {
			if method, ok := member.Type.(*ast.FuncType); ok {
				members = append(members, member.Names[0].Name+signature(method))
			} else {
				members = append(members, types.ExprString(member.Type))
			}
		}
		return []string{name + " interface { " + strings.Join(members, "; ") + " }"}
	case *ast.FuncType:
		return []string{name + " func" + signature(of)}
	}
	return []string{name + " " + types.ExprString(of)}
}

// signature leaves out the names of parameters, which callers do not depend on.
func signature(f *ast.FuncType) string {
	text := "(" + typeList(f.Params) + ")"
	if f.TypeParams != nil {
		text = "[" + typeList(f.TypeParams) + "]" + text
	}
	if f.Results != nil {
		text += " (" + typeList(f.Results) + ")"
	}
	return text
}

func typeList(fields *ast.FieldList) string {
	if fields == nil {
		return ""
	}
	var names []string
	for _, field := range fields.List {
		for range max(len(field.Names), 1) {
			names = append(names, types.ExprString(field.Type))
		}
	}
	return strings.Join(names, ", ")
}
