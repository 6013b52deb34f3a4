//go:build !wasm

package guest

// Only the Wasm build exports the entry points. Naming them here keeps linters from calling the SDK dead code.
var _, _ = describe, dispatch
