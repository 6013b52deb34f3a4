package guest

import (
	"errors"
	"runtime/debug"
	"unsafe"

	"github.com/trainhost/trainhost/host/internal/chat/engine"
)

var (
	template *engine.Template
	// These keep what the host reads and writes from the garbage collector.
	input, answer []byte
)

func init() {
	// Little outlives a rendering, so collecting less often is faster and costs a few megabytes.
	debug.SetGCPercent(300)
}

func address(buffer []byte) uint32 { return uint32(uintptr(unsafe.Pointer(unsafe.SliceData(buffer)))) }

//go:wasmexport chat_input
func makeRoom(size uint32) uint32 {
	input = make([]byte, size)
	return address(input)
}

//go:wasmexport chat_compile
func compile(sourceSize uint32) uint64 {
	var err error
	template, err = engine.Compile(string(input[:sourceSize]), string(input[sourceSize:]))
	return reply("", err)
}

//go:wasmexport chat_render
func render(addGenerationPrompt uint32) uint64 {
	return reply(template.Render(string(input), addGenerationPrompt != 0))
}

func reply(text string, err error) uint64 {
	kind := AnswerText
	if err != nil {
		kind, text = AnswerError, err.Error()
	}
	if _, ok := errors.AsType[engine.Refusal](err); ok {
		kind = AnswerRefusal
	}
	answer = append(answer[:0], kind)
	answer = append(answer, text...)
	return uint64(address(answer))<<32 | uint64(len(answer))
}
