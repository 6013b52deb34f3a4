package guest

import "github.com/trainhost/trainhost/abi/guest/raw"

//go:wasmexport trainhost_describe
func exportDescribe() { describe() }

//go:wasmexport trainhost_call
func exportCall(handle uint32) { dispatch(raw.Handle(handle)) }
