package optimizer

// Muon steps along the momentum of a matrix after it has set all of its singular values to about 1. A few
// Newton-Schulz iterations do that with products alone. Other variables get AdamW, and the step is scaled
// as in Liu et al. (2025), so that one learning rate suits both.

import (
	"math"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/abi/guest"
)

func init() {
	defaults := muon{
		Momentum: 0.95, Nesterov: true, Iterations: 5, A: 3.4445, B: -4.7750, C: 2.0315, RMSRate: 0.2, ExcludeEmbeddings: true,
		AdamBeta1: 0.9, AdamBeta2: 0.999, AdamEpsilon: 1e-7, AdamWeightDecay: 0.004, AdamRateRatio: 1, common: commonDefaults,
	}
	defaults.WeightDecay = 0.004
	guest.RegisterJointOptimizer("muon", defaults, guest.Info{
		Doc:          "Steps along the orthogonalized momentum of variables with two axes, and by AdamW elsewhere (Jordan et al., 2024).",
		LearningRate: 0.001,
	})
}

type muon struct {
	Momentum   float64 `option:"momentum" min:"0" max:"1" doc:"How much of the momentum each step keeps."`
	Nesterov   bool    `option:"nesterov" doc:"Whether to orthogonalize the next momentum."`
	Iterations int     `option:"ns_steps" min:"0" max:"100" doc:"The number of Newton-Schulz iterations."`
	A          float64 `option:"muon_a" doc:"An iteration takes each singular value s to a s + b s^3 + c s^5."`
	B          float64 `option:"muon_b" doc:"See muon_a."`
	C          float64 `option:"muon_c" doc:"See muon_a."`
	RMSRate    float64 `option:"rms_rate" min:"0" null:"0" doc:"Scales the step by this times the root of the longer side. 0 or null turns that off."`

	ExcludeEmbeddings bool     `option:"exclude_embeddings" doc:"Whether variables with \"embedding\" in their names get AdamW."`
	ExcludeLayers     []string `option:"exclude_layers" doc:"Variables with any of these in their names get AdamW. List the last layer."`

	AdamBeta1       float64 `option:"adam_beta_1" min:"0" below:"1" doc:"AdamW's beta_1."`
	AdamBeta2       float64 `option:"adam_beta_2" min:"0" below:"1" doc:"AdamW's beta_2."`
	AdamEpsilon     float64 `option:"epsilon" above:"0" doc:"AdamW's epsilon."`
	AdamWeightDecay float64 `option:"adam_weight_decay" min:"0" doc:"Takes the place of weight_decay for the variables that get AdamW."`
	AdamRateRatio   float64 `option:"adam_lr_ratio" min:"0" doc:"Multiplies the learning rate of AdamW's step, but not of its decay."`
	common
}

// UpdateAll stands in for Update, which is not told a variable's name.
func (o muon) UpdateAll(targets []guest.Target) {
	for _, part := range o.ExcludeLayers {
		if !slices.ContainsFunc(targets, func(t guest.Target) bool { return matches(t.Name, part) }) {
			guest.Log("exclude_layers has %q, which is in the name of no variable that muon trains", part)
		}
	}
	for _, t := range targets {
		own := t.Optimizer.(muon) // with the options of this variable's groups
		if t.Grad.Rank() == 2 && !own.excludes(t.Name) {
			own.updateMatrix(t.Variable, t.Grad, t.Rate)
		} else {
			own.updateByAdamW(t.Variable, t.Grad, t.Rate)
		}
	}
}

func (o muon) excludes(name string) bool {
	if o.ExcludeEmbeddings && strings.Contains(strings.ToLower(name), "embedding") {
		return true
	}
	return slices.ContainsFunc(o.ExcludeLayers, func(part string) bool { return matches(name, part) })
}

// matches refuses the regular expressions that Keras also takes. Read literally, one would silently match nothing.
func matches(name, part string) bool {
	if strings.ContainsAny(part, `\^$*+?()[]{}|`) {
		guest.Fail("exclude_layers has the pattern %q, but takes plain parts of names; "+
			"to select by a pattern, give those variables an optimizer group with type: adamw", part)
	}
	return strings.Contains(name, part)
}

func (o muon) updateByAdamW(v guest.Variable, grad, rate guest.Tensor) {
	adamW := adam{Beta1: o.AdamBeta1, Beta2: o.AdamBeta2, Epsilon: o.AdamEpsilon, common: o.common}
	adamW.WeightDecay = o.AdamWeightDecay
	adamW.descend(v, adamW.step(v, grad, rate.Scale(o.AdamRateRatio)), rate)
}

func (o muon) updateMatrix(v guest.Variable, grad, rate guest.Tensor) {
	slot := v.Slot("momentum", guest.Zeros)
	momentum := slot.Assign(slot.Read().Scale(o.Momentum).Add(grad))
	if o.Nesterov {
		momentum = momentum.Scale(o.Momentum).Add(grad)
	}
	scale := 1.0
	if o.RMSRate > 0 {
		scale = o.RMSRate * math.Sqrt(float64(max(grad.Dim(0), grad.Dim(1))))
	}
	o.descend(v, o.orthogonalize(momentum).Mul(rate.Scale(scale)), rate)
}

// orthogonalize takes the singular values of x to about 1, and keeps its singular vectors.
func (o muon) orthogonalize(x guest.Tensor) guest.Tensor {
	if x.Dim(0) > x.Dim(1) { // x x' is smaller for the wide form.
		return o.orthogonalize(x.Transpose(1, 0)).Transpose(1, 0)
	}
	x = x.Div(norm(x).Shift(1e-7)) // The iteration needs singular values of at most 1.
	for range o.Iterations {
		gram := x.MatMulT(x)
		polynomial := gram.Scale(o.B).Add(gram.MatMul(gram).Scale(o.C))
		x = x.Scale(o.A).Add(polynomial.MatMul(x))
	}
	return x
}
