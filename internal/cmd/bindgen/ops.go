package main

// This file decides which wrappers an op gets, and what each takes. The other ops_*.go files only spell that in a language.
//
// A wrapper has its op's name. It takes the inputs, then the required attributes and any axis, in the op table's order,
// and returns every result. Where the language has methods, the first input is the receiver. If that leaves attributes
// out, a second wrapper, NAME_with, takes them in a struct of options. So an op can gain an optional attribute, and no
// signature changes. A reduction also has NAME_keep, which sets keep_dims. ops_exceptions.go lists the rest.

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/graph"
)

type language string

const (
	golang         language = "Go"
	rust           language = "Rust"
	clang          language = "C"
	zig            language = "Zig"
	assemblyScript language = "AssemblyScript"
)

// The kinds of input, which extend the kinds of attribute.
const (
	kindTensor  graph.AttrKind = "tensor"
	kindTensors graph.AttrKind = "tensors"
	// kindOperand is a tensor, or a number in the languages whose types allow both.
	kindOperand graph.AttrKind = "operand"
	// kindNumber is an input that only a number can give.
	kindNumber graph.AttrKind = "number"
)

// param is an input or an attribute, as a wrapper takes it.
type param struct {
	graph.Attr
	// alias is the parameter's name, where that is not the input's or the attribute's.
	alias string
}

func (p param) name() string {
	if p.alias != "" {
		return p.alias
	}
	return p.Name
}

func (p param) isInput() bool {
	return p.Kind == kindTensor || p.Kind == kindTensors || p.Kind == kindOperand || p.Kind == kindNumber
}

// wrapper is one function of an SDK, which makes one call of an op.
type wrapper struct {
	op   *graph.Op
	name string
	// note follows the op's own documentation.
	note   string
	params []param
	// isMethod makes the first parameter the receiver.
	isMethod bool
	// flag names a bool attribute that the wrapper sets.
	flag string
	// options are the attributes that the wrapper takes in a struct.
	options []graph.Attr
}

// wrappersOf returns the wrappers of all ops in one language.
func wrappersOf(ops []*graph.Op, in language) []wrapper {
	var all []wrapper
	for _, op := range ops {
		wrappers := applyExceptions(byRule(op, in), in)
		if len(wrappers) == 0 {
			continue
		}
		all = append(all, wrappers...)
		if with, needed := withOptions(wrappers[0]); needed {
			all = append(all, with)
		}
	}
	return all
}

func byRule(op *graph.Op, in language) []wrapper {
	plain := wrapper{op: op, name: op.Name}
	var variadic []param
	for _, p := range paramsOf(op) {
		switch {
		case p.Kind == kindTensors && (in == golang || in == rust):
			variadic = []param{p}
		case isPositional(p):
			plain.params = append(plain.params, p)
		}
	}
	plain.params = append(plain.params, variadic...)
	plain.isMethod = len(plain.params) > 0 && plain.params[0].Kind == kindTensor
	if isReduction(op) {
		return reductions(plain, in)
	}
	return []wrapper{plain}
}

// paramsOf returns an op's inputs and then its attributes.
func paramsOf(op *graph.Op) []param {
	var params []param
	for i, input := range op.Inputs {
		name, isVariadic := strings.CutSuffix(input, "...")
		p := param{Attr: graph.Attr{Name: name, Kind: kindTensor}}
		if isVariadic {
			p.Kind = kindTensors
			p.alias = "tensors"
		} else if i > 0 && op.Elementwise {
			p.Kind = kindOperand
		}
		params = append(params, p)
	}
	for _, attr := range op.Attrs {
		params = append(params, param{Attr: attr})
	}
	return params
}

func isPositional(p param) bool {
	isRequired := p.Default == nil && !p.Optional
	return isRequired || p.Name == "axis" || p.Name == "axes"
}

func isReduction(op *graph.Op) bool {
	return slices.ContainsFunc(op.Attrs, func(attr graph.Attr) bool { return attr.Name == "keep_dims" })
}

// reductions returns the forms of a reduction. AssemblyScript has default arguments, so one is enough there.
func reductions(plain wrapper, in language) []wrapper {
	if in == assemblyScript {
		keep := param{Attr: graph.Attr{Name: "keep_dims", Kind: graph.KindBool, Default: false}, alias: "keep"}
		plain.params = append(plain.params, keep)
		plain.note = "With keep, the axes stay with length 1."
		return []wrapper{plain}
	}
	keep := plain
	keep.name += "_keep"
	keep.flag = "keep_dims"
	keep.note = "The axes stay with length 1, so that the result broadcasts against the input."
	plain.note = "The axes are removed."
	if in != rust {
		return []wrapper{plain, keep}
	}
	all := plain
	all.name += "_all"
	all.params = slices.DeleteFunc(slices.Clone(plain.params), func(p param) bool { return p.Name == "axes" })
	all.note = "This form reduces every axis."
	return []wrapper{plain, keep, all}
}

// withOptions returns the wrapper that takes every attribute, and whether the op needs one beside plain.
func withOptions(plain wrapper) (with wrapper, needed bool) {
	with = wrapper{op: plain.op, name: plain.name + "_with", isMethod: plain.isMethod}
	for _, p := range plain.params {
		if isPositional(p) {
			with.params = append(with.params, p)
		}
	}
	for _, attr := range plain.op.Attrs {
		if with.takes(attr.Name) {
			continue
		}
		with.options = append(with.options, attr)
		hasKeepForm := attr.Name == "keep_dims" && plain.flag == ""
		if !plain.takes(attr.Name) && !hasKeepForm {
			needed = true
		}
	}
	return with, needed
}

func (f wrapper) takes(name string) bool {
	return slices.ContainsFunc(f.params, func(p param) bool { return p.Name == name })
}

func (f wrapper) inputs() []param {
	return slices.DeleteFunc(slices.Clone(f.params), func(p param) bool { return !p.isInput() })
}

func (f wrapper) attrs() []param { return slices.DeleteFunc(slices.Clone(f.params), param.isInput) }

func (f wrapper) hasAttrs() bool { return len(f.attrs()) > 0 || f.flag != "" || len(f.options) > 0 }

// doc returns the op's documentation as whole sentences, and what this wrapper adds.
func (f wrapper) doc() string {
	return strings.TrimSpace(strings.TrimSuffix(f.op.Doc, ".") + ". " + f.note)
}

// methodDoc is doc for the languages in which the receiver does not have its input's name.
func (f wrapper) methodDoc() string {
	if !f.isMethod {
		return f.doc()
	}
	receiver := f.params[0].Name
	if len(receiver) > 1 && strings.Contains(f.op.Doc, receiver) {
		return f.doc() + " The receiver is " + receiver + "."
	}
	return f.doc()
}

// optionDoc says what an option stands for when it is not set.
func optionDoc(attr graph.Attr) string {
	if attr.Default == nil {
		return "Absent unless set."
	}
	return fmt.Sprintf("The default is %s.", defaultText(attr))
}

func defaultText(attr graph.Attr) string {
	return strings.ReplaceAll(fmt.Sprint(attr.Default), " ", ", ")
}

// isList reports whether an attribute is a list of numbers.
func isList(attr graph.Attr) bool {
	return attr.Kind == graph.KindInts || attr.Kind == graph.KindFloats
}

// zeroIsAmbiguous reports whether an option is a number or a bool whose zero could also mean that it was left out.
// Go and C fill a struct's other fields with zeros, so there such an option needs a type that tells the two apart.
func zeroIsAmbiguous(attr graph.Attr) bool {
	isScalar := attr.Kind == graph.KindInt || attr.Kind == graph.KindFloat || attr.Kind == graph.KindBool
	return isScalar && !defaultsToZero(attr)
}

func defaultsToZero(attr graph.Attr) bool {
	return attr.Default != nil && reflect.ValueOf(attr.Default).IsZero()
}

// literals spells default values in one language.
type literals struct {
	list  func(elements []string) string
	dtype func(name string) string
}

func (l literals) of(attr graph.Attr) string {
	switch attr.Kind {
	case graph.KindString:
		return fmt.Sprintf("%q", attr.Default)
	case graph.KindDType:
		return l.dtype(fmt.Sprint(attr.Default))
	case graph.KindInts, graph.KindFloats:
		list := reflect.ValueOf(attr.Default)
		elements := make([]string, list.Len())
		for i := range elements {
			elements[i] = numberLiteral(list.Index(i).Interface())
		}
		return l.list(elements)
	}
	return numberLiteral(attr.Default)
}

// numberLiteral gives a whole float its ".0", which Rust requires.
func numberLiteral(value any) string {
	text := fmt.Sprint(value)
	if _, isFloat := value.(float64); isFloat && !strings.ContainsAny(text, ".e") {
		return text + ".0"
	}
	return text
}

// emptyMeansAbsent reports whether a parameter is a list that is left out when it is empty, as no axes mean all axes.
func emptyMeansAbsent(p param) bool { return isList(p.Attr) && p.Optional }

// resultsOf lists the results of an op whose first is in the variable first. other formats one by its index.
func resultsOf(f wrapper, other string) string {
	results := []string{"first"}
	for index := 1; index < len(f.op.Results); index++ {
		results = append(results, fmt.Sprintf(other, index))
	}
	return commas(results)
}
