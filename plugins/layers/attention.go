package layers

import (
	"math"
	"slices"

	"github.com/trainhost/trainhost/abi/guest"
)

func init() {
	defaults := attention{UseBias: true, KernelInitializer: "glorot_uniform", BiasInitializer: "zeros"}
	var variables []string
	for _, name := range []string{"query", "key", "value", "gate", "attention_output"} {
		variables = append(variables, name+"/kernel", name+"/bias")
	}
	guest.RegisterMultiLayer("multi_head_attention", defaults, guest.Info{
		Doc: "softmax(q k^T / sqrt(key_dim)) v in several heads, between learned projections. One input is self-attention. " +
			"Padding is never attended to, and neither is a pair where attention_mask, of [batch, queries, keys], is 0.",
		Inputs: []guest.Input{
			{Name: "query", Shape: []int{3, 4}},
			{Name: "value", Shape: []int{5, 2}, Optional: true},
			{Name: "key", Shape: []int{5, 3}},
			{Name: "attention_mask", DType: "any", Shape: []int{3, 5}},
		},
		Outputs:   []string{"output", "attention_scores"},
		Variables: variables,
	})
}

type attention struct {
	Heads             int         `option:"num_heads,required" min:"1" example:"2" doc:"The number of heads."`
	KeyDim            int         `option:"key_dim,required" min:"1" example:"3" doc:"The width of a head's queries and keys."`
	ValueDim          *int        `option:"value_dim" min:"1" doc:"The width of a head's values. key_dim unless set."`
	OutputShape       []int       `option:"output_shape" min:"1" doc:"The output's axes at each position. The query's width unless set."`
	AttentionAxes     []int       `option:"attention_axes" doc:"The axes to attend over. Unless set, all but the batch and the last."`
	Dropout           float64     `option:"dropout" min:"0" below:"1" doc:"The share of the attention weights to drop in training."`
	UseBias           bool        `option:"use_bias" doc:"Whether the projections have a bias."`
	UseGate           bool        `option:"use_gate" doc:"Whether a sigmoid of the query gates what each head gives."`
	UseCausalMask     bool        `option:"use_causal_mask" doc:"Whether a position sees only itself and those before it."`
	SlidingWindow     *int        `option:"sliding_window" min:"1" doc:"If set, a position sees only those less than this far away."`
	ReturnScores      bool        `option:"return_attention_scores" doc:"Whether to give the weights [batch, heads, queries, keys] too."`
	KernelInitializer initializer `option:"kernel_initializer" doc:"The name of the initializer of every kernel."`
	BiasInitializer   initializer `option:"bias_initializer" doc:"The name of the initializer of every bias."`
	KernelRegularizer regularizer `option:"kernel_regularizer" doc:"The regularizer of every kernel."`
	BiasRegularizer   regularizer `option:"bias_regularizer" doc:"The regularizer of every bias."`
}

// Forward maps a query [batch, queries, width] and a value and a key [batch, keys, width] to [batch, queries, width].
// The shapes in its comments are of that usual case. attentionLayout brings others to it.
func (a attention) Forward(inputs []guest.Tensor) []guest.Tensor {
	// The key is the value unless it is given, and that is the query unless it is given.
	query, queryMask := inputs[0].SplitMask()
	value, valueMask := inputs[min(1, len(inputs)-1)].SplitMask()
	key, keyMask := inputs[min(2, len(inputs)-1)].SplitMask()
	layout := newAttentionLayout(query, value, key, a.AttentionAxes)
	keyHeads, valueHeads := []int{a.Heads, a.KeyDim}, []int{a.Heads, a.KeyDim}
	if a.ValueDim != nil {
		valueHeads[1] = *a.ValueDim
	}

	q := layout.byHead(a.project("query", query, 1, keyHeads))   // [batch, heads, queries, key_dim]
	k := layout.byHead(a.project("key", key, 1, keyHeads))       // [batch, heads, keys, key_dim]
	v := layout.byHead(a.project("value", value, 1, valueHeads)) // [batch, heads, keys, value_dim]

	// Products of queries and keys overflow float16, and are too coarse in bfloat16.
	scores := q.Cast(guest.Float32).Scale(1 / math.Sqrt(float64(a.KeyDim))).MatMulT(k.Cast(guest.Float32)) // [batch, heads, queries, keys]
	given := both(layout.queryMask(queryMask), layout.keyMask(both(valueMask, keyMask)))
	if len(inputs) > 3 {
		given = both(given, layout.pairMask(inputs[3], a.Heads))
	}
	allowed := both(given, a.allowedByPosition(layout, scores))
	weights := scores.FillMasked(allowed, excluded).Softmax(-1)
	if given.Exists() || a.SlidingWindow != nil { // A query may then have no key at all.
		weights = weights.FillMasked(allowed, 0)
	}
	weights = weights.Cast(query.DType())

	mixed := layout.byPosition(dropout{a.Dropout}.Forward(weights).MatMul(v)) // [batch, queries, heads, value_dim]
	if a.UseGate {
		mixed = mixed.Mul(a.project("gate", query, 1, valueHeads).Sigmoid())
	}
	outputShape := a.OutputShape
	if len(outputShape) == 0 {
		outputShape = []int{query.Dim(-1)}
	}
	output := a.project("attention_output", mixed, 2, outputShape).WithMask(queryMask)
	if !a.ReturnScores {
		guest.Omit("attention_scores")
		return []guest.Tensor{output}
	}
	return []guest.Tensor{output, layout.unflatten(weights)}
}

// project is a dense layer from the last axes of x to axes of the lengths out. Its kernel has them all.
func (a attention) project(name string, x guest.Tensor, axes int, out []int) guest.Tensor {
	positions, in := x.Shape()[1:x.Rank()-axes], x.Shape()[x.Rank()-axes:]
	fanIn, fanOut := guest.Product(in), guest.Product(out)
	kernel := a.KernelRegularizer.weight(name+"/kernel", a.KernelInitializer.withFans(fanIn, fanOut), slices.Concat(in, out)...)
	y := reshapeRows(x, positions, []int{fanIn}).MatMul(kernel.Cast(x.DType()).Reshape(fanIn, fanOut))
	if a.UseBias {
		bias := a.BiasRegularizer.weight(name+"/bias", a.BiasInitializer.withFans(fanOut, fanOut), out...)
		y = y.Add(bias.Cast(x.DType()).Reshape(fanOut))
	}
	return reshapeRows(y, positions, out)
}

// allowedByPosition returns [1, 1, queries, keys] for use_causal_mask and sliding_window, or the zero Tensor without them.
func (a attention) allowedByPosition(layout attentionLayout, scores guest.Tensor) guest.Tensor {
	if !a.UseCausalMask && a.SlidingWindow == nil {
		return guest.Tensor{}
	}
	if len(layout.queries) > 1 {
		guest.Fail("use_causal_mask and sliding_window need one axis to attend over, not %d; set attention_axes", len(layout.queries))
	}
	queries, keys := scores.Dim(-2), scores.Dim(-1)
	ones := slices.Repeat([]int{1}, scores.Rank()-2)
	distance := guest.Iota(queries).Reshape(append(ones, queries, 1)...).Sub(guest.Iota(keys)) // how far back the key lies
	var allowed guest.Tensor
	if a.UseCausalMask {
		allowed = distance.GreaterEqual(guest.Scalar(0))
	}
	if a.SlidingWindow != nil {
		window := min(*a.SlidingWindow, max(queries, keys))
		allowed = both(allowed, distance.Abs().Less(guest.Scalar(float64(window))))
	}
	return allowed
}
