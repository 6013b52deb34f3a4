package architectures

import "github.com/trainhost/trainhost/abi/guest"

func init() {
	family := llamaFamily{
		Channels: 4096, Inner: 22016, Layers: 32, Heads: 32, KeyHeads: 32, Activation: "silu", Epsilon: 1e-6,
		rotaryOptions: newRotaryOptions(32768), decoder: newDecoder(151936, false),
	}
	sliding := slidingWindows{Window: 4096, FullLayers: 28}
	guest.RegisterArchitecture("qwen2", qwen2{family, sliding}, guest.Info{
		Doc:        "Qwen2 and Qwen2.5: llama with biases for the queries, keys and values, and optional sliding windows.",
		ClassNames: map[guest.Task]string{guest.CausalLM: "Qwen2ForCausalLM", guest.Classification: "Qwen2ForSequenceClassification"},
		BasePrefix: "model", PositionsOption: "max_position_embeddings",
	})
	family.HeadSize = 128
	guest.RegisterArchitecture("qwen3", qwen3{llamaFamily: family, slidingWindows: sliding}, guest.Info{
		Doc:        "Qwen3: llama with an RMS norm of each head's queries and keys, and optional sliding windows.",
		ClassNames: map[guest.Task]string{guest.CausalLM: "Qwen3ForCausalLM", guest.Classification: "Qwen3ForSequenceClassification"},
		BasePrefix: "model", PositionsOption: "max_position_embeddings",
	})
}

type qwen2 struct {
	llamaFamily
	slidingWindows
}

func (q qwen2) Forward(task guest.Task, tokens guest.Tokens) guest.Tensor {
	return q.forward(task, tokens, variant{qkvBias: true, windows: q.windows(q.Layers)})
}

type qwen3 struct {
	llamaFamily
	slidingWindows
	AttentionBias bool `option:"attention_bias" doc:"Whether the four projections of attention have biases."`
}

func (q qwen3) Forward(task guest.Task, tokens guest.Tokens) guest.Tensor {
	return q.forward(task, tokens, variant{
		qkvBias: q.AttentionBias, outputBias: q.AttentionBias, normsHeads: true, windows: q.windows(q.Layers),
	})
}

// slidingWindows says in which blocks a token sees only the last few before it.
type slidingWindows struct {
	UseWindow  bool     `option:"use_sliding_window" doc:"Whether any block has a sliding window."`
	Window     int      `option:"sliding_window" min:"0" null:"0" example:"3" doc:"The tokens in a window, or 0 for no window."`
	FullLayers int      `option:"max_window_layers" min:"0" example:"1" doc:"Without layer_types, the blocks from this one on slide."`
	LayerTypes []string `option:"layer_types" doc:"full_attention or sliding_attention for each block."`
}

// windows returns the window of each block that has one.
func (s slidingWindows) windows(layers int) map[int]int {
	hasWindow := s.UseWindow && s.Window > 0
	windows := map[int]int{}
	if s.LayerTypes == nil {
		for layer := s.FullLayers; hasWindow && layer < layers; layer++ {
			windows[layer] = s.Window
		}
		return windows
	}
	if len(s.LayerTypes) != layers {
		guest.Fail("layer_types has %d entries, but num_hidden_layers is %d; give one for each block", len(s.LayerTypes), layers)
	}
	for layer, kind := range s.LayerTypes {
		switch {
		case kind == "full_attention":
		case kind != "sliding_attention":
			guest.Fail("the layer type %q is not implemented; full_attention and sliding_attention are", kind)
		case !hasWindow:
			guest.Fail("layer_types has sliding_attention, which needs use_sliding_window and sliding_window; check the model's config.json")
		default:
			windows[layer] = s.Window
		}
	}
	return windows
}
