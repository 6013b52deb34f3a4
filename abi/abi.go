// Package abi defines the interface between the host and its WebAssembly
// plugins: the table of host functions, and the description that a module gives of itself.
package abi

// The version of the ABI. A minor version only adds; the major version is part of ImportModule.
const (
	Major = 1
	Minor = 1
)

// ImportModule is the module that plugins import host functions from.
const ImportModule = "trainhost_v1"

// The functions that a plugin exports.
const (
	// ExportDescribe takes nothing and calls describe once.
	ExportDescribe = "trainhost_describe"
	// ExportCall takes the handle of a call record and runs the hook that it names.
	ExportCall = "trainhost_call"
	// ExportBacktrace is optional. The host calls it once after a call has failed, to learn where the guest was.
	// It returns the address of two i32 values: the address and the length of that text.
	ExportBacktrace = "trainhost_backtrace"
)
