// Package guest makes package engine a Wasm module for package chat. `go generate ./host/internal/stock` builds it.
//
// The host asks chat_input for room, writes its input there, and calls chat_compile or chat_render.
// Those return where their answer lies: its address in the upper half, and its size in the lower.
package guest

// The module's functions.
const (
	// ExportInput takes a size and returns an address.
	ExportInput = "chat_input"
	// ExportCompile takes the size of the template, which the variables follow in the input.
	ExportCompile = "chat_compile"
	// ExportRender takes 1 to add the generation prompt. The input is the conversation.
	ExportRender = "chat_render"
)

// The first byte of an answer says what the rest is.
const (
	AnswerText byte = iota
	AnswerError
	// AnswerRefusal is the message of the template's own raise_exception.
	AnswerRefusal
)
