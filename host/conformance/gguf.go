package conformance

import (
	"slices"

	"github.com/trainhost/trainhost/abi"
)

var ggufCheck = check{
	name:     "gguf",
	expected: "a file for llama.cpp that names its architecture and holds every variable",
	fix:      "Set general.architecture, and add a tensor for each variable that forward creates under these options.",
	run: func(s *subject) error {
		if s.task != abi.TaskCausalLM || !slices.Contains(s.component.Hooks, abi.HookGGUF) {
			return inapplicable("it is for language models with the hook gguf")
		}
		return s.withWeights(func(r *rig) error {
			_, err := r.session.NewTracer(r.ctx, 1).GGUFLayout(r.use(), r.variables())
			return err
		})
	},
}
