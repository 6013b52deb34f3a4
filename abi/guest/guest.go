// Package guest is the Go SDK for trainhost plugins.
//
// A plugin is a library package that registers components in init. A component
// is a struct: its tagged fields are its options, and its methods describe its
// mathematics on Tensor handles. The host calls them once per input shape and
// replays the recorded graph natively, so they never loop over numbers.
//
//	type scale struct {
//		Factor float64 `option:"factor" doc:"What to multiply by."`
//	}
//
//	func (s scale) Forward(x guest.Tensor) guest.Tensor { return x.Scale(s.Factor) }
//
//	func init() { guest.RegisterLayer("scale", scale{Factor: 2}, guest.Info{Doc: "Multiplies by a constant."}) }
//
// An option is an exported field of type bool, int, float64 or string, a slice of
// the last three, an IntsOrWord, or a struct of options. The value registered holds
// the defaults; a nil pointer or slice is an option with none. Embedded structs
// add their options. These tags describe an option:
//
//	option:"NAME" or option:"NAME,required"
//	doc:"One sentence."
//	min:"0" max:"1" above:"0" below:"1"    inclusive and exclusive bounds
//	choices:"valid same"                   the words allowed
//	example:"[3, 3]"                       JSON or a word, for `trainhost plugin test`
//
// Nothing here returns an error. A wrong call stops the plugin, and the host tells
// the user what was wrong. Tensors and variables are valid until the method that
// got them returns; all lasting state belongs in variables, never in Go memory.
package guest

import (
	"fmt"

	"github.com/trainhost/trainhost/abi/guest/raw"
)

// call is the record of the running call.
var call record

// Fail stops the plugin with a message that should name the cause and the way out.
func Fail(format string, args ...any) { raw.Fail(fmt.Sprintf(format, args...)) }

// Log writes a line to the host's log, while tracing. DebugPrint shows values at run time.
func Log(format string, args ...any) { raw.Log(fmt.Sprintf(format, args...)) }

// HasOp reports whether the host has an op.
func HasOp(name string) bool { return raw.HasOp(name) != 0 }

// Training reports whether a training step is being traced, and not inference.
func Training() bool { return call.int("training") != 0 }

// Trainable reports whether the job lets this layer learn.
func Trainable() bool { return call.int("trainable") != 0 }

// GlobalStep is the number of updates so far, as an int64 scalar. In a saved model it is that of the model's weights.
func GlobalStep() Tensor { return Tensor{raw.GlobalStep()} }

// ComputeDType is the dtype that layers take and return: 16 bits under mixed precision.
func ComputeDType() DType { return DType(call.int("compute_dtype")) }

// dispatch runs the hook that a call record names.
func dispatch(handle raw.Handle) {
	call = record{handle}
	hook := call.string("hook")
	if hook == "kernel" {
		runKernel()
		return
	}
	name := call.string("component")
	for _, c := range components {
		if run := c.hooks[hook]; c.name == name && run != nil {
			run(c)
			return
		}
	}
	Fail("component %q has no hook %q", name, hook)
}
